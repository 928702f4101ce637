"""Any scalar as its bits, or as one or two u32 words: for shuffles, prints and scratch memory."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.dialects.kernel import Value
from vyre.dialects.scalars import U32, U64, Scalar


def word_count(scalar: Scalar) -> int:
    return 2 if scalar.bits == 64 else 1


def bits_of(x: Value) -> Value:
    """A number's bits, as an unsigned integer."""
    return x.apply("bits") if x.scalar.is_float else x.to(x.scalar.unsigned)


def from_bits(bits: Value, scalar: Scalar) -> Value:
    """The inverse of `bits_of`."""
    return bits.apply("from_bits") if scalar.is_float else bits.to(scalar)


def to_words(value: Value) -> list[Value]:
    """The value's bits, low word first."""
    bits = bits_of(value)
    return [bits] if bits.scalar is U32 else [bits.to(U32), (bits >> 32).to(U32)]


def from_words(words: Sequence[Value], scalar: Scalar) -> Value:
    """The inverse of `to_words`."""
    bits = words[0] if len(words) == 1 else words[0].to(U64) | words[1].to(U64) << 32
    return from_bits(bits, scalar)
