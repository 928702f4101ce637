"""The table of data types, and numbers held as their bit patterns.

Each type is one row of `TYPES`, whose class says what can be done with it:

- a `DataType` is declared, moved and converted by `vyre.program`: f16, f8e4m3, vec4u32;
- an `Element` is also what a buffer of `vyre.kernel` holds: u8, i16;
- a `Scalar` is also the type of an SSA value, and computes: bool, u32, f64.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xdsl.dialects.builtin import AnyFloat, IntegerType, Signedness, f32, f64, i1
from xdsl.ir import Attribute, OpResult, SSAValue

Array: TypeAlias = NDArray[Any]
Number: TypeAlias = bool | int | float
T = TypeVar("T")


def _unsigned(bits: int) -> IntegerType:
    return IntegerType(bits, Signedness.UNSIGNED)


def _signed(bits: int) -> IntegerType:
    return IntegerType(bits, Signedness.SIGNED)


class DataType:
    """A type in memory. Unless a subclass says more, a value of it is its bits in unsigned words.

    Two values have the same type if their keys are equal.
    """

    scalar: Scalar | None = None
    """What the operators see, if they take this type."""
    is_integer = is_signed = is_float = False
    """Of the types that the operators take."""
    lowest: int
    highest: int
    """The least and the greatest value of an integer type or bool."""

    def __init__(
        self,
        name: str,
        bits: int = 0,
        dtype: DTypeLike | None = None,
        promoted: Scalar | None = None,
    ) -> None:
        self.name = name
        self.key: Hashable = name
        self.bits = self.stored_bits = bits
        """Its width, and the size of an element in a buffer; 0 if it has none."""
        self.promoted = promoted
        """The type in which a Python kernel computes with it, if one can."""
        self.unit: Element = next((x for x in (U32, U16) if bits and bits % x.bits == 0), U8)
        """What the buffer of `vyre.kernel` holds: the widest elements that fill it."""
        self.stored_dtype: np.dtype[Any] = np.dtype(dtype or self.unit.dtype)
        """What the caller's array holds."""
        self.words: tuple[Attribute, ...] = self.unit.words * -(-bits // self.unit.bits)
        """The types of the SSA values that make up one value."""

    def __repr__(self) -> str:
        return self.name

    def variant(self, **fields: Any) -> DataType:
        """A type like this one but for some fields, which only moves its bits."""
        other = DataType(self.name)
        vars(other).update({field: getattr(self, field) for field in vars(other)} | fields)
        return other


class Element(DataType):
    """What a buffer holds. A load extends it to `scalar` by its own sign; a store truncates."""

    scalar: Scalar
    dtype: np.dtype[Any]

    def __init__(self, name: str, type: IntegerType | AnyFloat, dtype: str, scalar: Scalar) -> None:
        self.name, self.unit = name, self
        self.dtype = self.stored_dtype = np.dtype(dtype)
        self.type: Attribute = type
        self.bits = self.stored_bits = type.bitwidth
        self.scalar = self.promoted = scalar
        self.key, self.words = scalar.name, (scalar.type,)
        kind = self.dtype.kind
        self.is_integer, self.is_signed, self.is_float = kind in "iu", kind == "i", kind == "f"
        self.lowest = -(1 << self.bits - 1) if self.is_signed else 0
        self.highest = self.lowest + (1 << self.bits) - 1

    def narrow(self, word: T, apply: Callable[[str, T, int], T], *, saturate: bool = False) -> T:
        """A value of `scalar`, wrapped or else saturated to the range of this integer type.

        `apply` builds an operator of the table on a value and a number.
        """
        if not (spare := self.scalar.bits - self.bits):
            return word
        if saturate:
            word = apply("min", word, self.highest)
            return apply("max", word, self.lowest) if self.is_signed else word
        if self.is_signed:
            return apply("shr", apply("shl", word, spare), spare)
        return apply("and", word, self.highest)


class Scalar(Element):
    """The type of a value. There is one instance of each, so compare with `is`."""

    def __init__(self, name: str, type: IntegerType | AnyFloat, dtype: str) -> None:
        super().__init__(name, type, dtype, self)

    @staticmethod
    def of(value: SSAValue | Attribute) -> Scalar:
        """The scalar of a value or of an xDSL type. Raises `KeyError` for any other type."""
        type = value.type if value.__class__ is OpResult or isinstance(value, SSAValue) else value
        return _BY_IDENTITY.get(id(type)) or BY_TYPE[type]

    @property
    def unsigned(self) -> Scalar:
        """The unsigned integer of the same width; u32 for bool."""
        return U64 if self.bits == 64 else U32

    def encode(self, number: Number) -> int:
        """The bit pattern of a number. Integers wrap and floats round to nearest."""
        if not self.is_float:
            return int(number) & (1 << self.bits) - 1
        with np.errstate(over="ignore"):
            return self.bits_of(np.array([number], self.dtype))

    def decode(self, bits: int) -> Number:
        """The number that a bit pattern stands for."""
        if self.is_integer:
            return bits - (1 << self.bits) if bits > self.highest else bits
        return float(self.array(bits)[0]) if self.is_float else bool(bits)

    def canonical(self, bits: int, *, flush: bool = False) -> int:
        """The pattern that stands for this value: one NaN, and with `flush` no subnormal f32."""
        if not self.is_float:
            return bits
        if math.isnan(number := self.decode(bits)):
            return self.encode(math.nan)
        return bits & 1 << 31 if flush and self is F32 and abs(number) < 2.0**-126 else bits

    def array(self, bits: int) -> Array:
        """An array of one element that holds exactly this bit pattern."""
        return np.array([bits], f"u{self.dtype.itemsize}").view(self.dtype)

    def bits_of(self, array: Array) -> int:
        """The bit pattern of an array's first element."""
        return int(array.view(f"u{self.dtype.itemsize}")[0])


BOOL = Scalar("bool", i1, "bool")
U32 = Scalar("u32", _unsigned(32), "uint32")
I32 = Scalar("i32", _signed(32), "int32")
U64 = Scalar("u64", _unsigned(64), "uint64")
I64 = Scalar("i64", _signed(64), "int64")
F32 = Scalar("f32", f32, "float32")
F64 = Scalar("f64", f64, "float64")
U8 = Element("u8", _unsigned(8), "uint8", U32)
I8 = Element("i8", _signed(8), "int8", I32)
U16 = Element("u16", _unsigned(16), "uint16", U32)
I16 = Element("i16", _signed(16), "int16", I32)
BOOL.unit, BOOL.stored_bits, BOOL.stored_dtype = U32, U32.bits, U32.dtype

INTEGERS = (U32, I32, U64, I64)
FLOATS = (F32, F64)
NUMBERS = (*INTEGERS, *FLOATS)
SCALARS = (BOOL, *NUMBERS)

ELEMENTS = {element.name: element for element in (U8, I8, U16, I16, *NUMBERS)}
TYPES: dict[str, DataType] = {
    type.name: type
    for type in (
        *SCALARS,
        *(U8, I8, U16, I16),
        DataType("f16", 16, "float16", promoted=F32),
        DataType("bf16", 16, promoted=F32),
        *(DataType(name, 8) for name in ("f8e4m3", "f8e5m2", "bytes")),
        *(DataType(name, 4) for name in ("i4", "fp4", "nf4")),
        DataType("vec2u32", 64),
        DataType("vec4u32", 128),
    )
}
"""Every type that has a size and takes no parameters."""
NARROW_TYPES = {x.name: x.promoted for x in TYPES.values() if x.promoted and x.promoted is not x}
"""The types of 8 and 16 bits that Python kernels load and store, and what each computes in."""

BY_NAME = {scalar.name: scalar for scalar in SCALARS}
BY_TYPE = {scalar.type: scalar for scalar in SCALARS}
BY_DTYPE = {scalar.dtype: scalar for scalar in SCALARS}
# Hashing an xDSL type costs more than most of what a pass does with the answer.
_BY_IDENTITY = {id(scalar.type): scalar for scalar in SCALARS}

SUBGROUP_SIZE = 32
