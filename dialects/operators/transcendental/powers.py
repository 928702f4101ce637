"""Powers and cube roots.

The relative error before the last rounding is below 2^−(precision + 1), which is less than half of
the gap between floats. So a result that the type can hold comes out exactly.
"""

from __future__ import annotations

import math

from vyre.dialects.operators.fields import pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.coefficients import INVERSE_CBRT
from vyre.dialects.operators.transcendental.double_word import Wide
from vyre.dialects.operators.transcendental.exponential import saturation, wide_exp
from vyre.dialects.operators.transcendental.formats import (
    FORMATS,
    factored,
    negated_by,
    power_of_two,
    scaled,
)
from vyre.dialects.operators.transcendental.logarithmic import wide_log
from vyre.dialects.operators.transcendental.polynomials import horner
from vyre.dialects.scalars import F32, F64

# Each of Newton's steps doubles the 8 bits of the first guess, and so does the last correction.
_CBRT_STEPS = {F32: 1, F64: 2}


def pow(x: Term, y: Term) -> Term:
    """e^(y ln |x|), with the signs and the special cases of C's `pow`."""
    size = abs(x)
    logarithm = wide_log(Wide(size), precise=True).normalized()
    exponent = logarithm.times_fully(Wide(y))
    k, power = wide_exp(exponent)
    in_range = (abs(exponent.head) < saturation(x.scalar)) & (size > 0) & (size < math.inf)
    extreme = select((size > 1) == (y > 0), x.constant(math.inf), 0)
    value = select(size == 1, 1, select(in_range, scaled(power.rounded, k), extreme))

    half = y * 0.5
    is_whole = y.apply("trunc") == y
    value = select(is_whole & (half.apply("trunc") != half), negated_by(value, pattern(x)), value)
    invalid = (x < 0) & (size < math.inf) & ~is_whole | (x != x) | (y != y)
    return select((y == 0) | (x == 1), 1, select(invalid, math.nan, value))


def cbrt(x: Term) -> Term:
    """2^q ∛m, where |x| = 8^q m and 1 ≤ m < 8."""
    size, offset = abs(x), FORMATS[x.scalar].bias
    k, m = factored(size)
    q = ((k + 3 * offset) * (2**16 // 3 + 1) >> 16) - offset
    m *= power_of_two(k - 3 * q, x.scalar)
    inverse, third = horner(m, INVERSE_CBRT[x.scalar]), m * (1 / 3)
    for _ in range(_CBRT_STEPS[x.scalar]):
        inverse *= 4 / 3 - third * inverse * (inverse * inverse)
    square = inverse * inverse
    root = Wide(m * square)
    excess = (-Wide(m)).fast_add(root * root * root).rounded
    value = (root.head - excess * square * (1 / 3)) * power_of_two(q, x.scalar)
    return select((size > 0) & (size < math.inf), negated_by(value, pattern(x)), x)
