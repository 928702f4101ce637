"""The compiler's driver: pipelines, the pass manager and the kernel cache."""
