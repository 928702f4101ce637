"""Giving up exact floats for the hardware's shortcuts."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr

from vyre.dialects import kernel
from vyre.dialects.operators.approximations import approximation
from vyre.dialects.scalars import F32, Scalar
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.legalize.operators import Rule, rewrite_operators


def _shortcut(op: kernel.OperatorOp) -> Rule | None:
    if op.scalar is not F32:
        return None
    return approximation(op.operator.name, kernel.constant_value(op.operands[-1]))


@dataclass(frozen=True)
class FastMathPass(KernelPass):
    """Mark float arithmetic `fast`: it may be contracted, reordered, approximated or flushed.

    Conversions keep their meaning, as an integer that depends on the target is no shortcut.
    """

    name = "vyre-fast-math"

    def run(self, function: kernel.FuncOp) -> None:
        function.subnormals = None
        rewrite_operators(function, _shortcut)
        for op in ops_of(function, kernel.OperatorOp):
            if op.scalar.is_float and Scalar.of(op.result) is op.scalar:
                op.fast = UnitAttr()
