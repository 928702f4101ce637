"""The fields of an f32, and formulas that take one apart and put it together."""

from __future__ import annotations

from vyre.dialects.operators.flags import Flag
from vyre.dialects.operators.terms import Term, TermT

SIGN = 0x80000000
MAGNITUDE = 0x7FFFFFFF
INFINITY = 0x7F800000
FRACTION = 0x007FFFFF
HIDDEN_BIT = 0x00800000
NAN = 0x7FC00000
BIAS = 127


def pattern(x: TermT) -> TermT:
    """`bits` at no cost, for a formula whose result does not depend on which NaN `x` holds."""
    return x.apply("bits", flag=Flag.ANY_NAN)


def number(word: TermT) -> TermT:
    """`from_bits` at no cost, for a pattern that needs no flush wherever it matters."""
    return word.apply("from_bits", flag=Flag.NATIVE)


def significand(word: Term) -> Term:
    """The 24 significant bits of a normal number's pattern, as an integer."""
    return word & FRACTION | HIDDEN_BIT
