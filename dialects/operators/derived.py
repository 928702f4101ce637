"""Operators that are formulas over simpler ones. A target that spells one need not expand it."""

from __future__ import annotations

import math
from collections.abc import Callable

from vyre.dialects.operators.fields import INFINITY, MAGNITUDE, significand
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.scalars import F32, U32


def _all_bits(x: Term) -> int:
    return (1 << x.scalar.bits) - 1


def _saturated(x: Term, negative: Term) -> Term:
    return select(negative, x.constant(x.scalar.lowest), x.scalar.highest)


def absolute(x: Term) -> Term:
    if x.scalar.is_float:
        return (x.apply("bits") & _all_bits(x) >> 1).apply("from_bits")
    return select(x < 0, -x, x) if x.scalar.is_signed else x


def abs_diff(a: Term, b: Term) -> Term:
    return select(a < b, b - a, a - b).to(a.scalar.unsigned)


def saturating_add(a: Term, b: Term) -> Term:
    total = a + b
    if not a.scalar.is_signed:
        return select(total < a, a.scalar.highest, total)
    return select((a ^ total) & (b ^ total) < 0, _saturated(a, a < 0), total)


def saturating_sub(a: Term, b: Term) -> Term:
    difference = a - b
    if not a.scalar.is_signed:
        return select(a < b, 0, difference)
    return select((a ^ b) & (a ^ difference) < 0, _saturated(a, a < 0), difference)


def saturating_mul(a: Term, b: Term) -> Term:
    low, high = a * b, a.apply("mul_high", b)
    if not a.scalar.is_signed:
        return select(high == 0, low, a.scalar.highest)
    return select(high == low >> a.scalar.bits - 1, low, _saturated(a, high < 0))


def mul_high(a: Term, b: Term) -> Term:
    if a.scalar.is_signed:
        unsigned = a.scalar.unsigned
        high = a.to(unsigned).apply("mul_high", b.to(unsigned)).to(a.scalar)
        return high - select(a < 0, b, 0) - select(b < 0, a, 0)
    half = a.scalar.bits // 2
    mask = (1 << half) - 1
    a0, a1, b0, b1 = a & mask, a >> half, b & mask, b >> half
    middle = a1 * b0 + (a0 * b0 >> half)
    return a1 * b1 + (middle >> half) + ((middle & mask) + a0 * b1 >> half)


def rotate_left(x: Term, count: Term) -> Term:
    word, by = x.to(x.scalar.unsigned), count.to(x.scalar.unsigned)
    return (word << by | word >> 0 - by).to(x.scalar)


def rotate_right(x: Term, count: Term) -> Term:
    return x.apply("rotate_left", 0 - count)


def ctz(x: Term) -> Term:
    return (~x & x - 1).apply("popcount")


def reverse_bits(x: Term) -> Term:
    word = x.to(x.scalar.unsigned)
    for level in range(x.scalar.bits.bit_length() - 1):
        step = 1 << level
        mask = _all_bits(x) // ((1 << step) + 1)
        word = (word & mask) << step | word >> step & mask
    return word.to(x.scalar)


def field(offset: int, width: int) -> Callable[[Term], Term]:
    return lambda x: x.to(U32) >> offset & (1 << width) - 1


def round_away(x: Term) -> Term:
    whole = x.apply("trunc")
    return select(abs(x - whole) >= 0.5, whole + select(x < 0, x.constant(-1), 1), whole)


def sign(x: Term) -> Term:
    return select(x > 0, 1, select(x < 0, -1, select(x == 0, 0, x)))


def is_inf(x: Term) -> Term:
    return abs(x) == math.inf


def is_finite(x: Term) -> Term:
    return abs(x) < math.inf


def shift_to_nearest_even(x: Term, count: Term) -> Term:
    """x / 2^count, for a count of at least 1."""
    return x + ((1 << count - 1) - 1) + (x >> count & 1) >> count


def from_f16(half: Term) -> Term:
    magnitude = half & 0x7FFF
    subnormal = (magnitude.to(F32) * 2.0**-24).apply("bits")
    rebiased = (magnitude << 13) + select(magnitude >= 0x7C00, half.constant(224 << 23), 112 << 23)
    pattern = select(magnitude < 0x400, subnormal, rebiased) | (half & 0x8000) << 16
    return pattern.apply("from_bits")


def to_f16(x: Term) -> Term:
    pattern = x.apply("bits")
    magnitude = pattern & MAGNITUDE
    small = magnitude < 113 << 23
    digits = select(small, significand(magnitude), magnitude - (112 << 23))
    count = select(small, (126 - (magnitude >> 23)).apply("min", 25), 13)
    half = shift_to_nearest_even(digits, count).apply("min", 0x7C00)
    return select(magnitude > INFINITY, 0x7E00, half | pattern >> 16 & 0x8000)


def from_bf16(half: Term) -> Term:
    return (half << 16).apply("from_bits")


def to_bf16(x: Term) -> Term:
    pattern = x.apply("bits")
    return shift_to_nearest_even(pattern, pattern.constant(16))
