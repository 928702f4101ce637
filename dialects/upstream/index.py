"""`index`, which xDSL lacks."""

from __future__ import annotations

from typing import Self

from xdsl.dialects.arith import CMPI_COMPARISON_OPERATIONS
from xdsl.dialects.builtin import BoolAttr, IntegerAttr, i1
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoMemoryEffect

from vyre.dialects.upstream.base import INDEX, enumeration, named

PredicateAttr = enumeration("index.cmp_predicate", CMPI_COMPARISON_OPERATIONS, opaque=True)
BINARY = (
    *("add", "sub", "mul", "divs", "divu", "ceildivs", "ceildivu", "floordivs", "rems", "remu"),
    *("maxs", "maxu", "mins", "minu", "shl", "shrs", "shru", "and", "or", "xor"),
)


class _IndexOp(IRDLOperation):
    traits = traits_def(NoMemoryEffect())


class _BinaryOp(_IndexOp):
    lhs = operand_def(INDEX)
    rhs = operand_def(INDEX)
    result = result_def(INDEX)
    assembly_format = "$lhs `,` $rhs attr-dict"


class _CastOp(_IndexOp):
    input = operand_def()
    output = result_def()
    assembly_format = "$input attr-dict `:` type($input) `to` type($output)"


@irdl_op_definition
class CmpOp(_IndexOp):
    name = "index.cmp"
    pred = prop_def(PredicateAttr)
    lhs = operand_def(INDEX)
    rhs = operand_def(INDEX)
    result = result_def(i1)
    assembly_format = "$pred `(` $lhs `,` $rhs `)` attr-dict"


@irdl_op_definition
class ConstantOp(_IndexOp):
    name = "index.constant"
    value = prop_def(IntegerAttr)
    result = result_def(INDEX)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = IntegerAttr(parser.parse_integer(), INDEX)
        return cls.create(result_types=[INDEX], properties={"value": value})

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.value.value.data}")


@irdl_op_definition
class BoolConstantOp(_IndexOp):
    name = "index.bool.constant"
    value = prop_def(BoolAttr)
    result = result_def(i1)
    assembly_format = "attr-dict $value"


@irdl_op_definition
class SizeOfOp(_IndexOp):
    name = "index.sizeof"
    result = result_def(INDEX)
    assembly_format = "attr-dict"


DIALECT = Dialect(
    "index",
    [
        *(CmpOp, ConstantOp, BoolConstantOp, SizeOfOp),
        *named(_BinaryOp, [f"index.{name}" for name in BINARY]),
        *named(_CastOp, ["index.casts", "index.castu"]),
    ],
    [PredicateAttr],
)
