"""Casts and bit casts, and the conversions that conditions, indices and stores imply."""

from __future__ import annotations

from functools import reduce
from operator import or_
from typing import NamedTuple

from xdsl.ir import SSAValue

from vyre.dialects.kernel import Builder, Value
from vyre.dialects.kernel.arrays import OUTSIDE
from vyre.dialects.operators import select
from vyre.dialects.operators.fields import BIAS, INFINITY, MAGNITUDE, NAN
from vyre.dialects.scalars import BOOL, ELEMENTS, F32, I32, TYPES, U32, U64, DataType, Element
from vyre.passes.lower.error_codes import Fault
from vyre.passes.lower.types import BYTES, NARROW_FLOATS, Typed
from vyre.passes.words import bits_of, from_bits

_HAVE_BITS = {*ELEMENTS, *NARROW_FLOATS}
_VECTORS = ("vec2u32", "vec4u32")
_VECTOR_CASTS = {
    *((word, vector) for word in ("u32", "i32", "bool") for vector in _VECTORS),
    *((vector, number) for vector in _VECTORS for number in ("u32", "i32", "u64", "bool")),
    ("u64", "vec2u32"),
    ("vec4u32", "vec2u32"),
}


class _Float8(NamedTuple):
    fraction_bits: int
    bias: int
    overflow: int
    """The pattern after the greatest finite one: infinity, or NaN where there is no infinity."""
    nan: int

    def decode(self, pattern: Value) -> Value:
        magnitude, shift = pattern & 0x7F, 23 - self.fraction_bits
        tiny = (magnitude.to(F32) * 2.0 ** (1 - self.bias - self.fraction_bits)).apply("bits")
        word = (magnitude << shift) + (BIAS - self.bias << 23)
        word = select(magnitude < 1 << self.fraction_bits, tiny, word)
        word = select(magnitude == self.overflow, INFINITY, word)
        word = select(magnitude >= min(self.overflow + 1, 0x7F), NAN, word)
        return (word | (pattern & 0x80) << 24).apply("from_bits")

    def encode(self, x: Value) -> Value:
        word, shift = x.apply("bits"), 23 - self.fraction_bits
        magnitude = word & MAGNITUDE
        half = (magnitude >> shift & 1) + ((1 << shift - 1) - 1)
        normal = (magnitude - (BIAS - self.bias << 23) + half >> shift).apply("min", self.overflow)
        # Adding a power of two whose last place is the least subnormal makes the adder round.
        anchor = 2.0 ** (shift + 1 - self.bias)
        tiny = (abs(x) + anchor).apply("bits") - F32.encode(anchor)
        pattern = select(magnitude < BIAS + 1 - self.bias << 23, tiny, normal) | word >> 24 & 0x80
        return select(magnitude > INFINITY, self.nan, pattern)


_FLOAT8 = {"f8e4m3": _Float8(3, 7, 0x7F, 0x7F), "f8e5m2": _Float8(2, 15, 0x7C, 0x7E)}


def apply(name: str, x: Value, number: int) -> Value:
    return x.apply(name, number)


def _cast_vector(b: Builder, value: Typed, target: DataType) -> list[Value]:
    words = [b[word] for word in value.words]
    if value.type.scalar is U64:
        words.append(words[0] >> 32)
    words = [word.to(U32) for word in words]
    if target.scalar is None:
        size = len(target.words)
        return words[:size] + [b.constant(0) for _ in range(size - len(words))]
    if target.scalar is U64:
        return [words[0].to(U64) | words[1].to(U64) << 32]
    return [(reduce(or_, words) if target.scalar is BOOL else words[0]).to(target.scalar)]


def cast(b: Builder, value: Typed, target: DataType) -> Typed:
    """The same number in another type."""
    source = value.type
    if source.name == target.name and target.scalar is None:
        return value
    if (source.key, target.name) in _VECTOR_CASTS:
        return Typed(target, tuple(word.ssa for word in _cast_vector(b, value, target)))
    if target is BYTES:
        raise Fault("V023", f"{source} cannot be cast to bytes")
    if any(side.scalar is None and side.name not in NARROW_FLOATS for side in (source, target)):
        raise Fault("V012", f"{source} cannot be cast to {target}")
    x = b[value.words[0]]
    if source.scalar is None:
        small = _FLOAT8.get(source.name)
        x = small.decode(x) if small else x.apply(f"from_{source}")
    if isinstance(target, Element):
        x = target.narrow(x.to(target.scalar), apply, saturate=x.scalar.is_float)
        return Typed(target, (x.ssa,))
    small, x = _FLOAT8.get(target.name), x.to(F32)
    return Typed(target, ((small.encode(x) if small else x.apply(f"to_{target}")).ssa,))


def bitcast(b: Builder, value: Typed, target: DataType) -> Typed:
    """The same bits in another type. A word stands for any narrower integer."""
    source = value.type
    if source.key in ("u32", "i32"):
        fits = target.bits <= 32
    else:
        fits = source.bits == target.bits or (source.bits < target.bits == 32 and target.is_integer)
    if not fits or source.name not in _HAVE_BITS or target.name not in _HAVE_BITS:
        message = f"the bits of {source} cannot be read as {target}"
        raise Fault("V012", message, "bitcast between numbers of one width.")
    x = from_bits(bits_of(b[value.words[0]]), target.unit.scalar)
    return Typed(target, (target.unit.narrow(x, apply).ssa,))


def truth(b: Builder, value: Typed, user: str) -> SSAValue:
    """Whether a number is not zero."""
    number = value.number(user)
    return number if value.type.scalar is BOOL else b[number].to(BOOL).ssa


def condition(b: Builder, value: Typed, user: str) -> SSAValue:
    """The truth of a bool or a u32, the two types that statements and logic test."""
    if value.type.key not in ("bool", "u32"):
        raise Fault("E-TYPE", f"{user} takes bool or u32, not {value.type}", "compare it with 0.")
    return truth(b, value, user)


def index(b: Builder, value: Typed, user: str) -> SSAValue:
    """Any number as a u32; one that is negative or too large becomes `OUTSIDE`."""
    number = value.number(user)
    if value.type.scalar is U32:
        return number
    x = b[number]
    if x.scalar is I32:
        x = x | x >> 31
    elif x.scalar.is_float:
        x = select(x >= 0, x.to(U32), OUTSIDE)
    elif x.scalar is not BOOL:
        x = x.to(U64).apply("min", OUTSIDE)
    return x.to(U32).ssa


def stored(b: Builder, value: Typed, element: DataType, buffer: str) -> tuple[SSAValue, ...]:
    """What a buffer of `element` receives for a value: its own type, or bits that fit."""
    source = value.type
    if source.key == element.key and source.scalar is not BOOL:
        return value.words
    if source.name == BYTES.name and element is TYPES["u32"]:
        return value.words[:1]
    narrows = source.is_integer and element.is_integer and source.unit.scalar.bits >= element.bits
    if narrows or {source.key, element.name} <= {"u32", "bool"}:
        return (b[value.words[0]].to(element.unit.scalar).ssa,)
    raise Fault("E-TYPE", f"{buffer!r} holds {element}, and the value is {source}")
