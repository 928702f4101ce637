"""What is not IR: errors, source locations and atomic file writes."""
