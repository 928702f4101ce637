"""The layout of f32 and f64, and formulas on a float's exponent that serve for both."""

from __future__ import annotations

from typing import NamedTuple

from vyre.dialects.operators.fields import number, pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.scalars import F32, F64, I32, I64, Scalar


class Format(NamedTuple):
    """How many significant bits a float has, the bias of its exponent, and its signed pattern."""

    precision: int
    bias: int
    signed: Scalar

    @property
    def fraction(self) -> int:
        """The number of bits below the exponent field."""
        return self.precision - 1

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)


FORMATS = {F32: Format(24, 127, I32), F64: Format(53, 1023, I64)}


def negated_by(x: Term, word: Term) -> Term:
    """`x`, negated where the top bit of `word` is set."""
    return number(pattern(x) ^ word & 1 << word.scalar.bits - 1)


def clamped(x: Term, low: float, high: float) -> Term:
    """The nearest number from `low` to `high`. A NaN stays."""
    return select(x < low, low, select(x > high, high, x))


def nearest(x: Term) -> tuple[Term, Term]:
    """The integer nearest to x, as a float and as an i32, for |x| below 2^(precision − 2)."""
    # A sum with this has no fraction bits: the integer is in the low bits of its pattern.
    rounder = 1.5 * 2 ** FORMATS[x.scalar].fraction
    rounded = x + rounder
    return rounded - rounder, (pattern(rounded) - x.scalar.encode(rounder)).to(I32)


def power_of_two(k: Term, scalar: Scalar) -> Term:
    """2^k, for an i32 that makes it a normal number."""
    layout = FORMATS[scalar]
    return number((k + layout.bias).to(scalar.unsigned) << layout.fraction)


def scaled(x: Term, k: Term) -> Term:
    """x · 2^k, for an x near 1 and an i32 up to twice the range. It may underflow or overflow."""
    half = k >> 1
    return x * power_of_two(half, x.scalar) * power_of_two(k - half, x.scalar)


def factored(x: Term, least: float = 1) -> tuple[Term, Term]:
    """The i32 k and the float m with x = 2^k m and least ≤ m < 2 least, for a positive x."""
    layout, start = FORMATS[x.scalar], x.scalar.encode(least)
    # A subnormal gets a leading bit, and an exponent field below 1.
    raised = pattern(x * 2.0**layout.precision) - (layout.precision << layout.fraction)
    offset = select(x < layout.least_normal, raised, pattern(x)) - start
    k = (offset.to(layout.signed) >> layout.fraction).to(I32)
    return k, number((offset & (1 << layout.fraction) - 1) + start)


def is_tiny(x: Term) -> Term:
    """Whether x + x² rounds to x. The routines need not keep the last bits of such an argument."""
    return abs(x) < 2.0 ** -(FORMATS[x.scalar].precision + 1)
