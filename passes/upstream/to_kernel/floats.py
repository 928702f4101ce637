"""The exact float operations of MLIR that the operator table does not have."""

from __future__ import annotations

import math
from typing import NamedTuple

from xdsl.dialects.builtin import f16
from xdsl.ir import Operation

from vyre.dialects.kernel import Value
from vyre.dialects.operators import select
from vyre.dialects.scalars import F32, I64, U32, U64
from vyre.passes.upstream.to_kernel.base import operand_type, typed


def copy_sign(x: Value, y: Value) -> Value:
    return select(y.apply("bits") >> y.scalar.bits - 1 != 0, -abs(x), abs(x))


def round_even(x: Value) -> Value:
    is_tie = abs(x - x.apply("trunc")) == 0.5
    return select(is_tie, (x * 0.5).apply("round") * 2, x.apply("round"))


def remainder(x: Value, y: Value) -> Value:
    """C's `fmod`, by long division in base 2. No step rounds."""
    b, is_defined = x.builder, x.apply("is_finite") & (abs(y) > 0)
    dividend, divisor = select(is_defined, abs(x), 0), select(is_defined, abs(y), 1)

    def align(multiple: Value) -> list[Value]:
        b.break_if(multiple + multiple > dividend, multiple)
        return [multiple + multiple]

    def subtract(rest: Value, multiple: Value) -> list[Value]:
        rest = select(rest >= multiple, rest - multiple, rest)
        b.break_if(multiple == divisor, rest, multiple)
        return [rest, multiple * 0.5]

    rest, _ = b.loop(subtract, [dividend, *b.loop(align, [divisor])])
    return select(is_defined, copy_sign(rest, x), math.nan)


class _Wide(NamedTuple):
    """An integer of 128 bits."""

    high: Value
    low: Value

    def plus(self, other: _Wide) -> _Wide:
        low = self.low + other.low
        return _Wide(self.high + other.high + (low < self.low).to(U64), low)

    def negated_if(self, condition: Value) -> _Wide:
        high = -self.high - (self.low != 0).to(U64)
        return _Wide(select(condition, high, self.high), select(condition, -self.low, self.low))

    def shift_sticky(self, count: Value) -> _Wide:
        """Shift right, and set the last bit if any bit that falls off is set."""
        by, (high, low) = count.apply("max", 0).apply("min", 127).to(U64), self
        is_far = by >= 64
        lost = select(is_far, low, 0)
        high, low = select(is_far, 0, high), select(is_far, high, low)
        lost |= low << 1 << 63 - by
        return _Wide(high >> by, high << 1 << 63 - by | low >> by | (lost != 0).to(U64))


def _unpack(x: Value) -> tuple[Value, Value]:
    """For a finite f64, `digits` with bit 62 set and `exponent`, of `digits * 2^exponent`."""
    bits = abs(x).apply("bits")
    biased = (bits >> 52).apply("max", 1)
    digits = bits - (biased - 1 << 52)
    shift = digits.apply("clz") - 1
    return digits << shift, (biased - shift - 1075).to(I64)


def _half_fma(x: Value, y: Value, z: Value) -> Value:
    """An f32 that rounds to f16 as `x * y + z` does: the exact product plus `z`, rounded to odd."""
    product = x * y
    total = product + z
    added = total - product
    error = (product - (total - added)) + (z - added)  # Knuth's TwoSum
    toward_zero = total.apply("bits") - ((error < 0) ^ (total < 0)).to(U32)
    return select(abs(error) > 0, (toward_zero | 1).apply("from_bits"), total)


@typed
def fma(op: Operation, x: Value, y: Value, z: Value) -> Value:
    """`x * y + z`, rounded once. For f64 it is done in integers, as SoftFloat does it."""
    if operand_type(op) == f16:
        return _half_fma(x, y, z)
    if x.scalar is F32:
        return x.apply("fma", y, z)
    (a, a_power), (b, b_power), (c, c_power) = map(_unpack, (x, y, z))
    product_power, c_power = a_power + b_power, c_power - 63
    power = product_power.apply("max", c_power)
    product = _Wide(a.apply("mul_high", b), a * b).shift_sticky(power - product_power)
    addend = _Wide(c >> 1, c.constant(0)).shift_sticky(power - c_power)
    total = product.negated_if((x < 0) ^ (y < 0)).plus(addend.negated_if(z < 0))
    is_negative = total.high.to(I64) < 0
    total = total.negated_if(is_negative)

    # Keep 53 bits, or fewer for a subnormal, and two more to round by.
    zeros = total.high.apply("clz") + select(total.high == 0, total.low.apply("clz"), 0)
    drop = (128 - 55 - zeros.to(I64)).apply("max", -1076 - power)
    kept = total.shift_sticky(drop).low << (-drop).apply("max", 0).to(U64)
    digits = kept + 1 + (kept >> 2 & 1) >> 2
    biased = (power + drop + 1076).apply("min", 2046).to(U64)
    exact = ((biased << 52) + digits).apply("min", 2047 << 52).apply("from_bits")
    exact = select(zeros == 128, 0, select(is_negative, -exact, exact))

    has_product = x.apply("is_finite") & y.apply("is_finite") & (x != 0) & (y != 0)
    ordinary = select(z == 0, x * y, select(z.apply("is_finite"), exact, z))
    return select(has_product, ordinary, x * y + z)
