"""Correctly rounded f64 `div` and `sqrt`. Vulkan promises its own only single precision.

Each formula takes and gives u64 patterns, and keeps subnormals. Division is long division, eleven
bits at a step. The square root starts from an f32 estimate, takes two of Newton's steps in
integers, and is settled by the sign of the remainder, which wrapping products give exactly.
"""

from __future__ import annotations

from vyre.dialects.operators import Flag, Term, select
from vyre.dialects.scalars import I32, I64, U32, U64

_SIGN = 1 << 63
_HIDDEN_BIT = 1 << 52
_INFINITY = 0x7FF << 52
_NAN = 0xFFF << 51
_BIAS = 1023


def _unpack(magnitude: Term) -> tuple[Term, Term]:
    """53 significant bits, and the biased i32 exponent, which is below 1 for a subnormal."""
    shift = magnitude.apply("clz").apply("max", 11) - 11
    digits = magnitude << shift & _HIDDEN_BIT - 1 | _HIDDEN_BIT
    return digits, (magnitude >> 52).to(I32).apply("max", 1) - shift.to(I32)


def _quotient(dividend: Term, divisor: Term) -> Term:
    return dividend.apply("div", divisor, flag=Flag.NATIVE)


def div_bits(a: Term, b: Term) -> Term:
    x, y = a & _SIGN - 1, b & _SIGN - 1
    (top, top_exponent), (bottom, bottom_exponent) = _unpack(x), _unpack(y)
    doubled = top < bottom
    exponent = top_exponent - bottom_exponent + _BIAS - doubled.to(I32)
    q, rest = top.constant(1), (top << doubled.to(U64)) - bottom
    for _ in range(5):
        digit = _quotient(rest << 11, bottom)
        q, rest = q << 11 | digit, (rest << 11) - digit * bottom

    # Of q's 56 bits, a normal number drops 3 and a subnormal more. The last one is sticky.
    q |= (rest != 0).to(U64)
    dropped = (4 - exponent).apply("max", 3).apply("min", 58).to(U64)
    rounded = q + (1 << dropped - 1) - 1 + (q >> dropped & 1) >> dropped
    size = ((exponent.apply("max", 1) - 1).to(U64) << 52) + rounded
    infinite, zero = (x == _INFINITY) | (y == 0), (x == 0) | (y == _INFINITY)
    size = select(infinite, _INFINITY, select(zero, 0, select(exponent < 0x7FF, size, _INFINITY)))
    return select(infinite & zero | (x.apply("max", y) > _INFINITY), _NAN, size | (a ^ b) & _SIGN)


def sqrt_bits(a: Term) -> Term:
    digits, exponent = _unpack(a & _SIGN - 1)
    square = digits << (~exponent & 1).to(U64)
    leading = (
        (square >> 24).to(U32).apply("to_f32", flag=Flag.NATIVE).apply("sqrt", flag=Flag.NATIVE)
    )
    rough = leading.apply("to_u32", flag=Flag.PROVEN).to(U64) << 12
    half = rough + _quotient(square, rough) >> 1
    step = _quotient((square - half * half << 25).to(I64), half.to(I64)).to(U64)

    # The root of square × 2^52 is between ½ and 3 above q, and past q + ½ if the rest is past q.
    q = (half << 26) + step - 2
    for _ in range(3):
        q += (((square << 52) - q * q).to(I64) > q.to(I64)).to(U64)
    root = ((exponent + (_BIAS - 2) >> 1).to(U64) << 52) + q
    return select((a << 1 == 0) | (a == _INFINITY), a, select(a < _INFINITY, root, _NAN))
