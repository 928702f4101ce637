"""f32 arithmetic with gradual underflow, for devices that flush subnormals.

Each formula takes and gives u32 patterns, any at all, and gives IEEE 754's result. No float
operator in it has a subnormal operand or result where that would matter.

The magnitude of a subnormal is an integer, in units of 2^−149. Converting that integer to a float
normalises it, so 0x00000003 becomes the pattern of 3.0, which is 2^149 times too large. A result
is computed with two bits to spare, the last being sticky, and one shift rounds it to 24 bits or, if
it is subnormal, to fewer.
"""

from __future__ import annotations

from vyre.dialects.operators import softfloat
from vyre.dialects.operators.derived import shift_to_nearest_even
from vyre.dialects.operators.fields import (
    BIAS,
    FRACTION,
    HIDDEN_BIT,
    INFINITY,
    MAGNITUDE,
    NAN,
    SIGN,
    number,
    pattern,
    significand,
)
from vyre.dialects.operators.flags import Flag
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.scalars import F32, I32, U32

_UNITS = 149 << 23
"""What multiplies a pattern by 2^149."""


def _float(integer: Term) -> Term:
    return pattern(integer.apply("to_f32", flag=Flag.NATIVE))


def _in_units(size: Term) -> Term:
    """A magnitude times 2^149. From 2^−21 on, the exponent runs over into the sign bit."""
    return select(size < HIDDEN_BIT, _float(size), size + _UNITS)


def _unpack(word: Term) -> softfloat.Unpacked:
    scaled = _in_units(word & MAGNITUDE)
    return significand(scaled), (scaled >> 23).to(I32) - 149


def _round(digits: Term, exponent: Term) -> Term:
    """A magnitude, from its first 26 bits and its biased i32 exponent."""
    dropped = (3 - exponent).apply("max", 2).apply("min", 27).to(U32)
    field = (exponent - 1).apply("max", 0).apply("min", 254).to(U32) << 23
    return (field + shift_to_nearest_even(digits, dropped)).apply("min", INFINITY)


def _unrounded(nearest: Term, error: Term) -> Term:
    """26 bits that round as the exact value does, from the nearest 24 and what they leave out."""
    return (nearest << 2) + error.to(I32).apply("max", -1).apply("min", 1).to(U32)


def add_bits(a: Term, b: Term) -> Term:
    """a + b. Small operands are added in units of 2^−149, and a large one absorbs a subnormal."""
    x, y = a & MAGNITUDE, b & MAGNITUDE
    is_small = x | y < F32.encode(2.0**-63)
    left = select(is_small, _in_units(x) | a & SIGN, a)
    right = select(is_small, _in_units(y) | b & SIGN, b)
    total = pattern(number(left) + number(right))
    size = total & MAGNITUDE
    whole = number(size).apply("to_u32", flag=Flag.PROVEN) | total & SIGN
    return select(is_small, select(size < F32.encode(2.0**23), whole, total - _UNITS), total)


def sub_bits(a: Term, b: Term) -> Term:
    return add_bits(a, b ^ SIGN)


def mul_bits(a: Term, b: Term) -> Term:
    """a × b. The device rounds the product of the significands, and integers give the error."""
    (left, left_exponent), (right, right_exponent) = _unpack(a), _unpack(b)
    product = pattern(number(_float(left)) * number(_float(right)))
    nearest, dropped = significand(product), (product >> 23) - (BIAS + 23)
    digits = _unrounded(nearest, left * right - (nearest << dropped))
    size = _round(digits, left_exponent + right_exponent + dropped.to(I32) - (BIAS + 23))

    x, y = a & MAGNITUDE, b & MAGNITUDE
    larger, zero = x.apply("max", y), x.apply("min", y) == 0
    size = select(larger < INFINITY, select(zero, 0, size), select(zero, NAN, larger))
    return size | (a ^ b) & SIGN


def normalized(word: Term) -> tuple[Term, Term]:
    """Two floats, neither subnormal, of which a pattern is the exact product."""
    size = word & MAGNITUDE
    is_subnormal = size - 1 < FRACTION
    scaled = select(is_subnormal, _float(size) - (_UNITS - (24 << 23)) | word & SIGN, word)
    return number(scaled), number(select(is_subnormal, word.constant(BIAS - 24 << 23), BIAS << 23))


def div_bits(a: Term, b: Term) -> Term:
    (top, top_exponent), (bottom, bottom_exponent) = _unpack(a), _unpack(b)
    q, dividend = softfloat.divide_significands(top, bottom)
    exponent = top_exponent - bottom_exponent + BIAS - (top < bottom).to(I32)
    return softfloat.quotient_of_any(_round(_unrounded(q, dividend - q * bottom), exponent), a, b)


def sqrt_bits(a: Term) -> Term:
    """√a. A subnormal is multiplied by 2^150, and its root divided by 2^75."""
    is_subnormal = a - 1 < FRACTION
    root = softfloat.sqrt_bits(select(is_subnormal, _float(a << 1), a))
    return select(is_subnormal, root - (75 << 23), root)


def fma_bits(a: Term, b: Term, c: Term) -> Term:
    field = (c >> 23 & 0xFF).to(I32)
    addend = select(field == 0, c & FRACTION, significand(c)), field.apply("max", 1)
    digits, exponent, sign = softfloat.sum_of_product(_unpack(a), _unpack(b), addend, a ^ b, c)
    size = _round(digits >> 6 | (digits & 0x3F).apply("min", 1), exponent)
    return softfloat.fma_of_any(select(digits == 0, 0, size | sign), a, b, c)
