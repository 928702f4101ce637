"""Correctly rounded f32 `fma`, `div` and `sqrt`, for devices whose own are not.

Each formula takes and gives u32 patterns. An operand is never subnormal and may be any NaN. The
result is IEEE's, then flushed, so a value just below 2^−126 that rounds up to it is kept.
`gradual.py` builds on these for subnormals.

`fma` is integer arithmetic throughout. `div` and `sqrt` want a 24-bit integer q, and ask the device
for one estimate, of 1/√x, trusting it to 8 ULP. The remainder that this leaves is small, so
wrapping 32-bit products give it exactly. A step of Newton's method brings q to within 1, and the
sign of a second remainder settles it. For 1/3, q is 2^25 / 3: the step gives 11184810, which
leaves 2/3 of the divisor, and so the answer is 11184811.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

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


def _from_one(digits: Term, doubled: Term | int = 0) -> Term:
    """A significand as a float from 1 to 2, or as twice that."""
    return number(digits + (doubled + (BIAS - 1) << 23))


def _whole_product(a: Term, b: Term, exponent: int) -> Term:
    """a × b / 2^exponent, to within 1 and in two's complement, if it is from −2^22 to 2^22.

    It is read from the pattern of a sum, since GPUs convert floats to integers at a quarter speed.
    """
    offset = 1.5 * 2.0 ** (23 + exponent)
    return pattern(
        a.apply("mul", b, flag=Flag.NATIVE).apply("add", offset, flag=Flag.NATIVE)
    ) - F32.encode(offset)


def _refined(x: Term, slope: Term, remainder: Callable[[Term], Term], exponent: int) -> Term:
    """The nearest integer to a root of `remainder`, or the one before it.

    The root is about x × slope × 2^23, and moves by slope / 2^exponent for each unit of remainder.
    """
    q = _whole_product(x, slope, -20) << 3
    rest = remainder(q).to(I32).apply("to_f32", flag=Flag.NATIVE)
    return q + (_whole_product(rest, slope, exponent - 8).to(I32) >> 8).to(U32)


def _top_bit_spread(word: Term) -> Term:
    return (word.to(I32) >> 31).to(U32)


def _pack(exponent: Term, digits: Term, all_ones: Term) -> Term:
    """A magnitude, from its biased i32 exponent and its rounded significand.

    A subnormal has a bit less, so it rounds up to 2^−126 if its first 24 bits were `all_ones`.
    """
    normal = (exponent.to(U32) - 1 << 23) + digits
    tiny = select((exponent == 0) & all_ones, digits.constant(HIDDEN_BIT), 0)
    return select(exponent > 0, select(exponent < 255, normal, INFINITY), tiny)


def divide_significands(top: Term, bottom: Term) -> tuple[Term, Term]:
    """The nearest 24-bit q, and the low word of its dividend, which is `top` × 2^23 or 2^24."""
    doubled = (top < bottom).to(U32)
    dividend = top << doubled + 23
    # Once a module asks for a rounding mode, NVIDIA's driver divides precisely, and slowly.
    root = _from_one(bottom).apply("inverse_sqrt", flag=Flag.NATIVE)
    slope = root.apply("mul", root, flag=Flag.NATIVE)
    q = _refined(_from_one(top, doubled), slope, lambda q: dividend - q * bottom, 23)
    return q + ((dividend - q * bottom).to(I32) > (bottom >> 1).to(I32)).to(U32), dividend


def quotient_of_any(size: Term, a: Term, b: Term) -> Term:
    """a / b, given its magnitude for where both are finite and not zero."""
    x, y = a & MAGNITUDE, b & MAGNITUDE
    infinite, zero = (x == INFINITY) | (y == 0), (x == 0) | (y == INFINITY)
    size = select(infinite, INFINITY, select(zero, 0, size))
    return select(infinite & zero | (x.apply("max", y) > INFINITY), NAN, size | (a ^ b) & SIGN)


def div_bits(a: Term, b: Term) -> Term:
    """a / b. A quotient is never halfway between two normal numbers."""
    top, bottom = significand(a), significand(b)
    q, _ = divide_significands(top, bottom)
    exponent = (((a & MAGNITUDE) - (b & MAGNITUDE)).to(I32) >> 23) + BIAS
    return quotient_of_any(_pack(exponent, q, top - bottom == FRACTION), a, b)


def moderate_div_bits(a: Term, b: Term) -> Term:
    """a / b, where b is normal, and so are a and the quotient unless a is zero."""
    q, _ = divide_significands(significand(a), significand(b))
    signed_exponent = (a - b + (BIAS - 1 << 23)) & ~FRACTION
    return select(a << 1 == 0, (a ^ b) & SIGN, signed_exponent + q)


def normal_sqrt_bits(a: Term) -> Term:
    """√a of a positive normal number. It exceeds q + ½ just when the remainder exceeds q."""
    doubled = ~a >> 23 & 1
    digits = significand(a)
    square, x = digits << doubled + 23, _from_one(digits, doubled)
    q = _refined(x, x.apply("inverse_sqrt", flag=Flag.NATIVE), lambda q: square - q * q, 24)
    q += ((square - q * q).to(I32) > q.to(I32)).to(U32)
    return ((a >> 23) + (BIAS - 2) >> 1 << 23) + q


def sqrt_bits(a: Term) -> Term:
    root = normal_sqrt_bits(a)
    return select((a << 1 == 0) | (a == INFINITY), a, select(a < INFINITY, root, NAN))


def _sticky(word: Term, lost: Term) -> Term:
    """`word`, made odd if a set bit was lost. That is all that rounding needs to know."""
    return word | lost.apply("min", 1)


def _shift_right(high: Term, low: Term, count: Term) -> tuple[Term, Term]:
    """A pair of words shifted by at most 63, the last bit being sticky.

    A low word that is shifted out whole is forgotten: it is a product's, and all of that product
    is then far below half of the sum's last place.
    """
    far = count >= 32
    high, low = select(far, 0, high), select(far, high, low)
    back = ~count
    return high >> count, _sticky(high << 1 << back | low >> count, low << 1 << back)


def _normalize(high: Term, low: Term) -> tuple[Term, Term]:
    """A pair's first 32 significant bits, the last being sticky, and the zeros before them."""
    far = high == 0
    high, low = select(far, low, high), select(far, 0, low)
    zeros = high.apply("clz")
    digits = _sticky(high << zeros | low >> 1 >> ~zeros, low << zeros)
    return digits, select(far, zeros + 32, zeros)


