"""How `vyre.kernel`, which computes in seven types, holds the numbers of MLIR.

| MLIR | Held in | As | Stored as |
|---|---|---|---|
| `i1` | bool | itself | a byte |
| `i2` to `i32` | i32 | extended by its sign | 1, 2 or 4 bytes |
| `i33` to `i64`, `index` | i64 | extended by its sign | 8 bytes |
| `f16`, `bf16` | f32 | the same value | its 16 bits |

MLIR's integers are signless: each op says how it reads them, which is `signed` or `unsigned` here.
It computes in the wider type, and `fit` then wraps or rounds the result.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IndexType, IntegerType, Signedness, VectorType, bf16, f16
from xdsl.ir import Attribute

from vyre.dialects.operators import select
from vyre.dialects.operators.terms import TermT
from vyre.dialects.scalars import BOOL, BY_TYPE, ELEMENTS, F32, F64, I32, I64, U32, Element, Scalar

_MOST_VECTOR_ELEMENTS = 4096
_HALVES: dict[Attribute, str] = {f16: "f16", bf16: "bf16"}


@cache
def scalar_for(type: Attribute) -> Scalar | None:
    """What holds a number of this type, if anything does."""
    if type in BY_TYPE:
        return BY_TYPE[type]
    if isinstance(type, IntegerType):
        return None if not 0 < type.bitwidth <= 64 else I32 if type.bitwidth <= 32 else I64
    return I64 if isinstance(type, IndexType) else F32 if type in _HALVES else None


def held(type: Attribute) -> Scalar:
    scalar = scalar_for(type)
    assert scalar is not None, type
    return scalar


def parts_of(type: Attribute) -> list[Scalar]:
    """What holds a number, or each element of a vector. It is empty for any other type."""
    count = 1
    if isinstance(type, VectorType):
        is_fixed = not type.get_num_scalable_dims()
        count, type = type.element_count() * is_fixed, type.element_type
    scalar = scalar_for(type)
    return [scalar] * count if scalar and count <= _MOST_VECTOR_ELEMENTS else []


def width_of(type: Any) -> int:
    return 64 if isinstance(type, IndexType) else int(type.bitwidth)


def _is_unsigned(type: Attribute) -> bool:
    return isinstance(type, IntegerType) and type.signedness.data is Signedness.UNSIGNED


def signed(x: TermT, type: Attribute) -> TermT:
    """An integer, read in two's complement."""
    return -x.to(I32) if x.scalar is BOOL else x


def unsigned(x: TermT, type: Attribute) -> TermT:
    """An integer, read as one that is not negative."""
    word, width = x.to(x.scalar.unsigned), width_of(type)
    return word & (1 << width) - 1 if 1 < width < word.scalar.bits else word


def fit(x: TermT, type: Attribute) -> TermT:
    """A result, wrapped or rounded to a type."""
    scalar = held(type)
    if half := _HALVES.get(type):
        return _to_f32_once(x).apply(f"to_{half}").apply(f"from_{half}")
    if scalar is BOOL:
        return x if x.scalar is BOOL else (x & 1).to(BOOL)
    x, spare = x.to(scalar), scalar.bits - width_of(type)
    if _is_unsigned(type):
        return unsigned(x, type).to(scalar)
    return x << spare >> spare if spare else x


def _to_f32_once(x: TermT) -> TermT:
    """An f32 that rounds to 16 bits as `x` does. From an f64, that is by rounding to odd."""
    nearest = x.to(F32)
    if x.scalar is not F64:
        return nearest
    back, bits = nearest.to(F64), nearest.apply("bits")
    toward_zero = bits - (abs(back) > abs(x)).to(U32)
    return select(back == x, nearest, (toward_zero | 1).apply("from_bits"))


def to_bits(x: TermT, type: Attribute) -> TermT:
    """The bit pattern of a number, as an unsigned integer."""
    if x.scalar.is_float:
        return x.apply(f"to_{_HALVES[type]}" if type in _HALVES else "bits")
    return unsigned(x, type)


def from_bits(bits: TermT, type: Attribute) -> TermT:
    if held(type).is_float:
        return bits.apply(f"from_{_HALVES.get(type, 'bits')}")
    return bits.to(BOOL) if held(type) is BOOL else fit(bits, type)


# Memory.


@cache
def element_for(type: Attribute) -> Element:
    """What a buffer of this type holds."""
    scalar, size = held(type), max(8, 1 << (width_of(type) - 1).bit_length())
    if scalar.is_float and type not in _HALVES:
        return scalar
    is_signed = scalar.is_signed and not _is_unsigned(type)
    return ELEMENTS[f"{'i' if is_signed else 'u'}{size}"]


def dtype_for(type: Attribute) -> np.dtype[Any]:
    """The NumPy type of the caller's array. NumPy has no bf16, so that is its bit patterns."""
    return np.dtype(np.float16) if type == f16 else element_for(type).dtype


def to_stored(x: TermT, type: Attribute, element: Element) -> TermT:
    """A number as a buffer takes it. One of unsigned integers takes the bits of any type."""
    return x if x.scalar is element.scalar else to_bits(x, type)


def from_stored(x: TermT, type: Attribute, element: Element) -> TermT:
    is_exact = x.scalar is held(type) and element.bits == width_of(type)
    return x if is_exact else from_bits(x, type)
