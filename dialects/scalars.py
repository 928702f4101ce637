"""The seven types that compute, and numbers held as their bit patterns."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import IntegerType, Signedness, f32, f64, i1
from xdsl.ir import Attribute, SSAValue

Array: TypeAlias = NDArray[Any]
Number: TypeAlias = bool | int | float


def unsigned_type(bits: int) -> IntegerType:
    return IntegerType(bits, Signedness.UNSIGNED)


def signed_type(bits: int) -> IntegerType:
    return IntegerType(bits, Signedness.SIGNED)


@dataclass(frozen=True, eq=False, repr=False)
class Scalar:
    """The type of a value. There is one instance of each, so compare with `is`."""

    name: str
    type: Attribute
    dtype: np.dtype[Any]
    bits: int

    def __repr__(self) -> str:
        return self.name

    @staticmethod
    def of(value: SSAValue | Attribute) -> Scalar:
        """The scalar of a value or of an xDSL type. Raises `KeyError` for any other type."""
        type = value.type if isinstance(value, SSAValue) else value
        return _BY_IDENTITY.get(id(type)) or BY_TYPE[type]

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def is_signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def unsigned(self) -> Scalar:
        """The unsigned integer of the same width; u32 for bool."""
        return U64 if self.bits == 64 else U32

    @property
    def lowest(self) -> int:
        """The least value of an integer type or bool."""
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def highest(self) -> int:
        """The greatest value of an integer type or bool."""
        return self.lowest + (1 << self.bits) - 1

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


BOOL = Scalar("bool", i1, np.dtype(np.bool_), 1)
U32 = Scalar("u32", unsigned_type(32), np.dtype(np.uint32), 32)
I32 = Scalar("i32", signed_type(32), np.dtype(np.int32), 32)
U64 = Scalar("u64", unsigned_type(64), np.dtype(np.uint64), 64)
I64 = Scalar("i64", signed_type(64), np.dtype(np.int64), 64)
F32 = Scalar("f32", f32, np.dtype(np.float32), 32)
F64 = Scalar("f64", f64, np.dtype(np.float64), 64)

INTEGERS = (U32, I32, U64, I64)
FLOATS = (F32, F64)
NUMBERS = (*INTEGERS, *FLOATS)
SCALARS = (BOOL, *NUMBERS)

BY_NAME = {scalar.name: scalar for scalar in SCALARS}
BY_TYPE = {scalar.type: scalar for scalar in SCALARS}
BY_DTYPE = {scalar.dtype: scalar for scalar in SCALARS}
# Hashing an xDSL type costs more than most of what a pass does with the answer.
_BY_IDENTITY = {id(scalar.type): scalar for scalar in SCALARS}

SUBGROUP_SIZE = 32
