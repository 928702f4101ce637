"""The buffer type of `vyre.kernel`."""

from __future__ import annotations

from dataclasses import dataclass
from enum import auto
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Attribute, Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

from vyre.dialects.scalars import I32, NUMBERS, U32, Scalar, signed_type, unsigned_type


@dataclass(frozen=True, eq=False, repr=False)
class Element:
    """What a buffer holds. A load extends it to `scalar` by its own sign; a store truncates."""

    name: str
    type: Attribute
    dtype: np.dtype[Any]
    scalar: Scalar

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    def __repr__(self) -> str:
        return self.name


ELEMENTS = {
    element.name: element
    for element in (
        Element("u8", unsigned_type(8), np.dtype(np.uint8), U32),
        Element("i8", signed_type(8), np.dtype(np.int8), I32),
        Element("u16", unsigned_type(16), np.dtype(np.uint16), U32),
        Element("i16", signed_type(16), np.dtype(np.int16), I32),
        *(Element(scalar.name, scalar.type, scalar.dtype, scalar) for scalar in NUMBERS),
    )
}
_BY_TYPE = {element.type: element for element in ELEMENTS.values()}


class Space(StrEnum):
    """Where a buffer lives, and whether the kernel may write to it."""

    READ = auto()
    READ_WRITE = auto()
    WORKGROUP = auto()


class Layout(NamedTuple):
    """`count` is the exact length in workgroup memory, and a length it has at least elsewhere."""

    element: Element
    space: Space
    count: int = 0  # type: ignore[assignment]

    @property
    def nbytes(self) -> int:
        return self.count * self.element.bits // 8


@irdl_attr_definition
class BufferType(Data[Layout], TypeAttribute):
    """`!vyre.kernel.buffer<ui32, read, 64>`. Two buffers never overlap if either is writable."""

    name = "vyre.kernel.buffer"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Layout:
        with parser.in_angle_brackets():
            start = parser.pos
            if (element := _BY_TYPE.get(parser.parse_type())) is None:
                parser.raise_error(f"expected one of {', '.join(map(str, _BY_TYPE))}", start)
            parser.parse_punctuation(",")
            space = parser.parse_str_enum(Space)
            has_count = parser.parse_optional_punctuation(",")
            count = parser.parse_integer(False, False) if has_count else 0
            if count >> 32:
                parser.raise_error("a buffer holds fewer than 2^32 elements", start)
            return Layout(element, space, count)

    def print_parameter(self, printer: Printer) -> None:
        element, space, count = self.data
        printer.print_string(f"<{element.type}, {space}{f', {count}' if count else ''}>")


def layout_of(buffer: SSAValue) -> Layout:
    """The element, space and count of a buffer value."""
    assert isinstance(buffer.type, BufferType)
    return buffer.type.data
