"""Shorter routines for the commonest functions of f32.

Their errors can be measured on every input, so they need no double words for a margin. Blobs depend
on their bits. Each polynomial minimises the greatest relative error of the function that it is part
of. It was found by linear programming on 400 Chebyshev nodes, rounding one coefficient at a time to
f32, lowest first, and fitting the rest again.
"""

from vyre.dialects.operators.transcendental.single.circular import acos, asin, atan, cos, sin, tan
from vyre.dialects.operators.transcendental.single.exponential import (
    cosh,
    exp,
    exp2,
    log,
    log2,
    sinh,
    tanh,
)

ROUTINES = {
    routine.__name__: routine
    for routine in (exp, exp2, log, log2, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh)
}
