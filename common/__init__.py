"""What is not IR: errors, source locations, atomic file writes and the cache on disk."""
