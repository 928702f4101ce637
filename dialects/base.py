"""What the ops of both dialects share: a source position, and verifier errors that give it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NoReturn, Self

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr, UnknownLoc
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.errors import CompileError, Place, VyreError

UNKNOWN_LOCATION = UnknownLoc()
_FROM_A_VERIFIER = "Operation does not verify"


def place_of(op: Operation | None) -> Place | None:
    """Where an op came from, or failing that the nearest op around it."""
    while op is not None:
        if isinstance(location := op.location, FileLineColLoc):
            file, line, column = location.filename.data, location.line.data, location.column.data
            return Place(file, line, column) if line else Place(file, offset=column or None)
        op = op.parent_op()
    return None


def location_of(place: Place) -> LocationAttr:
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


class InvalidIRError(CompileError, VerifyException):
    """An op breaks a rule of its dialect."""

    def __init__(self, op: Operation, cause: str) -> None:
        super().__init__(
            f"`{op.name}` is invalid: {cause}",
            code="E-INVALID-IR",
            fix="write the op as the op reference describes it.",
            place=place_of(op),
        )


class VyreOp(IRDLOperation, ABC):
    """An op whose verifier reports its source position, not a reprint of the whole module."""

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

    def at(self, location: LocationAttr) -> Self:
        """Set the location and return the op."""
        self.location = location
        return self

    def emit_error(self, message: str, underlying_error: Exception) -> NoReturn:
        """xDSL calls this for what a verifier raises, and for whatever a pattern does."""
        if message.startswith(_FROM_A_VERIFIER) and not isinstance(underlying_error, VyreError):
            raise InvalidIRError(self, str(underlying_error)) from None
        raise underlying_error


class CompoundOp(VyreOp, ABC):
    """An op whose syntax ends in a region. What a pass attaches follows: `} attributes {…}`."""

    @classmethod
    @abstractmethod
    def _parse(cls, parser: Parser) -> Self: ...

    @abstractmethod
    def _print(self, printer: Printer) -> None: ...

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls._parse(parser)
        if (attached := parser.parse_optional_attr_dict_with_keyword()) is not None:
            op.attributes.update(attached.data)
        return op

    def print(self, printer: Printer) -> None:
        self._print(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)
