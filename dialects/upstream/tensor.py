"""`tensor`: three more ops, and the expansion of a tensor of rank 0."""

from __future__ import annotations

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DenseArrayBase, TensorType, i64
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import HasParent

from vyre.dialects.upstream.base import INDEX, amended, extended
from vyre.dialects.upstream.scf import InParallelOp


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


@irdl_op_definition
class ParallelInsertSliceOp(IRDLOperation):
    name = "tensor.parallel_insert_slice"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    offsets = var_operand_def(INDEX)
    sizes = var_operand_def(INDEX)
    strides = var_operand_def(INDEX)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(HasParent(InParallelOp))
    assembly_format = tensor.InsertSliceOp.assembly_format
    custom_directives = tensor.InsertSliceOp.custom_directives


_EXPAND = amended(tensor.ExpandShapeOp, wrong_for=lambda op: not op.reassociation.data)
DIALECT = extended(tensor.Tensor, [GenerateOp, RankOp, ParallelInsertSliceOp, _EXPAND])
