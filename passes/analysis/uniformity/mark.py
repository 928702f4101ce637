"""Passes that write the analysis's answers into the IR."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr, UnitAttr

from vyre.dialects import kernel
from vyre.dialects.attributes import Scope, ScopeAttr
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.analysis.uniformity.graph import tested_by
from vyre.passes.base import KernelPass, walk


@dataclass(frozen=True)
class AnnotateUniformityPass(KernelPass):
    """Give each branch and loop its `uniformity` in the workgroup.

    `uniform_in` is the widest scope at which it is uniform, if there is one.
    """

    name = "vyre-uniformity"

    def run(self, function: kernel.FuncOp) -> None:
        uniformity = Uniformity(function)
        for op in walk(function.body):
            if op.regions:
                op.attributes["uniformity"] = StringAttr(uniformity.branch(op).verdict.value)
                op.attributes.pop("uniform_in", None)
                for scope in Scope:
                    if uniformity.branch(op, scope):
                        op.attributes["uniform_in"] = ScopeAttr(scope)


@dataclass(frozen=True)
class MarkUniformPass(KernelPass):
    """Set `uniform` on each `if` and `for` whose test a subgroup agrees on; clear it elsewhere."""

    name = "vyre-mark-uniform"

    def run(self, function: kernel.FuncOp) -> None:
        ops = [op for op in walk(function.body) if type(op) in (kernel.IfOp, kernel.ForOp)]
        if not ops:
            return
        uniformity = Uniformity(function)
        for op in ops:
            if all(uniformity.value(x, Scope.SUBGROUP) for x in tested_by(op)):
                op.attributes["uniform"] = UnitAttr()
            else:
                op.attributes.pop("uniform", None)
