"""Exponentials and hyperbolic functions.

All rest on e^x = 2^k · e^r, where x = k ln 2 + r: a polynomial covers r, and the integer k becomes
a float's exponent field. For exp(10), k is 14 and r is 0.296, and 2^14 · 1.344 is 22026.5.
"""

from __future__ import annotations

from fractions import Fraction

from vyre.dialects.operators.fields import pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.coefficients import EXP, LN2
from vyre.dialects.operators.transcendental.double_word import Wide
from vyre.dialects.operators.transcendental.formats import (
    FORMATS,
    clamped,
    is_tiny,
    nearest,
    negated_by,
    power_of_two,
    scaled,
)
from vyre.dialects.operators.transcendental.polynomials import horner, tail
from vyre.dialects.scalars import Scalar


def saturation(scalar: Scalar) -> float:
    """An argument past which `exp` is zero or infinite, but whose k `scaled` still takes."""
    return 1.25 * FORMATS[scalar].bias


def times_ln2(k: Term) -> Wide:
    """k ln 2, for a whole number up to twice the range of exponents."""
    layout = FORMATS[k.scalar]
    unit = 2 ** (layout.precision - layout.bias.bit_length() - 1)
    head = Fraction(round(LN2 * unit), unit)
    return Wide(k * float(head), k * float(LN2 - head))


def _reduce(x: Wide) -> tuple[Term, Wide]:
    """k as an i32, and r, for a normalised x."""
    whole, k = nearest(x.head * float(1 / LN2))
    multiple = times_ln2(whole)
    assert multiple.tail is not None
    rest = -multiple.tail if x.tail is None else x.tail - multiple.tail
    return k, Wide(x.head - multiple.head, rest).normalized()


def _beyond_linear(r: Term) -> Term:
    """e^r − 1 − r."""
    return r * r * horner(r, EXP[r.scalar])


def _reduced_expm1(x: Wide) -> tuple[Term, Wide]:
    """k, and e^r − 1."""
    k, r = _reduce(x)
    assert r.tail is not None
    return k, Wide(r.head, _beyond_linear(r.head) + (r.tail + r.tail * r.head))


def wide_exp(x: Wide) -> tuple[Term, Wide]:
    """k and e^r, for a normalised x within `saturation`. The relative error is below ¼ ULP."""
    k, growth = _reduced_expm1(x)
    return k, x.constant(1).fast_add(growth)


def exp(x: Term) -> Term:
    limit = saturation(x.scalar)
    k, r = _reduce(Wide(clamped(x, -limit, limit)))
    return scaled(1 + (r.head + _beyond_linear(r.head)), k)


def exp2(x: Term) -> Term:
    limit = saturation(x.scalar)
    x = clamped(x, -limit, limit)
    whole, k = nearest(x)
    r = (x - whole) * float(LN2)
    return scaled(1 + (r + _beyond_linear(r)), k)


def _inverse_power(k: Term, scalar: Scalar) -> Term:
    """2^−k, with k clamped where the result is already negligible beside 1."""
    return power_of_two(-k.apply("min", 2 * FORMATS[scalar].precision), scalar)


def _expm1(x: Term) -> tuple[Term, Wide]:
    """k and e^r − 2^−k, which is (e^x − 1) / 2^k."""
    k, growth = _reduced_expm1(Wide(x))
    return k, (Wide(x.constant(1)) - _inverse_power(k, x.scalar)).fast_add(growth)


def expm1(x: Term) -> Term:
    k, excess = _expm1(clamped(x, -40, saturation(x.scalar)))
    return select(is_tiny(x), x, scaled(excess.rounded, k))


def _hyperbolic(x: Term, sign: int) -> Term:
    """(e^|x| + sign · e^−|x|) / 2, which is 2^(k−1) ((1 + v) cosh r + (1 − v) sinh r).

    Here v = sign · 4^−k. The series of cosh and sinh are the even and odd terms of that of exp.
    """
    limit, size = saturation(x.scalar), abs(x)
    k, r = _reduce(Wide(select(size > limit, limit, size)))
    assert r.tail is not None
    v, square, series = _inverse_power(k + k, x.scalar), r.head * r.head, EXP[x.scalar]
    v = v if sign > 0 else -v
    even, odd = r.constant(1).fast_add(v), Wide(r.head).fast_add(-v * r.head)
    small = even.head * (square * horner(square, series[::2]))
    small += (1 - v) * (r.tail + tail(r.head, square, series[1::2]))
    return scaled(even.fast_add(odd).corrected(small).rounded, k - 1)


def sinh(x: Term) -> Term:
    return negated_by(_hyperbolic(x, -1), pattern(x))


def cosh(x: Term) -> Term:
    return _hyperbolic(x, 1)


def tanh(x: Term) -> Term:
    """(e^2x − 1) / (e^2x − 1 + 2)."""
    size = abs(x)
    k, excess = _expm1(2 * select(size > 20, 20, size))
    excess = excess.normalized()
    value = excess / (excess + power_of_two(1 - k, x.scalar))
    return select(is_tiny(x), x, negated_by(value.rounded, pattern(x)))
