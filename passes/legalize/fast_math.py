"""Giving up exact floats for the hardware's shortcuts."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr

from vyre.dialects import kernel
from vyre.dialects.scalars import Scalar
from vyre.passes.base import KernelPass, ops_of


@dataclass(frozen=True)
class FastMathPass(KernelPass):
    """Mark float arithmetic raw: it may be contracted, reordered, approximated or flushed.

    Conversions keep their meaning, as an integer that depends on the target is no shortcut.
    """

    name = "vyre-fast-math"

    def run(self, function: kernel.FuncOp) -> None:
        function.subnormals = None
        for op in ops_of(function, kernel.OperatorOp):
            if op.scalar.is_float and Scalar.of(op.result) is op.scalar:
                op.raw = UnitAttr()
