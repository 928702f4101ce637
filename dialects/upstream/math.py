"""`math`: the ops that are newer than xDSL's definitions."""

from __future__ import annotations

from typing import ClassVar, Self

from xdsl.dialects import math
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import i1
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.traits import Pure

from vyre.dialects.upstream.base import extended, named, with_element

_TAIL = "(`fastmath` `` $fastmath^)? attr-dict `:` type($operand)"


class _FloatOp(IRDLOperation):
    T: ClassVar = VarConstraint("T", AnyAttr())
    fastmath = prop_def(FastMathFlagsAttr, default_value=FastMathFlagsAttr("none"))
    traits = traits_def(Pure())


@irdl_op_definition
class ErfcOp(_FloatOp):
    name = "math.erfc"
    operand = operand_def(_FloatOp.T)
    result = result_def(_FloatOp.T)
    assembly_format = f"$operand {_TAIL}"


@irdl_op_definition
class SinCosOp(_FloatOp):
    name = "math.sincos"
    operand = operand_def(_FloatOp.T)
    sin = result_def(_FloatOp.T)
    cos = result_def(_FloatOp.T)
    assembly_format = f"$operand {_TAIL}"


@irdl_op_definition
class ClampFOp(_FloatOp):
    name = "math.clampf"
    operand = operand_def(_FloatOp.T)
    min = operand_def(_FloatOp.T)
    max = operand_def(_FloatOp.T)
    result = result_def(_FloatOp.T)
    assembly_format = f"$operand `to` `[` $min `,` $max `]` {_TAIL}"


class _ClassificationOp(_FloatOp):
    operand = operand_def()
    result = result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        if parser.parse_optional_keyword("fastmath"):
            FastMathFlagsAttr.parse_parameter(parser)
        parser.parse_punctuation(":")
        value = parser.resolve_operand(operand, parser.parse_type())
        return cls.create(operands=[value], result_types=[with_element(value.type, i1)])


_CLASSES = ("math.isnan", "math.isinf", "math.isfinite", "math.isnormal")
DIALECT = extended(math.Math, [ErfcOp, SinCosOp, ClampFOp, *named(_ClassificationOp, _CLASSES)])
