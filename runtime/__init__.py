"""Compiling for a device and launching on it."""
