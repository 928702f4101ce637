"""Running the host functions of upstream MLIR, which allocate, loop, print and launch kernels."""
