"""How each data type of `vyre.program` is held in memory and in SSA values."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import SSAValue

from vyre.dialects.kernel.types import ELEMENTS, Element
from vyre.dialects.program import WireType
from vyre.dialects.program.types import ELEMENT_BITS
from vyre.dialects.scalars import BOOL, SCALARS, Scalar
from vyre.passes.lower.error_codes import UNSUPPORTED, Fault

U8, U16, WORD = ELEMENTS["u8"], ELEMENTS["u16"], ELEMENTS["u32"]


@dataclass(frozen=True, eq=False)
class DataType:
    """A type of the program. Two values have the same type if their keys are equal."""

    name: str
    key: Hashable
    """A sub-word integer has the key of the word that holds it."""
    scalars: tuple[Scalar, ...] = ()
    """The SSA values that make up one value; none for a type that only describes."""
    scalar: Scalar | None = None
    """What operators see, if they take this type."""
    bits: int = 0
    """The size of an element in memory; 0 if it has none."""
    unit: Element = U8
    """What the kernel's buffer holds."""
    dtype: str = "uint8"
    """What the caller's array holds."""

    def __str__(self) -> str:
        return self.name

    @property
    def is_integer(self) -> bool:
        return self.scalar is not None and self.scalar.is_integer


class Typed(NamedTuple):
    """A value of the program."""

    type: DataType
    words: tuple[SSAValue, ...]

    def number(self, user: str) -> SSAValue:
        """The one SSA value of a type that computes."""
        if self.type.scalar is None:
            if self.type.name in NARROW_FLOATS:
                raise Fault("E-TYPE", f"{user} cannot take {self.type}", "cast it to f32 first.")
            raise Fault(UNSUPPORTED, f"{user} cannot take {self.type}, which is only for copying")
        return self.words[0]


def _number(element: Element) -> DataType:
    scalar = element.scalar
    return DataType(
        element.name, scalar.name, (scalar,), scalar, element.bits, element, element.dtype.name
    )


def _pattern(name: str, bits: int, dtype: str | None = None) -> DataType:
    """A type whose bits are only moved, in the widest units that fill it."""
    unit = next((unit for unit in (WORD, U16) if bits % unit.bits == 0), U8)
    scalars = (unit.scalar,) * -(-bits // unit.bits)
    return DataType(name, name, scalars, None, bits, unit, dtype or unit.dtype.name)


NARROW_FLOATS = ("f16", "bf16", "f8e4m3", "f8e5m2")

TYPES = {
    **{name: _pattern(name, bits) for name, bits in ELEMENT_BITS.items()},
    # These say more than their bits do.
    **{name: _number(element) for name, element in ELEMENTS.items()},
    "bool": DataType("bool", "bool", (BOOL,), BOOL, 32, WORD, "uint32"),
    "f16": _pattern("f16", 16, "float16"),
}
BYTES = TYPES["bytes"]
_OF_SCALAR = {scalar: TYPES[scalar.name] for scalar in SCALARS}


def typed(value: SSAValue) -> Typed:
    """An SSA value, as a value of the program."""
    return Typed(_OF_SCALAR[Scalar.of(value)], (value,))


def data_type(form: WireType) -> DataType:
    """The type that a declaration or a cast names."""
    if not form.parameters and form.name in TYPES:
        return TYPES[form.name]
    name = str(form)
    match form:
        case WireType("handle"):
            return _pattern(name, 32)
        case WireType("quantized", (WireType() as storage, *_)):
            return replace(data_type(storage), name=name, key=name, scalar=None)
        case WireType("vec", (WireType() as lane, int(lanes))) if (
            0 < lanes < 256 and lane.name in TYPES
        ):
            element = TYPES[lane.name]
            return _pattern(name, max(element.bits, 8) * lanes, element.dtype)
        case WireType("array", (int(size),)):
            return DataType(name, name, bits=8 * max(size, 0))
        case WireType("device_mesh"):
            return DataType(name, name, bits=32)
    return DataType(name, name)
