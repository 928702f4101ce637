"""The gamma function, and the logarithm of its magnitude.

Stirling's formula, with a polynomial for its remainder, gives G = Γ(1 + |x|). Then Γ(x) is G / x
for a positive x, and by Euler's reflection formula 1 / (G · sin(πx) / π) for a negative one.
"""

from __future__ import annotations

import math

from vyre.dialects.operators.fields import pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.coefficients import LGAMMA, SINC, STIRLING
from vyre.dialects.operators.transcendental.double_word import Wide, choose
from vyre.dialects.operators.transcendental.exponential import wide_exp
from vyre.dialects.operators.transcendental.formats import FORMATS, factored, negated_by, scaled
from vyre.dialects.operators.transcendental.logarithmic import wide_log
from vyre.dialects.operators.transcendental.polynomials import wide_horner
from vyre.dialects.scalars import F32, F64

# Past this, Γ(x) is infinite and Γ(−x) is zero.
_LIMIT = {F32: 44, F64: 190}


def _log_factorial(size: Term) -> Wide:
    """ln Γ(z) = z (ln z − 1) − ½ ln z + p(1 / (z + ½)), for z = 1 + size."""
    z = Wide(size) + 1
    logarithm = wide_log(z, precise=True)
    t = z.constant(1) / (Wide(size.apply("min", 2.0 ** FORMATS[size.scalar].precision)) + 1.5)
    remainder = wide_horner(t - 5 / 16, STIRLING) + logarithm.shifted(-0.5)
    return z.times_fully((logarithm - 1).normalized()) + remainder


def _divisor(x: Term) -> tuple[Term, Wide, Term]:
    """r and s, whose product is x if x is positive and else |sin πx| / π; and whether Γ(x) < 0."""
    whole = x.apply("floor")
    distance = (x - whole).apply("min", whole + 1 - x)
    negative, r = x < 0, Wide(distance)
    sinc = choose(negative, wide_horner(r * r, SINC), r.constant(1))
    half = whole * 0.5
    return select(negative, distance, abs(x)), sinc, negative & (half.apply("floor") != half)


def gamma(x: Term) -> Term:
    logarithm = _log_factorial(abs(x).apply("min", _LIMIT[x.scalar])).normalized()
    k, power = wide_exp(choose(x < 0, -logarithm, logarithm))
    r, sinc, is_negative = _divisor(x)
    j, m = factored(r)
    j = select(x > _LIMIT[x.scalar], 0, j)
    value = scaled((power.normalized() / (sinc * m)).rounded, k - j)
    value = select(r > 0, select(is_negative, -value, value), math.nan)
    return select(x == 0, negated_by(x.constant(math.inf), pattern(x)), value)


def lgamma(x: Term) -> Term:
    """Around the zeros at 1 and 2, ln Γ(2 + w) = w p(w) keeps the relative error small."""
    size = abs(x)
    logarithm = _log_factorial(size)
    near, past = (x >= 0.5) & (x <= 3), x >= 1.5
    w = Wide(select(past, x - 2, x - 1))
    upper = choose(near, w * wide_horner(w, LGAMMA), choose(x < 0, -logarithm, logarithm))
    r, sinc, _ = _divisor(x)
    lower = wide_log(Wide(select(near & past, 1, r))) + wide_log(sinc.normalized())
    value = (upper - lower).rounded
    # At a pole r is zero, and an overflow leaves NaN in the tail.
    return select(x != x, x, select((r > 0) & (value == value), value, math.inf))
