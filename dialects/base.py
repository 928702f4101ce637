"""The base classes of vyre's ops, their source locations, and verifier errors that give them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NoReturn, Self, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, Block, IRNode, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from vyre.common.errors import CompileError, SourceLocation, VyreError
from vyre.dialects.syntax import parse_attributes

UNKNOWN_LOCATION = UnknownLoc()
_FROM_A_VERIFIER = "Operation does not verify"


def locations_in(location: Attribute) -> Sequence[Attribute]:
    """The locations that a name, call-site or fused location is made of, the most telling first."""
    if type(location) is NameLoc:
        return [location.location]
    if type(location) is CallSiteLoc:
        return [location.callee, location.caller]
    if type(location) is FusedLoc:
        return cast("ArrayAttr[Attribute]", location.locations).data
    return ()


def _file_location(location: Attribute) -> FileLineColLoc | None:
    if type(location) is FileLineColLoc:
        return location
    return next(filter(None, map(_file_location, locations_in(location))), None)


def place_of(op: Operation | None) -> SourceLocation | None:
    """Where an op came from, or failing that the nearest op around it."""
    while op is not None:
        if (location := _file_location(op.location)) is not None:
            file, line, column = location.filename.data, location.line.data, location.column.data
            return (
                SourceLocation(file, line, column)
                if line
                else SourceLocation(file, offset=column or None)
            )
        op = op.parent_op()
    return None


def location_of(place: SourceLocation) -> LocationAttr:
    """The inverse of `place_of`. A byte offset is held as the column of line 0."""
    column = place.offset or place.column
    return FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(column))


def suggest_name(value: SSAValue, name: str) -> None:
    """Have a value printed under this name, if it is a valid one.

    xDSL strips one number off a name, and numbers repeated names, so it would print both `x_1_2`
    and a second `x` as `x_1`. This strips every number.
    """
    if SSAValue.is_valid_name(name):
        parts = name.split("_")
        while len(parts) > 1 and parts[-1].isdigit():
            parts.pop()
        value.name_hint = "_".join(parts) or None


def ops_in(block: Block) -> Iterator[Operation]:
    """`block.ops`, in half the time. The caller may erase or move the current op."""
    op = block.first_op
    while op is not None:
        following = op.next_op
        yield op
        op = following


def blocks_of(op: Operation) -> list[Block]:
    """The blocks of an op's regions. A region of another dialect may have any number."""
    try:
        return [region.block for region in op.regions]  # several times faster than `blocks`
    except ValueError:
        return [block for region in op.regions for block in region.blocks]


class InvalidIRError(CompileError, VerifyException):
    """An op breaks a rule of its dialect."""

    def __init__(self, op: Operation, cause: str) -> None:
        super().__init__(
            f"`{op.name}` is invalid: {cause}",
            code="E-INVALID-IR",
            fix="write the op as the op reference describes it.",
            place=place_of(op),
        )


@cache
def _has_defaults(kind: type[IRDLOperation]) -> bool:
    definition = kind.get_irdl_definition()
    parts = *definition.properties.values(), *definition.attributes.values()
    return any(part.default_value is not None for part in parts)


class VyreOp(IRDLOperation, ABC):
    """An op whose verifier reports its source position, not a reprint of the whole module."""

    # Identity, as in xDSL, but with no Python call each time that an op is a key.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def _build(
        self,
        operands: Sequence[SSAValue | None] = (),
        results: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute | None] = {},
        regions: Sequence[Region] = (),
    ) -> None:
        """Initialise, skipping absent parts. IRDL's own builder takes three times as long."""
        Operation.__init__(
            self,
            operands=[operand for operand in operands if operand is not None],
            result_types=results,
            properties={key: value for key, value in properties.items() if value is not None},
            regions=regions,
            location=UNKNOWN_LOCATION,
        )

    def __post_init__(self) -> None:
        """IRDL searches each new op's definition for default values. Few classes have any."""
        if _has_defaults(type(self)):
            super().__post_init__()  # type: ignore[no-untyped-call]

    def is_ancestor(self, op: IRNode) -> bool:
        """Each insertion asks this, and without regions the answer needs no climb to the top."""
        return super().is_ancestor(op) if self.regions else op is self

    def at(self, location: LocationAttr) -> Self:
        """Set the location and return the op."""
        self.location = location
        return self

    def is_structurally_equivalent(
        self, other: IRNode, context: dict[IRNode | SSAValue, IRNode | SSAValue] | None = None
    ) -> bool:
        """xDSL ignores result types, which alone tell a `ui32` constant from an `si32` one."""
        same_types = isinstance(other, Operation) and self.result_types == other.result_types
        return same_types and super().is_structurally_equivalent(other, context)

    def emit_error(self, message: str, underlying_error: Exception) -> NoReturn:
        """xDSL calls this for what a verifier raises, and for whatever a pattern does."""
        if message.startswith(_FROM_A_VERIFIER) and not isinstance(underlying_error, VyreError):
            raise InvalidIRError(self, str(underlying_error)) from None
        raise underlying_error


class CompoundOp(VyreOp, ABC):
    """An op whose syntax ends in a region. What a pass attaches follows: `} attributes {…}`."""

    @property
    def body(self) -> Block:
        """The last block: the only one of most ops."""
        return self.regions[-1].block

    @classmethod
    @abstractmethod
    def _parse(cls, parser: Parser) -> Self: ...

    @abstractmethod
    def _print(self, printer: Printer) -> None: ...

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls._parse(parser)
        op.attributes.update(parse_attributes(parser))
        return op

    def print(self, printer: Printer) -> None:
        self._print(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)
