"""The circular functions of f32, and their inverses."""

from __future__ import annotations

import math

from vyre.dialects.operators.fields import pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.formats import negated_by
from vyre.dialects.operators.transcendental.payne_hanek import reduce_angle
from vyre.dialects.operators.transcendental.polynomials import horner, tail
from vyre.dialects.scalars import F32

_QUARTER_TURN = 1 << 30
_HALF_PI_HEAD = F32.decode(F32.encode(math.pi / 2))
_HALF_PI_REST = math.pi / 2 - _HALF_PI_HEAD

# fmt: off
# In r², for |r| ≤ π/4: (sin r − r) / r³, (cos r − 1) / r², (tan r − r) / r³ and (1/r − cot r) / r.
_SIN = (-0.16666655, 0.008332189, -0.00019518292)
_COS = (-0.5, 0.041666646, -0.001388731, 2.4432327e-05)
_TAN = (0.3333335, 0.13332675, 0.054058913, 0.021286206, 0.0108274575, 9.8213284e-05, 0.0043727215)
_COT = (0.33333334, 0.02222202, 0.002117744, 0.00020777703, 2.633365e-05)
# In r²: (asin r − r) / r³ for |r| ≤ ½, and (atan r − r) / r³ for |r| ≤ 1.
_ASIN = (0.16666752, 0.074953094, 0.045469154, 0.024184745, 0.04215838)
_ATAN = (-0.333333, 0.1999853, -0.14264016, 0.10950879, -0.08399288, 0.057880674, -0.031095697,
         0.010867603, -0.0017824757)
# fmt: on


def _sine(size: Term, phase: int) -> tuple[Term, Term]:
    """sin(size + phase), the phase being in 2^−32 turns, and a word whose top bit negates it."""
    quadrant, digits, unit = reduce_angle(size)
    small = size < math.pi / 4
    quadrant = select(small, phase, quadrant + phase if phase else quadrant)
    r = select(small, size, digits.to(F32) * unit)
    square = r * r
    even, odd = 1 + square * horner(square, _COS), r + tail(r, square, _SIN)
    value = select(quadrant & _QUARTER_TURN != 0, even, odd)
    return select(size < math.inf, value, math.nan), quadrant


def sin(x: Term) -> Term:
    value, quadrant = _sine(abs(x), 0)
    return negated_by(value, quadrant ^ pattern(x))


def cos(x: Term) -> Term:
    return negated_by(*_sine(abs(x), _QUARTER_TURN))


def tan(x: Term) -> Term:
    """tan r or −cot r. These are steep, so r comes with the bits that an f32 cannot hold."""
    size = abs(x)
    quadrant, digits, unit = reduce_angle(size)
    large = size >= math.pi / 4
    head, foot = (digits & ~0xFF).to(F32) * unit, (digits & 0xFF).to(F32) * unit
    rounded = head + foot
    r, error = select(large, rounded, size), select(large, foot - (rounded - head), 0)
    square, inverse = r * r, 1 / r
    tangent = r + (tail(r, square, _TAN) + (error + error * square))
    cotangent = inverse - (r * horner(square, _COT) + error * inverse * inverse)
    value = select(large & (quadrant & _QUARTER_TURN != 0), -cotangent, tangent)
    return negated_by(select(size < math.inf, value, math.nan), pattern(x))


def _complement(head: Term, rest: Term) -> Term:
    """π/2 − (head + rest). Where the heads cancel, their difference is exact."""
    return (_HALF_PI_HEAD - head) - (rest - _HALF_PI_REST)


def _arc(x: Term) -> tuple[Term, Term, Term]:
    """Whether |x| ≤ ½, and two parts that sum to asin x if so, and else to acos |x| / 2."""
    size = abs(x)
    near = size <= 0.5
    square = select(near, x * x, 0.5 - 0.5 * size)
    r = select(near, x, square.apply("sqrt"))
    return near, r, tail(r, square, _ASIN)


def asin(x: Term) -> Term:
    near, head, rest = _arc(x)
    # π/4 − (head + rest), in two steps of π/8, so that no partial sum outgrows the result.
    eighth = _HALF_PI_HEAD / 4
    half = eighth + ((eighth - head) - (rest - _HALF_PI_REST / 2))
    return select(near, head + rest, negated_by(2 * half, pattern(x)))


def acos(x: Term) -> Term:
    near, head, rest = _arc(x)
    complement = _complement(head, rest)
    return select(near, complement, 2 * select(x < 0, complement, head + rest))


def atan(x: Term) -> Term:
    size = abs(x)
    near = size <= 1
    r = select(near, size, 1 / size)
    rest = tail(r, r * r, _ATAN)
    return negated_by(select(near, r + rest, _complement(r, rest)), pattern(x))
