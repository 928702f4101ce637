"""The exponentials, logarithms and hyperbolic functions of f32.

With x = k ln 2 + r, the integer k is added straight to the exponent field of e^r.
"""

from __future__ import annotations

import math

from vyre.dialects.operators.fields import BIAS, number, pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.formats import factored, negated_by
from vyre.dialects.operators.transcendental.logarithmic import of_positive
from vyre.dialects.operators.transcendental.polynomials import horner, tail
from vyre.dialects.scalars import F32

_LN2 = math.log(2)
# So short that its product with any k is exact.
_LN2_HEAD = 0.693359375
# A sum with this has no fraction bits: it holds the nearest integer in the low bits of its pattern.
_ROUNDER = 1.5 * 2**23

# fmt: off
# (e^r − 1 − r) / r² for |r| ≤ ½ ln 2, and (2^r − 1) / r for |r| ≤ ½.
_EXP = (0.49999994, 0.16666521, 0.041668262, 0.008368675, 0.0013821059)
_EXP2 = (0.6931472, 0.24022648, 0.0555036, 0.009618506, 0.0013390806, 0.00015326473)
# (ln(1 + f) − f) / f² and (log2(1 + f) − f) / f, for √½ ≤ 1 + f ≤ √2.
_LOG = (-0.49999988, 0.33333325, -0.2500161, 0.20002005, -0.1660841, 0.14180851, -0.13248087,
        0.12912989, -0.07619061)
_LOG2 = (0.44269505, -0.7213475, 0.4808965, -0.3606826, 0.28861886, -0.23995107, 0.20415412,
         -0.18826254, 0.18689108, -0.11640706)
# In r²: (sinh r − r) / r³ and (cosh r − 1) / r² for |r| ≤ ½; (tanh r − r) / r³ for |r| ≤ ⅝.
_SINH = (0.16666667, 0.0083331745, 0.00019965063)
_COSH = (0.50000006, 0.04166507, 0.0014004739)
_TANH = (-0.3333328, 0.13331406, -0.053736515, 0.020628167, -0.005692296)
# fmt: on


def _nearest(x: Term) -> tuple[Term, Term]:
    """The integer nearest to x: as a float, and modulo 512 in the sign and exponent fields."""
    rounded = x + _ROUNDER
    return rounded - _ROUNDER, pattern(rounded) << 23


def _reduce(x: Term, quotient: Term) -> tuple[Term, Term]:
    """k, placed as an exponent, and r = x − k ln 2, for the k nearest to `quotient`."""
    k, exponent = _nearest(quotient)
    return exponent, x - k * _LN2_HEAD - k * (_LN2 - _LN2_HEAD)


def _exp_pattern(x: Term) -> Term:
    """The pattern of e^x, whose exponent field wraps if that is no normal number."""
    exponent, r = _reduce(x, x * (1 / _LN2))
    return pattern(1 + (r + r * r * horner(r, _EXP))) + exponent


def _power(word: Term, x: Term, vanishing: float, least: float, greatest: float) -> Term:
    """The number that a pattern stands for. It is normal for an x from `least` to `greatest`.

    Below that a product rounds it to a subnormal. For any other x that product is zero, because
    shaders are slow on tiny results.
    """
    low = x < least
    subnormal = number(select(low & (x > vanishing), word + (64 << 23), 0)) * 2.0**-64
    return select(low, subnormal, select(x <= greatest, number(word), x + math.inf))


def exp(x: Term) -> Term:
    return _power(_exp_pattern(x), x, -104, -87.33654, 88.72283)


def exp2(x: Term) -> Term:
    k, exponent = _nearest(x)
    r = x - k
    return _power(pattern(1 + r * horner(r, _EXP2)) + exponent, x, -150, -126, 127.99999)


def _factor(x: Term) -> tuple[Term, Term]:
    """k and f with x = 2^k (1 + f) and √½ ≤ 1 + f < √2."""
    k, m = factored(x, math.sqrt(0.5))
    return k.to(F32), m - 1


def log(x: Term) -> Term:
    k, f = _factor(x)
    return of_positive(k * _LN2 + (f + f * f * horner(f, _LOG)), x)


def log2(x: Term) -> Term:
    k, f = _factor(x)
    return of_positive(k + (f + f * horner(f, _LOG2)), x)


def _hyperbolic(x: Term, sign: int) -> Term:
    """(e^|x| + sign · e^−|x|) / 2, which is 2^(k−2) ((2 + v) cosh r + (2 − v) sinh r).

    Here v = sign · 2 · 4^−k. Rounding k a little downward puts r between −0.2 and 0.49, where
    the two products hardly cancel. Past 89.5 the result is infinite anyway.
    """
    size = abs(x)
    size = select(size > 89.5, 89.5, size)
    exponent, r = _reduce(size, size * (1 / _LN2) - 0.21)
    v = number(F32.encode(2 * sign) - (exponent.apply("min", 32 << 23) << 1))
    square, even, odd = r * r, 2 + v, 2 - v
    small = even * (square * horner(square, _COSH)) + odd * tail(r, square, _SINH)
    rest = odd * r + small
    # 2 + v may be inexact, so its parts are added in turn.
    total = 2 + (v + rest) if sign > 0 else even + rest
    return total * number(exponent + (BIAS - 2 << 23))


def sinh(x: Term) -> Term:
    return negated_by(_hyperbolic(x, -1), pattern(x))


def cosh(x: Term) -> Term:
    return _hyperbolic(x, 1)


def tanh(x: Term) -> Term:
    size = abs(x)
    far = 1 - 2 / (number(_exp_pattern(2 * size.apply("min", 10))) + 1)
    near = size + tail(size, x * x, _TANH)
    return negated_by(select(size >= 0.625, far, near), pattern(x))
