"""`vector`: `print` with its punctuation and strings, and the ops that only rearrange."""

from __future__ import annotations

from typing import Self

from xdsl.dialects import vector
from xdsl.dialects.builtin import DenseArrayBase, StringAttr, VectorType, i64
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.traits import Pure

from vyre.dialects.upstream.base import enumeration, extended, parse_value

PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}
PunctuationAttr = enumeration("vector.punctuation", PUNCTUATION)


@irdl_op_definition
class PrintOp(IRDLOperation):
    name = "vector.print"
    source = opt_operand_def()
    punctuation = prop_def(PunctuationAttr, default_value=PunctuationAttr("newline"))
    stringLiteral = opt_prop_def(StringAttr)
    assembly_format = (
        "($source^ `:` type($source))? (`str` $stringLiteral^)?"
        " (`punctuation` $punctuation^)? attr-dict"
    )


@irdl_op_definition
class ShapeCastOp(IRDLOperation):
    name = "vector.shape_cast"
    source = operand_def(VectorType)
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `to` type($result)"


@irdl_op_definition
class SplatOp(IRDLOperation):
    """A `broadcast` of a number, until MLIR 22."""

    name = "vector.splat"
    input = operand_def()
    result = result_def(VectorType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        value = parse_value(parser)
        parser.parse_punctuation(":")
        return cls.create(operands=[value], result_types=[parser.parse_type()])


@irdl_op_definition
class FromElementsOp(IRDLOperation):
    name = "vector.from_elements"
    elements = var_operand_def()
    result = result_def(VectorType)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        values = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: parse_value(parser)
        )
        parser.parse_punctuation(":")
        return cls.create(operands=values, result_types=[parser.parse_type()])


@irdl_op_definition
class InterleaveOp(IRDLOperation):
    name = "vector.interleave"
    lhs = operand_def(VarConstraint("T", base(VectorType)))
    rhs = operand_def(VarConstraint("T", base(VectorType)))
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"


@irdl_op_definition
class DeinterleaveOp(IRDLOperation):
    name = "vector.deinterleave"
    source = operand_def(VectorType)
    even = result_def(VarConstraint("T", base(VectorType)))
    odd = result_def(VarConstraint("T", base(VectorType)))
    traits = traits_def(Pure())
    assembly_format = "$source attr-dict `:` type($source) `->` type($even)"


@irdl_op_definition
class TransposeOp(IRDLOperation):
    name = "vector.transpose"
    source = operand_def(VectorType)
    permutation = prop_def(DenseArrayBase.constr(i64))
    result = result_def(VectorType)
    traits = traits_def(Pure())
    assembly_format = "$source `,` $permutation attr-dict `:` type($source) `to` type($result)"


DIALECT = extended(
    vector.Vector,
    [PrintOp, ShapeCastOp, SplatOp, FromElementsOp, InterleaveOp, DeinterleaveOp, TransposeOp],
    [PunctuationAttr],
)
