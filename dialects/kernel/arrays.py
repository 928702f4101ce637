"""The ops of `vyre.kernel` that give a flat buffer the axes of a strided array.

    %offset, %n, %m, %s, %t = vyre.kernel.strided_metadata %a : [?, ?]
    %i, %j = vyre.kernel.index 2
    %k = vyre.kernel.linearize [%i, %j] in [%n, %m] by [%s, %t] from %offset
    %x = vyre.kernel.load %a[%k] : f32

Accesses stay one-dimensional, and `vyre-lower-arrays` removes these ops before optimisation.
Offsets and strides count elements, modulo 2^32, so a negative stride is its two's complement.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import DenseArrayBase, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.base import VyreOp
from vyre.dialects.interface import DYNAMIC
from vyre.dialects.kernel.traits import Divergent
from vyre.dialects.kernel.types import BufferType
from vyre.dialects.scalars import U32
from vyre.dialects.syntax import parse_operand, print_operands

MOST_INDEX_AXES = 4
OUTSIDE = U32.highest
"""An index that no buffer has."""


class Geometry(NamedTuple):
    """Where an array's elements are: the one at an index is at `offset + index · strides`."""

    offset: SSAValue
    extents: Sequence[SSAValue]
    strides: Sequence[SSAValue]


@irdl_op_definition
class StridedMetadataOp(VyreOp):
    """The offset, extents and strides of the array that the caller passes for a buffer argument.

    `%offset, %n, %four, %s, %t = vyre.kernel.strided_metadata %a : [?, 4]`

    It makes the argument an array of this shape, in which `?` is any extent. The launcher checks
    the shape, and that every element lies in the buffer.
    """

    name = "vyre.kernel.strided_metadata"
    buffer = operand_def(BufferType)
    static_shape = prop_def(DenseArrayBase.constr(i64))
    numbers = var_result_def(U32.type)
    traits = traits_def(Pure())

    def __init__(self, buffer: SSAValue, shape: Sequence[int]) -> None:
        properties = {"static_shape": DenseArrayBase.from_list(i64, shape)}
        self._build([buffer], [U32.type] * (1 + 2 * len(shape)), properties)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.static_shape.get_values())

    @property
    def geometry(self) -> Geometry:
        offset, *rest = self.results
        return Geometry(offset, rest[: len(rest) // 2], rest[len(rest) // 2 :])

    def verify_(self) -> None:
        if len(self.results) != 1 + 2 * len(self.shape):
            raise VerifyException("it gives an offset, and an extent and a stride for each axis")
        if not all(DYNAMIC <= extent <= U32.highest for extent in self.shape):
            raise VerifyException("an extent is `?`, or a number below 2^32")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def extent() -> int:
            if parser.parse_optional_punctuation("?"):
                return DYNAMIC
            return min(parser.parse_integer(False, False), U32.highest + 1)

        buffer, attributes = parse_operand(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        op = cls(buffer, parser.parse_comma_separated_list(parser.Delimiter.SQUARE, extent))
        op.attributes = attributes
        return op

    def print(self, printer: Printer) -> None:
        print_operands(printer, self.operands)
        printer.print_op_attributes(self.attributes)
        extents = ("?" if extent == DYNAMIC else str(extent) for extent in self.shape)
        printer.print_string(f" : [{', '.join(extents)}]")


@irdl_op_definition
class LinearizeOp(VyreOp):
    """The flat index of an array's element, or 2^32 − 1 if an index is outside its axis.

    `%k = vyre.kernel.linearize [%i, %j] in [%n, %m] by [%s, %t] from %offset`
    """

    name = "vyre.kernel.linearize"
    indices = var_operand_def(U32.type)
    extents = var_operand_def(U32.type)
    strides = var_operand_def(U32.type)
    offset = operand_def(U32.type)
    result = result_def(U32.type)
    irdl_options = (SameVariadicOperandSize(),)
    traits = traits_def(Pure())
    assembly_format = (
        "` ` `[` $indices `]` `in` ` ` `[` $extents `]` `by` ` ` `[` $strides `]` `from` $offset"
        " attr-dict"
    )

    def __init__(self, indices: Sequence[SSAValue], geometry: Geometry) -> None:
        offset, extents, strides = geometry
        self._build([*indices, *extents, *strides, offset], [U32.type])

    @property
    def geometry(self) -> Geometry:
        return Geometry(self.offset, list(self.extents), list(self.strides))

    @property
    def metadata(self) -> StridedMetadataOp | None:
        """The op that describes an argument, if this is an index into the whole of that array."""
        source = self.offset.owner
        if type(source) is StridedMetadataOp and source.geometry == self.geometry:
            return source
        return None


@irdl_op_definition
class IndexOp(VyreOp):
    """The thread's index in the launch's shape, in C order: `%i, %j = vyre.kernel.index 2`.

    The last axis is the grid's x and the one before it y. The others share z.
    """

    name = "vyre.kernel.index"
    indices = var_result_def(U32.type)
    traits = traits_def(Pure(), Divergent("each thread has its own index"))

    def __init__(self, rank: int) -> None:
        self._build((), [U32.type] * rank)

    def verify_(self) -> None:
        if not 1 <= len(self.results) <= MOST_INDEX_AXES:
            raise VerifyException(f"a launch has one to {MOST_INDEX_AXES} axes")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(min(parser.parse_integer(False, False), MOST_INDEX_AXES + 1))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {len(self.results)}")
        printer.print_op_attributes(self.attributes)
