"""Optimisation of `vyre.kernel`."""

PASSES = {
    "vyre-cse": "cse:CsePass",
    "vyre-dce": "dce:DcePass",
    "vyre-optimize": "optimize:OptimizePass",
}
