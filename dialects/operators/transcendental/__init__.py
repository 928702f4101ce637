"""The transcendental functions of f32, as branch-free formulas over simpler operators.

Each is within 2 ULP of the exact value over the whole range, an exact value below 2^−126 counting
as zero. Every step is an exactly specified operator, so all targets give the same bits. The steps
are 32-bit, and none is `fma`: WebGPU has no wider type, and no fused instruction to rely on. For
the same reason a routine divides or takes a square root once at most.

A routine reduces its argument to a short interval and evaluates a polynomial there. Each
polynomial minimises the greatest relative error of the function that it is part of. It was found
by linear programming on 400 Chebyshev nodes, rounding one coefficient at a time to f32, lowest
first, and fitting the rest again. `benchmarks/accuracy.py` measures the outcome.
"""

from collections.abc import Callable

from vyre.dialects.operators.terms import Term
from vyre.dialects.operators.transcendental.circular import acos, asin, atan, cos, sin, tan
from vyre.dialects.operators.transcendental.exponential import (
    cosh,
    exp,
    exp2,
    log,
    log2,
    sinh,
    tanh,
)
from vyre.dialects.scalars import F32, Scalar

ROUTINES: dict[str, Callable[..., Term]] = {
    routine.__name__: routine
    for routine in (exp, exp2, log, log2, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh)
}


def signature(name: str) -> tuple[int, tuple[Scalar, ...]]:
    """How many operands a routine takes, and the types that it works on."""
    return ROUTINES[name].__code__.co_argcount, (F32,)
