"""`bufferization`: `dealloc_tensor`."""

from __future__ import annotations

from xdsl.dialects import bufferization
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def

from vyre.dialects.upstream.base import extended


@irdl_op_definition
class DeallocTensorOp(IRDLOperation):
    name = "bufferization.dealloc_tensor"
    tensor = operand_def()
    assembly_format = "$tensor attr-dict `:` type($tensor)"


DIALECT = extended(bufferization.Bufferization, [DeallocTensorOp])
