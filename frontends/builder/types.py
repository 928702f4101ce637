"""The data types that kernels name. Each is an annotation, and a cast when it is called.

A type checker sees them as `int` and `float`, which is how they behave in a kernel.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from vyre.dialects.scalars import BOOL, TYPES, DataType, Element, Scalar
from vyre.frontends.builder.emitter import note_wide_data, refusal
from vyre.frontends.builder.values import Typing, Value, apply, as_value, literal, truth


@dataclass(frozen=True, eq=False)
class Cast:
    """A data type such as `vyre.f32`: a row of the table of types, which casts when called."""

    type: DataType
    scalar: Scalar
    """What its values compute in."""

    def __repr__(self) -> str:
        return f"vyre.{self.type}"

    @property
    def is_narrow(self) -> bool:
        return self.type is not self.scalar

    @property
    def dtype(self) -> np.dtype[Any]:
        """What a NumPy array holds for it. That of a bf16 is its bits."""
        return np.dtype(np.bool_) if self.scalar is BOOL else self.type.stored_dtype

    @property
    def computed(self) -> Cast:
        """The type that its values compute in."""
        return DATA_TYPES[self.scalar.name]

    def __call__(self, number: Any, /) -> Value:
        """The number in this type. Integers wrap, floats round, and a float loses its fraction."""
        type, scalar = self.type, self.scalar
        if scalar is BOOL:
            return truth(number)
        value = as_value(number)
        if type.bits == 64:
            note_wide_data()
        word = value.to(scalar)
        if not isinstance(type, Element):
            return apply(f"from_{type}", apply(f"to_{type}", word))
        if not self.is_narrow or type.lowest <= word.low <= word.high <= type.highest:
            return word
        word = type.narrow(
            word,
            lambda name, x, n: apply(name, x, literal(n, scalar)),
            saturate=value.scalar.is_float,
        )
        return word.with_facts(Typing.TYPED, (type.lowest, type.highest))


DATA_TYPES = {name: Cast(type, type.promoted) for name, type in TYPES.items() if type.promoted}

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

_NAMES: dict[type, str] = {bool: "bool", np.bool_: "bool", int: "i32", float: "f32"} | {
    dtype.type: f"{dtype.kind}{8 * dtype.itemsize}"
    for dtype in map(np.dtype, np.typecodes["AllInteger"] + np.typecodes["Float"])
}


def find_data_type(thing: object) -> Cast | None:
    """The data type that one of ours, one of NumPy's, `bool`, `int` or `float` stands for."""
    if isinstance(thing, np.dtype):
        thing = thing.type
    if not isinstance(thing, type):
        return thing if isinstance(thing, Cast) else None
    return DATA_TYPES.get(_NAMES.get(thing, ""))


def data_type_of(thing: object) -> Cast:
    if (found := find_data_type(thing)) is None:
        names = ", ".join(f"`vyre.{name}`" for name in DATA_TYPES if name != "bool")
        raise refusal(f"{thing!r} is not a data type", f"use `bool` or one of {names}.")
    return found
