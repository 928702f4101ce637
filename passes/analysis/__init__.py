"""Analyses of `vyre.kernel`: they read a function, and change nothing."""
