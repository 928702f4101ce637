"""Python source to `vyre.program`. `kernel.translate` is the entry; `statements` has the method."""
