"""What the ops of both dialects share: places, verifier errors, keywords and number syntax."""

from __future__ import annotations

import math
from abc import ABC
from collections.abc import Mapping, Sequence
from enum import auto
from functools import lru_cache
from typing import NoReturn, Self, TypeAlias

from xdsl.dialects.builtin import (
    FileLineColLoc,
    IntAttr,
    IntegerAttr,
    LocationAttr,
    StringAttr,
    UnknownLoc,
    i64,
)
from xdsl.ir import (
    Attribute,
    EnumAttribute,
    Operation,
    Region,
    SpacedOpaqueSyntaxAttribute,
    SSAValue,
)
from xdsl.irdl import IRDLOperation, irdl_attr_definition
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from vyre.dialects.errors import CompileError, Place
from vyre.dialects.scalars import BOOL, BY_TYPE, Scalar

Size: TypeAlias = tuple[int, int, int]
"""An extent on the x, y and z axes."""

UNKNOWN_LOCATION = UnknownLoc()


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


@lru_cache(maxsize=1024)
def integer(value: int) -> IntegerAttr:
    """The attribute of a count, an axis or a binding."""
    return IntegerAttr(value, i64)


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
        if isinstance(underlying_error, InvalidIRError):
            raise underlying_error
        raise InvalidIRError(self, str(underlying_error)) from None


def parse_constant(parser: Parser) -> tuple[int, Scalar]:
    """`true`, `-7 : si32`, `1.5 : f32`, or a float's pattern, `0x7F800000 : f32`."""
    if (truth := parser.parse_optional_boolean()) is not None:
        return int(truth), BOOL
    start = parser.pos
    number = parser.parse_number()
    is_pattern = parser.lexer.input.content[start : start + 2].lower() == "0x"
    parser.parse_punctuation(":")
    scalar = parse_scalar(parser)
    if scalar.is_float and not is_pattern and abs(number) < 1 << 1024:
        return scalar.encode(number), scalar
    highest = (1 << scalar.bits) - 1 if is_pattern else scalar.highest
    if isinstance(number, float) or not scalar.lowest <= number <= highest:
        parser.raise_error(f"this is not a value of {scalar.type}", start)
    return number & (1 << scalar.bits) - 1, scalar


def print_constant(printer: Printer, bits: int, scalar: Scalar) -> None:
    number = scalar.decode(bits)
    if scalar is BOOL:
        printer.print_string(" true" if number else " false")
        return
    if not scalar.is_float:
        text = str(number)
    elif not math.isfinite(number):
        text = f"0x{bits:X}"
    else:
        digits, e, exponent = str(scalar.array(bits)[0]).partition("e")
        text = f"{digits if '.' in digits else digits + '.0'}{e}{exponent}"
    printer.print_string(f" {text} : {scalar.type}")


def parse_scalar(parser: Parser) -> Scalar:
    start = parser.pos
    if (scalar := BY_TYPE.get(parser.parse_type())) is None:
        parser.raise_error(f"expected one of {', '.join(map(str, BY_TYPE))}", start)
    return scalar


def verify_constant(bits: int, type: Attribute) -> None:
    if type not in BY_TYPE or not 0 <= bits < 1 << Scalar.of(type).bits:
        raise VerifyException(f"{bits} is not a bit pattern of {type}")


class Scope(StrEnum):
    """A set of lanes, from the narrowest to the widest."""

    SUBGROUP = auto()
    WORKGROUP = auto()
    GRID = auto()


@irdl_attr_definition
class ScopeAttr(EnumAttribute[Scope], SpacedOpaqueSyntaxAttribute):
    name = "vyre.scope"


class Order(StrEnum):
    """How a load or a store relates to those of other lanes. The last three are atomic."""

    PLAIN = auto()
    STALE_OK = auto()
    RELAXED = auto()
    ACQUIRE = auto()
    RELEASE = auto()


@irdl_attr_definition
class OrderAttr(EnumAttribute[Order], SpacedOpaqueSyntaxAttribute):
    name = "vyre.order"


ORDER_ATTRS = {order: OrderAttr(order) for order in Order}


class Reduction(StrEnum):
    """A way to combine the values of lanes or ranks. Each is the name of an operator."""

    ADD = auto()
    MUL = auto()
    MIN = auto()
    MAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()

    def identity(self, scalar: Scalar) -> int:
        """The bit pattern of the value that changes no other."""
        if scalar.is_float:
            return scalar.encode({"add": -0.0, "mul": 1.0}.get(self, math.nan))
        ones = {"mul": 1, "min": scalar.highest, "max": scalar.lowest, "and": -1}
        return scalar.encode(ones.get(self, 0))


@irdl_attr_definition
class ReductionAttr(EnumAttribute[Reduction], SpacedOpaqueSyntaxAttribute):
    name = "vyre.reduction"


class Collective(StrEnum):
    """An exchange of whole buffers among ranks."""

    ALL_REDUCE = auto()
    ALL_GATHER = auto()
    REDUCE_SCATTER = auto()
    BROADCAST = auto()


@irdl_attr_definition
class CollectiveAttr(EnumAttribute[Collective], SpacedOpaqueSyntaxAttribute):
    name = "vyre.collective"


ATTRIBUTES: list[type[Attribute]] = [ScopeAttr, OrderAttr, ReductionAttr, CollectiveAttr]
