"""Python source to `vyre.program`. `kernel.translate` is the entry; `statements` explains it."""
