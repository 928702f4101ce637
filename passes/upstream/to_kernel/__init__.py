"""The conversions to `vyre.kernel`: a module of rewrite patterns for each source dialect."""
