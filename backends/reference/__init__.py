"""The reference: runs `vyre.kernel` in NumPy, all threads at once, and can sanitize and profile."""
