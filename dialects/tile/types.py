"""The type of a tile."""

from __future__ import annotations

import re
from typing import NamedTuple

from xdsl.ir import Data, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from vyre.dialects.scalars import BOOL, TYPES, DataType, Scalar
from vyre.dialects.tile.layouts import ORIGIN, Distributed, Layout, Point, Swizzled, along

ELEMENTS = {name: type for name, type in TYPES.items() if type.promoted}
MOST_ELEMENTS = 1 << 17
"""The largest tile on any target: 128 registers in each of 1,024 threads."""


class Tile(NamedTuple):
    """What a tile's type says. It has no layout until a pass assigns one."""

    shape: Point
    element: DataType
    layout: Layout | None = None

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def itemsize(self) -> int:
        return self.element.stored_bits // 8

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def scalar(self) -> Scalar:
        """The type of one element as a value: what a load gives, so an f16 is its bits."""
        return BOOL if self.element is BOOL else self.element.unit.scalar

    @property
    def T(self) -> Tile:
        return Tile((self.shape[1], self.shape[0]), self.element, self.layout and self.layout.T)

    @property
    def distributed(self) -> Distributed:
        assert isinstance(self.layout, Distributed)
        return self.layout

    @property
    def swizzled(self) -> Swizzled:
        assert isinstance(self.layout, Swizzled)
        return self.layout

    def offset(self, point: Point) -> int:
        """The byte of an element, in a tile that is in workgroup memory."""
        return self.swizzled.offset(point, self.shape, self.itemsize)

    def typed(self, layout: Layout | None = None) -> TileType:
        """Its type, with another layout if one is given."""
        return TileType(self if layout is None else self._replace(layout=layout))


@irdl_attr_definition
class TileType(Data[Tile], TypeAttribute):
    """`!vyre.tile.tile<128 x 64 x f16>`: a matrix that a workgroup holds together.

    A layout may follow the element: `threads<c8, c16, c32, r1, r2>` or `swizzled<c>`.
    """

    name = "vyre.tile.tile"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Tile:
        def extent() -> int:
            start, number = parser.pos, parser.parse_integer(False, False)
            if number.bit_count() != 1:
                parser.raise_error("an extent of a tile is a power of two", start)
            parser.parse_keyword("x")
            return number

        with parser.in_angle_brackets():
            start, shape = parser.pos, (extent(), extent())
            if shape[0] * shape[1] > MOST_ELEMENTS:
                parser.raise_error(f"a tile has at most {MOST_ELEMENTS:,} elements", start)
            element = ELEMENTS[parser.parse_keyword_in(list(ELEMENTS))]
            has_layout = parser.parse_optional_punctuation(",")
            return Tile(shape, element, _parse_layout(parser, shape) if has_layout else None)

    def print_parameter(self, printer: Printer) -> None:
        (rows, columns), element, layout = self.data
        printer.print_string(f"<{rows} x {columns} x {element}{f', {layout}' if layout else ''}>")


def _parse_layout(parser: AttrParser, shape: Point) -> Layout:
    if parser.parse_keyword_in(("threads", "swizzled")) == "swizzled":
        with parser.in_angle_brackets():
            return Swizzled("rc".index(parser.parse_keyword_in(("r", "c"))))
    seen: set[Point] = set()

    def step() -> Point:
        start = parser.pos
        if parser.parse_optional_integer(False, False) == 0:
            return ORIGIN
        word = re.fullmatch(r"([rc])(\d{1,9})", parser.parse_identifier())
        axis, size = ("rc".index(word[1]), int(word[2])) if word else (0, 0)
        if size.bit_count() != 1 or size >= shape[axis] or along(axis, size) in seen:
            parser.raise_error("expected 0, or a new bit of a row or a column, such as r8", start)
        seen.add(along(axis, size))
        return along(axis, size)

    return Distributed(tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, step)))


def is_tile(value: SSAValue) -> bool:
    return type(value.type) is TileType


def tile_of(value: SSAValue) -> Tile:
    """The shape, element and layout of a tile value."""
    held = value.type
    assert type(held) is TileType
    return held.data
