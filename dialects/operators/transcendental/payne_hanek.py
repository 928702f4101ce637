"""Reducing an angle to q π/2 + r with |r| ≤ π/4, by the method of Payne and Hanek.

With x = m · 2^e for an integer m, the angle is m · 2^e / 2π turns. Whole turns do not matter, so
the bits of 1 / 2π that 2^e moves before the point are skipped, and m is multiplied by the next
three words. For the f32 3.4e38 that skips 102 bits. Two words of the product are kept, and their
first two bits give q. No f32 is nearer than 2^−30 quarter turns to a multiple of π/2, and no f64
nearer than 2^−62, so the others give r to more than 30 bits, or 62.
"""

from __future__ import annotations

from itertools import pairwise

from vyre.dialects.operators.fields import number, pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.coefficients import PI, TWO_OVER_PI
from vyre.dialects.operators.transcendental.formats import FORMATS, Format


def quarter_turn(x: Term) -> int:
    """The bit of a quadrant that tells sine from cosine. The bit above it is the sign."""
    return 1 << x.scalar.bits - 2


def _window(skip: Term, layout: Format) -> list[Term]:
    """Three words of 2^−(precision + 1) / 2π, after an odd number of bits up to `bias`."""
    width = skip.scalar.bits
    starts = (layout.bias + 1) // width
    point = TWO_OVER_PI.bit_length() + layout.precision + 3
    words = [skip.constant(TWO_OVER_PI >> point - width * (k + 1)) for k in range(starts + 3)]
    while starts := starts // 2:
        move = skip & width * starts != 0
        words = [select(move, far, near) for near, far in zip(words, words[starts:], strict=False)]
    back = -skip
    return [high << skip | low >> back for high, low in pairwise(words)]


def _turns(size: Term) -> tuple[Term, Term]:
    """The first two words of the fraction of size / 2π, for a size of at least ½."""
    layout, word = FORMATS[size.scalar], pattern(size)
    exponent, hidden = (word >> layout.fraction) - (layout.bias - 2), 1 << layout.fraction
    # An odd count never asks for a shift by the width. The significand makes up the difference.
    skip = exponent.apply("max", 2) - 2 | 1
    m = (word & hidden - 1 | hidden) << exponent - skip
    first, second, third = _window(skip, layout)
    partial = m * second
    low = partial + m.apply("mul_high", third)
    return m * first + m.apply("mul_high", second) + (low < partial).to(word.scalar), low


def reduce_angle(size: Term) -> tuple[Term, Term, Term]:
    """q in the top two bits of a word, and r as a word times a signed power of two."""
    layout, width = FORMATS[size.scalar], size.scalar.bits
    high, low = _turns(size)
    top = high << 2 | low >> width - 2
    negative = (top.to(layout.signed) >> width - 1).to(top.scalar)
    top, bottom = top ^ negative, low << 2 ^ negative
    zeros = top.apply("clz")
    digits = (top << zeros | bottom >> -zeros).apply("mul_high", round(PI / 4 * 2**width))
    unit = layout.bias - (width - 1) - zeros << layout.fraction | negative & 1 << width - 1
    return high + quarter_turn(size) // 2, digits, number(unit)
