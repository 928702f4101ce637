"""The buffer type of `vyre.kernel`."""

from __future__ import annotations

from enum import auto
from typing import NamedTuple

from xdsl.ir import Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

from vyre.dialects.scalars import ELEMENTS, Element

_BY_TYPE = {element.type: element for element in ELEMENTS.values()}


class Space(StrEnum):
    """Where a buffer lives, and whether the kernel may write to it."""

    READ = auto()
    READ_WRITE = auto()
    WORKGROUP = auto()
    PRIVATE = auto()
    """Each thread has its own: CUDA's local memory."""

    @property
    def is_global(self) -> bool:
        """Whether the whole grid sees one buffer."""
        return self is Space.READ or self is Space.READ_WRITE

    @property
    def is_communal(self) -> bool:
        """Whether one thread can see what another writes."""
        return self is Space.READ_WRITE or self is Space.WORKGROUP


class Layout(NamedTuple):
    """`count` is the exact length of a buffer that a kernel declares, and an argument's least."""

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
    held = buffer.type
    assert type(held) is BufferType
    return held.data
