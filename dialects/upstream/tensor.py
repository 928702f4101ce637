"""`tensor`: `generate`, `rank`, and the expansion of a tensor of rank 0."""

from __future__ import annotations

from xdsl.dialects import tensor
from xdsl.dialects.builtin import TensorType
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    region_def,
    result_def,
    var_operand_def,
)

from vyre.dialects.upstream.base import INDEX, amended, extended


@irdl_op_definition
class GenerateOp(IRDLOperation):
    name = "tensor.generate"
    extents = var_operand_def(INDEX)
    result = result_def(TensorType)
    body = region_def("single_block")
    assembly_format = "$extents $body attr-dict `:` type($result)"


@irdl_op_definition
class RankOp(IRDLOperation):
    name = "tensor.rank"
    source = operand_def()
    rank = result_def(INDEX)
    assembly_format = "$source attr-dict `:` type($source)"


_EXPAND = amended(tensor.ExpandShapeOp, wrong_for=lambda op: not op.reassociation.data)
DIALECT = extended(tensor.Tensor, [GenerateOp, RankOp, _EXPAND])
