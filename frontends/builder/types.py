"""The data types that kernels name. Each is an annotation, and a cast when it is called.

A type checker sees them as `int` and `float`, which is how they behave in a kernel.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from vyre.dialects.operators.intervals import Interval
from vyre.dialects.program.types import ELEMENT_BITS, NARROW_TYPES
from vyre.dialects.scalars import BOOL, F32, NUMBERS, Scalar
from vyre.frontends.builder.arithmetic import extremum
from vyre.frontends.builder.emitter import note_wide_data, refusal
from vyre.frontends.builder.values import Value, apply, as_value, truth


@dataclass(frozen=True, eq=False)
class DataType:
    """A type in memory, and the type that its values compute in."""

    name: str
    scalar: Scalar
    bits: int

    def __repr__(self) -> str:
        return f"vyre.{self.name}"

    @property
    def is_narrow(self) -> bool:
        return self.bits < self.scalar.bits

    def __call__(self, number: Any, /) -> Value:
        """The number in this type. Integers wrap, floats round, and a float loses its fraction."""
        if self.scalar is BOOL:
            return truth(number)
        value = as_value(number)
        if self.bits == 64:
            note_wide_data()
        if not self.is_narrow:
            return value.to(self.scalar)
        if self.scalar is F32:
            return apply(f"from_{self.name}", apply(f"to_{self.name}", value.to(F32)))
        low, high = self.bounds
        if value.scalar.is_float:
            return extremum("max", extremum("min", value.to(self.scalar), high), low)
        low_bits: Value = value.to(self.scalar) & high - low
        return (low_bits ^ -low) + low if low else low_bits

    @property
    def bounds(self) -> Interval:
        """The least and the greatest value of an integer type."""
        low = -(1 << self.bits - 1) if self.scalar.is_signed else 0
        return low, low + (1 << self.bits) - 1


DATA_TYPES = {
    data_type.name: data_type
    for data_type in (
        *(DataType(scalar.name, scalar, scalar.bits) for scalar in (BOOL, *NUMBERS)),
        *(DataType(name, scalar, ELEMENT_BITS[name]) for name, scalar in NARROW_TYPES.items()),
    )
}

if TYPE_CHECKING:
    u8: TypeAlias = int
    i8: TypeAlias = int
    u16: TypeAlias = int
    i16: TypeAlias = int
    u32: TypeAlias = int
    i32: TypeAlias = int
    u64: TypeAlias = int
    i64: TypeAlias = int
    f16: TypeAlias = float
    bf16: TypeAlias = float
    f32: TypeAlias = float
    f64: TypeAlias = float
else:
    globals().update({name: value for name, value in DATA_TYPES.items() if name != "bool"})

_PYTHON_TYPES = {bool: "bool", np.bool_: "bool", int: "i32", float: "f32"}


def find_data_type(thing: object) -> DataType | None:
    """The data type that one of ours, one of NumPy's, `bool`, `int` or `float` stands for."""
    if isinstance(thing, np.dtype):
        thing = thing.type
    if not isinstance(thing, type):
        return thing if isinstance(thing, DataType) else None
    if issubclass(thing, np.number):
        return DATA_TYPES.get(f"{np.dtype(thing).kind}{8 * np.dtype(thing).itemsize}")
    return DATA_TYPES.get(_PYTHON_TYPES.get(thing, ""))


def data_type_of(thing: object) -> DataType:
    if (found := find_data_type(thing)) is None:
        names = ", ".join(f"`vyre.{name}`" for name in DATA_TYPES if name != "bool")
        raise refusal(f"{thing!r} is not a data type", f"use `bool` or one of {names}.")
    return found
