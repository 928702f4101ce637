"""Floats in memory. PTX stores whatever a register holds: a subnormal, or its own NaN."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import OpResult, SSAValue

from vyre.dialects import kernel
from vyre.passes.base import KernelPass, ops_of


def _is_canonical(value: SSAValue) -> bool:
    """Whether this is what an earlier run of the pass made."""
    for name in ("from_bits", "bits"):
        if not isinstance(value, OpResult) or not isinstance(value.op, kernel.OPERATOR_OPS[name]):
            return False
        op, value = value.op, value.op.operands[0]
    return "raw" not in op.properties


@dataclass(frozen=True)
class CanonicalStoresPass(KernelPass):
    """Sends each stored float through `bits`, which flushes it and knows one NaN."""

    name = "vyre-ptx-canonical-stores"

    def run(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, kernel.OrderedOp):
            if not op.layout.element.scalar.is_float:
                continue
            b = kernel.Builder.before(op)
            for position, value in enumerate(op.data, 2):
                if not _is_canonical(value):
                    op.operands[position] = b[value].apply("bits").apply("from_bits").ssa