def _add_or_subtract(
    first: tuple[Term, Term], second: tuple[Term, Term], subtract: Term
) -> tuple[Term, Term, Term]:
    """The magnitude of first ± second, as two words, and a mask set if it was negative.

    Where the mask `subtract` is set, t = ~first + second. The difference is ~t, or else −(t + 1).
    """
    low = (first[1] ^ subtract) + second[1]
    high = (first[0] ^ subtract) + second[0] + (low < second[1]).to(U32)
    invert = _top_bit_spread(high)
    negative = subtract ^ invert
    low = (low ^ invert) - negative
    return (high ^ invert) - select(low == 0, negative, 0), low, negative


Unpacked: TypeAlias = tuple[Term, Term]
"""A magnitude's significand, and its biased i32 exponent."""


def sum_of_product(
    a: Unpacked, b: Unpacked, c: Unpacked, product_sign: Term, c_sign: Term
) -> tuple[Term, Term, Term]:
    """a × b + c, where a and b have 24 significant bits. Each sign is the top bit of a word.

    This gives the sum's first 32 bits, the last being sticky, its biased exponent and its sign.
    The product and c each fill two words, in which bit 61 is worth 2 to the term's exponent.
    """
    left, right = a[0] << 7, b[0] << 7
    high, low = left.apply("mul_high", right), left * right
    exponent, c_high, c_exponent = a[1] + b[1] - (BIAS - 1), c[0] << 6, c[1]

    leads = exponent > c_exponent
    gap = abs(exponent - c_exponent).to(U32).apply("min", 63)
    greater = select(leads, high, c_high), select(leads, low, 0)
    lesser = _shift_right(select(leads, c_high, high), select(leads, 0, low), gap)
    high, low, negative = _add_or_subtract(greater, lesser, _top_bit_spread(product_sign ^ c_sign))

    digits, zeros = _normalize(high, low)
    exponent = exponent.apply("max", c_exponent) + 2 - zeros.to(I32)
    return digits, exponent, (select(leads, product_sign, c_sign) ^ negative) & SIGN


def fma_of_any(finite: Term, a: Term, b: Term, c: Term) -> Term:
    """a × b + c, given what it is for finite operands and a product that is not zero."""
    x, y, z = a & MAGNITUDE, b & MAGNITUDE, c & MAGNITUDE
    larger, zero = x.apply("max", y), x.apply("min", y) == 0
    sign = (a ^ b) & SIGN
    infinity = sign | INFINITY
    result = select(zero | (z >= INFINITY), select(z == 0, c & sign, c), finite)
    invalid = (larger > INFINITY) | zero | (z >= INFINITY) & (c != infinity)
    return select(larger < INFINITY, result, select(invalid, NAN, infinity))


def fma_bits(a: Term, b: Term, c: Term) -> Term:
    """a × b + c, rounded once."""
    x, y, z = ((significand(word), (word >> 23 & 0xFF).to(I32)) for word in (a, b, c))
    addend = select(z[1] == 0, 0, z[0]), z[1]
    digits, exponent, sign = sum_of_product(x, y, addend, a ^ b, c)
    q = digits >> 8
    rounded = q + ((digits & 0xFF) + (q & 1) + 0x7F >> 8)
    size = _pack(exponent, rounded, q == 0xFFFFFF)
    return fma_of_any(select(digits == 0, 0, size | sign), a, b, c)
