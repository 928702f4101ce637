"""Counter-based random numbers: Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).

A number is a function of a seed and a counter, so threads keep no state. The seed is the key, and
the counter is the low two words of the generator's.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

from vyre.dialects.scalars import F32, I32, U32, U64
from vyre.frontends.builder.emitter import is_building
from vyre.frontends.builder.values import Value, apply, as_integer, literal

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_FRACTION_BITS = 24
_SIN_PI = 3.1415927, -5.167721, 2.5502698, -0.59943736, 0.079835765
"""sin(πt) / t as a polynomial in t², for |t| ≤ ½. Unlike `sin`, it needs no range reduction."""


def philox(counter: Sequence[Value], key: Sequence[Value]) -> Sequence[Value]:
    """Four random u32, from a counter of four and a key of two."""
    multipliers = [literal(n, U32) for n in _MULTIPLIERS]
    for _ in range(_ROUNDS):
        pairs = list(zip(counter[::2], multipliers, strict=True))
        high, low = ([apply(name, *pair) for pair in pairs] for name in ("mul_high", "mul"))
        counter = high[1] ^ counter[1] ^ key[0], low[1], high[0] ^ counter[3] ^ key[1], low[0]
        key = [word + step for word, step in zip(key, _KEY_STEPS, strict=True)]
    return counter


def _words(thing: Any, role: str) -> list[Value]:
    """The halves of an integer, as 64 bits in two's complement."""
    value = as_integer(thing, role)
    is_small = value.low >= 0 and value.high <= U32.highest
    return [value.to(U32), literal(0, U32) if is_small else (value.to(U64) >> 32).to(U32)]


def _block(seed: Any, counter: Any) -> Sequence[Value]:
    zero = literal(0, U32)
    return philox([*_words(counter, "the counter"), zero, zero], _words(seed, "the seed"))


def _fraction(word: Value) -> Any:
    """One of the 2^24 multiples of 2^-24 in [0, 1), which an f32 holds exactly."""
    return (word >> 32 - _FRACTION_BITS).to(F32) * 2.0**-_FRACTION_BITS


def _result(value: Value) -> Any:
    """The value in a kernel. On the host it has been folded, and this is its Python number."""
    return value if is_building() else value.constant


def random_bits(seed: int, counter: int) -> Any:
    """A random u32."""
    return _result(_block(seed, counter)[0])


def random_uniform(seed: int, counter: int) -> Any:
    """A random f32 in [0, 1)."""
    return _result(_fraction(_block(seed, counter)[0]))


def random_normal(seed: int, counter: int) -> Any:
    """A random f32 of mean 0 and variance 1, by the Box–Muller transform."""
    first, second, *_ = _block(seed, counter)
    above_zero = (first.to(F32) + 0.5) * 2.0**-32  # All 32 bits, so that the tails reach 6.7.
    radius = apply("sqrt", -2.0 * apply("log", above_zero))
    t = ((second.to(I32) >> 32 - _FRACTION_BITS).to(F32) + 0.5) * 2.0**-_FRACTION_BITS
    square = t * t
    return _result(radius * (t * reduce(lambda sum, c: sum * square + c, reversed(_SIN_PI))))
