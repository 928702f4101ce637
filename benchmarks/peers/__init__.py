"""What vyre is timed against: hand-written CUDA, CUB, Triton and numba, and the graphs for them."""
