"""How a shader receives its arguments.

Binding 0 of group 0 is one uniform buffer with every number, in the interface's order, each at
the next multiple of its size. The buffers follow from binding 1, in the same order.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vyre.dialects.interface import BUFFERS, Interface, Role
from vyre.dialects.scalars import BOOL, BY_DTYPE, F32, F64, I32, I64, U32, U64, Scalar

_FORMATS = {U32: "I", I32: "i", U64: "Q", I64: "q", F32: "f", F64: "d"}
_READ_ONLY = (Role.INPUT, Role.TABLE)


class Parameter(NamedTuple):
    """A number: its place among the arguments, the type it travels as, and its byte offset."""

    argument: int
    scalar: Scalar
    offset: int


class Binding(NamedTuple):
    """A buffer: its place among the arguments, and its binding."""

    argument: int
    number: int
    writable: bool


@dataclass(frozen=True)
class Abi:
    parameters: tuple[Parameter, ...]
    bindings: tuple[Binding, ...]
    packing: struct.Struct
    """Turns the parameters' values into the uniform buffer's bytes."""


def abi_of(interface: Interface) -> Abi:
    parameters: list[Parameter] = []
    bindings: list[Binding] = []
    layout, end = "<", 0
    for place, argument in enumerate(interface.arguments):
        if argument.role in BUFFERS:
            bindings.append(Binding(place, len(bindings) + 1, argument.role not in _READ_ONLY))
            continue
        scalar = BY_DTYPE[np.dtype(argument.dtype)] if argument.role is Role.SCALAR else U32
        scalar = U32 if scalar is BOOL else scalar
        padding = -end % scalar.dtype.itemsize
        parameters.append(Parameter(place, scalar, end + padding))
        layout += "x" * padding + _FORMATS[scalar]
        end += padding + scalar.dtype.itemsize
    return Abi(tuple(parameters), tuple(bindings), struct.Struct(layout))
