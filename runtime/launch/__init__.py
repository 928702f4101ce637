"""Launching compiled kernels: arrays, arguments and grids."""
