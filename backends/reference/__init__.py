"""The reference: `vyre.kernel` run in NumPy, all lanes at once, with a sanitizer and a profiler."""
