"""The circular functions and their inverses."""

from __future__ import annotations

import math

from vyre.dialects.operators.fields import pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.coefficients import ASIN, ATAN, COS, PI, SIN
from vyre.dialects.operators.transcendental.double_word import Wide, choose
from vyre.dialects.operators.transcendental.formats import (
    FORMATS,
    factored,
    is_tiny,
    negated_by,
    power_of_two,
    scaled,
)
from vyre.dialects.operators.transcendental.payne_hanek import quarter_turn, reduce_angle
from vyre.dialects.operators.transcendental.polynomials import horner, tail
from vyre.dialects.scalars import U32


def _sine_and_cosine(size: Term) -> tuple[Term, Wide, Wide]:
    """The quadrant in the top two bits of a word, sin r and cos r."""
    quadrant, digits, unit = reduce_angle(size)
    scalar, foot = size.scalar, (1 << size.scalar.bits - FORMATS[size.scalar].precision) - 1
    reduced = Wide((digits & ~foot).to(scalar), (digits.to(U32) & foot).to(scalar))
    small = size < math.pi / 4
    r = choose(small, Wide(size), reduced.normalized().shifted(unit))
    assert r.tail is not None
    square = r.head * r.head
    half = square * 0.5
    sine = Wide(r.head, tail(r.head, square, SIN[scalar]) + (r.tail - r.tail * half))
    rest = square * square * horner(square, COS[scalar]) - r.head * r.tail
    return select(small, 0, quadrant), sine, r.constant(1).fast_add(-half).corrected(rest)


def _sine(size: Term, phase: int) -> tuple[Term, Term]:
    """sin(size + phase), the phase being a quadrant, and a word whose top bit negates it."""
    quadrant, sine, cosine = _sine_and_cosine(size)
    quadrant = quadrant + phase if phase else quadrant
    value = select(quadrant & quarter_turn(size) != 0, cosine.rounded, sine.rounded)
    return select(size < math.inf, value, math.nan), quadrant


def sin(x: Term) -> Term:
    value, quadrant = _sine(abs(x), 0)
    return negated_by(value, quadrant ^ pattern(x))


def cos(x: Term) -> Term:
    return negated_by(*_sine(abs(x), quarter_turn(x)))


def tan(x: Term) -> Term:
    """sin r / cos r, or −cos r / sin r."""
    size = abs(x)
    quadrant, sine, cosine = _sine_and_cosine(size)
    odd, sine, cosine = quadrant & quarter_turn(x) != 0, sine.normalized(), cosine.normalized()
    value = (choose(odd, cosine, sine) / choose(odd, sine, cosine)).rounded
    value = select(is_tiny(x), size, select(size < math.inf, value, math.nan))
    return negated_by(value, quadrant << 1 ^ pattern(x))


def _complement(angle: Wide) -> Wide:
    """π/2 − angle."""
    return angle.constant(PI / 2).fast_add(-angle)


def _arc(x: Term) -> tuple[Term, Wide]:
    """Whether |x| ≤ ½; and asin x if so, and else acos |x| / 2. That is NaN past 1."""
    size = abs(x)
    near, gap = size <= 0.5, 0.5 - 0.5 * size
    r = choose(near, Wide(x), Wide(gap).root())
    rest = tail(r.rounded, select(near, x * x, gap), ASIN[x.scalar])
    return near, r.corrected(select(size <= 1, rest, math.nan))


def asin(x: Term) -> Term:
    near, arc = _arc(x)
    return negated_by(
        abs(select(near, arc.rounded, _complement(arc.shifted(2)).rounded)), pattern(x)
    )


def acos(x: Term) -> Term:
    near, arc = _arc(x)
    complement = _complement(arc).rounded
    return select(near, complement, 2 * select(x < 0, complement, arc.rounded))


def _octant(y: Term, x: Term) -> Wide:
    """atan(y / x) for y ≤ x. Past π/8 it is π/4 + atan((y − x) / (y + x))."""
    far, rise, run = y > x * math.tan(math.pi / 8), Wide(y), Wide(x)
    r = choose(far, (-run).fast_add(y), rise) / choose(far, run.fast_add(y), run)
    angle = r.corrected(tail(r.rounded, r.rounded * r.rounded, ATAN[x.scalar]))
    return choose(far, r.constant(PI / 4), r.constant(0)).fast_add(angle)


def atan(x: Term) -> Term:
    size = abs(x)
    steep = size > 1
    run = select(steep, size.apply("min", 2.0 ** (FORMATS[x.scalar].precision + 8)), 1)
    angle = _octant(select(steep, 1, size), run)
    value = select(steep, _complement(angle).rounded, angle.rounded)
    return select(is_tiny(x), x, negated_by(value, pattern(x)))


def atan2(y: Term, x: Term) -> Term:
    """The angle in the first octant, reflected. Only the gap between the exponents matters."""
    layout, height, width = FORMATS[x.scalar], abs(y), abs(x)
    steep = height > width
    lesser, greater = select(steep, width, height), select(steep, height, width)
    (j, rise), (k, run) = factored(lesser), factored(greater)
    flat = (lesser == 0) | (greater == math.inf) & (lesser < math.inf)
    # Past this gap the angle is its tangent, and so the rest of the gap scales the result.
    gap = select(flat, 2 * layout.bias, (k - j).apply("min", 2 * layout.bias))
    within = gap.apply("min", layout.precision + 8)
    angle = _octant(rise * power_of_two(-within, x.scalar), run)

    is_left = pattern(x).to(layout.signed) < 0
    axis = choose(steep, angle.constant(PI / 2), angle.constant(PI))
    reflected = axis.fast_add(choose(steep & is_left, angle, -angle)).rounded
    value = select(steep | is_left, reflected, scaled(angle.rounded, within - gap))
    return select((x != x) | (y != y), math.nan, negated_by(value, pattern(y)))
