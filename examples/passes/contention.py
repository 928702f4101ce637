"""A new analysis: atomics at which every thread of a workgroup queues for one element.

Try it: vyre-opt contention.mlir --load contention.py -p find-contention
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.passes import ModulePass

import vyre
from vyre.dialects import kernel


def contended_atomics(module: ModuleOp) -> list[kernel.AtomicOp]:
    report = vyre.analyze_uniformity(module)
    atomics = [op for op in module.walk() if isinstance(op, kernel.AtomicOp)]
    return [op for op in atomics if report.of(op.index) is vyre.Verdict.UNIFORM]


@dataclass(frozen=True)
class FindContention(ModulePass):
    """Marks each such atomic `contended`."""

    name = "find-contention"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for atomic in contended_atomics(op):
            atomic.attributes["contended"] = UnitAttr()
