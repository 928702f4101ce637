"""Kernels from loops: `linalg.generic` and `scf.parallel`, mapped to a grid."""
