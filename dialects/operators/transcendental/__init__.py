"""The transcendental functions of f32 and f64, as branch-free formulas over simpler operators.

Each is within 2 ULP of the exact value over the whole range, subnormals included. Infinities, NaN
and the signs of zeros are C's. The one exception is `lgamma` of a negative number near its zeros:
where the result is between −1 and 1, the unit is the last place of 1.

Every step is an exactly specified operator, so all targets give the same bits. No step is wider
than the operands, and none is `fma`: WebGPU has no wider type, and no fused instruction to rely on.
For the same reason an f32 routine has one `div` or `sqrt` at most, and an f64 routine has none.

A routine reduces its argument to a short interval and evaluates a polynomial there, in double words
(`double_word.py`) where a rounding would be magnified. One formula serves both types, unless
`single/` has a shorter one for f32. `benchmarks/accuracy.py` measures the outcome.
"""

from collections.abc import Callable

from vyre.dialects.operators.terms import Term
from vyre.dialects.operators.transcendental import single
from vyre.dialects.operators.transcendental.circular import acos, asin, atan, atan2, cos, sin, tan
from vyre.dialects.operators.transcendental.error_function import erf, erfc
from vyre.dialects.operators.transcendental.exponential import cosh, exp, exp2, expm1, sinh, tanh
from vyre.dialects.operators.transcendental.gamma_function import gamma, lgamma
from vyre.dialects.operators.transcendental.logarithmic import (
    acosh,
    asinh,
    atanh,
    log,
    log1p,
    log2,
    log10,
    log_base,
)
from vyre.dialects.operators.transcendental.powers import cbrt, pow
from vyre.dialects.scalars import F32, FLOATS, Scalar

_GENERAL: dict[str, Callable[..., Term]] = {
    routine.__name__: routine
    for routine in (
        *(exp, exp2, expm1, log, log2, log10, log_base, log1p, pow, cbrt),
        *(sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh, asinh, acosh, atanh),
        *(erf, erfc, gamma, lgamma),
    )
}


def _routine(name: str) -> Callable[..., Term]:
    general = _GENERAL[name]
    shorter = single.ROUTINES.get(name, general)
    return lambda x, *others: (shorter if x.scalar is F32 else general)(x, *others)


ROUTINES: dict[str, Callable[..., Term]] = {name: _routine(name) for name in _GENERAL}


def signature(name: str) -> tuple[int, tuple[Scalar, ...]]:
    """How many operands a routine takes, and the types that it works on."""
    return _GENERAL[name].__code__.co_argcount, FLOATS
