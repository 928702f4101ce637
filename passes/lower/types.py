"""The values of a program as SSA values, and the types that declarations and casts name."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue

from vyre.dialects.program import WireType
from vyre.dialects.scalars import TYPES, DataType, Scalar
from vyre.passes.lower.error_codes import UNSUPPORTED, Fault

BYTES = TYPES["bytes"]
NARROW_FLOATS = ("f16", "bf16", "f8e4m3", "f8e5m2")


class Typed(NamedTuple):
    """A value of the program."""

    type: DataType
    words: tuple[SSAValue, ...]

    @property
    def is_foreign(self) -> bool:
        return isinstance(self.type.key, Attribute)

    def number(self, user: str) -> SSAValue:
        """The one SSA value of a type that computes."""
        if self.type.scalar is None:
            if self.is_foreign:
                raise Fault("E-TYPE", f"{user} cannot take {self.type}", "convert it to a scalar.")
            if self.type.name in NARROW_FLOATS:
                raise Fault("E-TYPE", f"{user} cannot take {self.type}", "cast it to f32 first.")
            raise Fault(UNSUPPORTED, f"{user} cannot take {self.type}, which is only for copying")
        return self.words[0]


def type_of(type: Attribute) -> DataType:
    """The scalar of an xDSL type, or else a foreign type, whose values are only passed on."""
    try:
        return Scalar.of(type)
    except KeyError:
        return DataType(f"`{type}`").variant(key=type, words=(type,))


def typed(value: SSAValue) -> Typed:
    """An SSA value, as a value of the program."""
    return Typed(type_of(value.type), (value,))


def data_type(form: WireType) -> DataType:
    """The type that a declaration or a cast names."""
    if not form.parameters and form.name in TYPES:
        return TYPES[form.name]
    name = str(form)
    match form:
        case WireType("handle"):
            return DataType(name, 32)
        case WireType("quantized", (WireType() as storage, *_)):
            return data_type(storage).variant(name=name, key=name)
        case WireType("vec", (WireType() as lane, int(lanes))) if (
            0 < lanes < 256 and lane.name in TYPES
        ):
            element = TYPES[lane.name]
            return DataType(name, max(element.stored_bits, 8) * lanes, element.stored_dtype)
        case WireType("array", (int(size),)):
            return DataType(name).variant(stored_bits=8 * max(size, 0))
        case WireType("device_mesh"):
            return DataType(name).variant(stored_bits=32)
    return DataType(name)
