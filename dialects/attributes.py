"""The attributes that vyre's dialects share. In an op's own syntax each prints bare."""

from __future__ import annotations

import math
import re
from enum import auto
from functools import lru_cache
from typing import Any

from xdsl.dialects.builtin import UnitAttr
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.str_enum import StrEnum

from vyre.dialects.scalars import Scalar
from vyre.dialects.syntax import parse_string

_UNIT = UnitAttr()


@lru_cache(maxsize=1 << 12)
def interned(kind: Any, data: Any) -> Any:
    """The attribute `kind(data)`. Making one verifies it, which costs more than finding it."""
    return kind(data)


def flag(present: bool) -> UnitAttr | None:
    """The value of a property that is either there or not."""
    return _UNIT if present else None


@irdl_attr_definition
class TextAttr(Data[str], SpacedOpaqueSyntaxAttribute):
    """A name or a tag. Unlike a `StringAttr`, it reads back when it is not ASCII."""

    name = "vyre.text"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parse_string(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string_literal(self.data)


@irdl_attr_definition
class NaturalAttr(Data[int], SpacedOpaqueSyntaxAttribute):
    """A count, an axis, an offset or a bit pattern."""

    name = "vyre.natural"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> int:
        start = parser.pos
        number = parser.parse_integer(allow_boolean=False, allow_negative=False)
        if number >> 64:
            parser.raise_error("expected a number below 2^64", start)
        return number

    def print_parameter(self, printer: Printer) -> None:
        printer.print_int(self.data)


@irdl_attr_definition
class ContentsAttr(Data[bytes], SpacedOpaqueSyntaxAttribute):
    """The bytes of a table, in the hexadecimal form of MLIR's dense attributes: `"0x0100"`."""

    name = "vyre.contents"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> bytes:
        start, text = parser.pos, parse_string(parser)
        if len(text) % 2 or not re.fullmatch("0x[0-9A-Fa-f]*", text):
            parser.raise_error("expected `0x`, then two hexadecimal digits for each byte", start)
        return bytes.fromhex(text[2:])

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f'"0x{self.data.hex().upper()}"')


class Scope(StrEnum):
    """A set of threads, from the narrowest to the widest."""

    SUBGROUP = auto()
    WORKGROUP = auto()
    GRID = auto()


@irdl_attr_definition
class ScopeAttr(EnumAttribute[Scope], SpacedOpaqueSyntaxAttribute):
    name = "vyre.scope"


class Order(StrEnum):
    """How a load or a store relates to those of other threads. The last three are atomic."""

    PLAIN = auto()
    STALE_OK = auto()
    RELAXED = auto()
    ACQUIRE = auto()
    RELEASE = auto()


@irdl_attr_definition
class OrderAttr(EnumAttribute[Order], SpacedOpaqueSyntaxAttribute):
    name = "vyre.order"


PLAIN = OrderAttr(Order.PLAIN)


class Reduction(StrEnum):
    """A way to combine the values of threads or ranks. Each is the name of an operator."""

    ADD = auto()
    MUL = auto()
    MIN = auto()
    MAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()

    @property
    def is_bitwise(self) -> bool:
        return self in (Reduction.AND, Reduction.OR, Reduction.XOR)

    def identity(self, scalar: Scalar) -> int:
        """The bit pattern of the identity element."""
        if scalar.is_float:
            return scalar.encode({"add": -0.0, "mul": 1.0}.get(self, math.nan))
        nonzero = {"mul": 1, "min": scalar.highest, "max": scalar.lowest, "and": -1}
        return scalar.encode(nonzero.get(self, 0))


RANK_REDUCTIONS = tuple(reduction for reduction in Reduction if reduction is not Reduction.MUL)
"""The reductions that a collective can use, in the order of their wire tags."""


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


class Threads(StrEnum):
    """How many threads a kernel runs, if its launch counts threads rather than workgroups."""

    ROUNDED = auto()
    """Whole workgroups, because the kernel uses its workgroup or its subgroup."""
    EXACT = auto()
    """Only those asked for. No guard stops the last workgroup's extra threads yet."""
    GUARDED = auto()
    """Only those asked for: `vyre-guard-threads` has added the guard."""


@irdl_attr_definition
class ThreadsAttr(EnumAttribute[Threads], SpacedOpaqueSyntaxAttribute):
    name = "vyre.threads"


class IdKind(StrEnum):
    """What a thread can ask about its position. The first four have an axis."""

    GLOBAL = auto()
    LOCAL = auto()
    WORKGROUP = auto()
    WORKGROUP_COUNT = auto()
    LINEAR = auto()
    """The thread's index in its workgroup, with x fastest."""


@irdl_attr_definition
class IdKindAttr(EnumAttribute[IdKind], SpacedOpaqueSyntaxAttribute):
    name = "vyre.id"
