"""Logarithms and inverse hyperbolic functions.

All rest on ln x = k ln 2 + 2 atanh s, where x = 2^k (1 + f) with √½ ≤ 1 + f < √2, and
s = f / (2 + f). For ln 10, k is 3, f is ¼ and s is 1/9.
"""

from __future__ import annotations

import math

from vyre.dialects.operators.fields import pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.coefficients import ATANH, LN2, LN10, WIDE_ATANH
from vyre.dialects.operators.transcendental.double_word import Wide, choose
from vyre.dialects.operators.transcendental.exponential import times_ln2
from vyre.dialects.operators.transcendental.formats import (
    FORMATS,
    factored,
    is_tiny,
    negated_by,
    power_of_two,
)
from vyre.dialects.operators.transcendental.polynomials import tail, wide_horner


def wide_log(x: Wide, *, precise: bool = False) -> Wide:
    """ln x, with 3 bits more than the precision, or 10 if `precise`.

    x is normalised, positive and finite. It may be subnormal if it has no tail.
    """
    scalar = x.head.scalar
    k, m = factored(x.head, math.sqrt(0.5))
    f = Wide(m - 1)
    if x.tail is not None:
        shift = power_of_two(-k.apply("min", FORMATS[scalar].bias - 1), scalar)
        f = f.fast_add(x.tail * shift)
    s = f / x.constant(2).fast_add(f)
    if precise:
        square = s * s
        half = s.fast_add(s * square * wide_horner(square, WIDE_ATANH))
    else:
        half = s.corrected(tail(s.rounded, s.rounded * s.rounded, ATANH[scalar]))
    return times_ln2(k.to(scalar)).fast_add(half.shifted(2))


def of_positive(logarithm: Term, x: Term) -> Term:
    """`logarithm` where x is positive and finite; else an infinity or NaN."""
    otherwise = select(x == 0, x.constant(-math.inf), math.nan)
    return select(x > 0, select(x < math.inf, logarithm, x), otherwise)


def log(x: Term) -> Term:
    return of_positive(wide_log(Wide(x)).rounded, x)


def log2(x: Term) -> Term:
    return of_positive((wide_log(Wide(x)) * (1 / LN2)).rounded, x)


def log10(x: Term) -> Term:
    return of_positive((wide_log(Wide(x)) * (1 / LN10)).rounded, x)


def log_base(x: Term, base: Term) -> Term:
    """ln x / ln base, rounded once, so that it is exact where x is a power of the base."""
    top, bottom = wide_log(Wide(x)), wide_log(Wide(base))
    a, b = of_positive(top.rounded, x), of_positive(bottom.rounded, base)
    # If either is zero or not finite, the quotient is a product with 1 / b or a number of its sign.
    inverse = negated_by(
        select(b == 0, math.inf, select(abs(b) == math.inf, 0, abs(b))), pattern(b)
    )
    plain = a * inverse
    return select((plain != 0) & (abs(plain) < math.inf), (top / bottom).rounded, plain)


def log1p(x: Term) -> Term:
    total = Wide(x) + 1
    return select(is_tiny(x), x, of_positive(wide_log(total).rounded, total.head))


def _area(size: Term, sign: int) -> Term:
    """ln(size + √(size² + sign)), which for a large size is ln 2 + ln size."""
    large = size > 2.0 ** FORMATS[size.scalar].precision
    x = Wide(size)
    square = x * x + 1 if sign > 0 else x.fast_add(-1) * x.fast_add(1)
    logarithm = wide_log(choose(large, x, (square.root() + x).normalized()))
    doubling = select(large, size.constant(float(LN2)), 0)
    return select(size < math.inf, logarithm.corrected(doubling).rounded, size)


def asinh(x: Term) -> Term:
    size = abs(x)
    near = size < 2.0 ** -(FORMATS[x.scalar].precision // 4)
    value = select(near, size - size * size * size * (1 / 6), _area(size, 1))
    return negated_by(value, pattern(x))


def acosh(x: Term) -> Term:
    return select(x >= 1, _area(x, -1), math.nan)


def atanh(x: Term) -> Term:
    """½ ln(1 + 2x / (1 − x))."""
    size = abs(x)
    ratio = Wide(size + size) / Wide(x.constant(1)).fast_add(-size) + 1
    value = 0.5 * wide_log(ratio.normalized()).rounded
    value = select(size < 1, value, select(size == 1, x.constant(math.inf), math.nan))
    return select(is_tiny(x * x), x, negated_by(value, pattern(x)))
