"""Turning masked accesses into branches, and flattening branches that nest too deeply."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, Operation

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of
from vyre.dialects.operators import select
from vyre.dialects.scalars import BOOL
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import enclose, replace, run_only_if, set_mask, zeros


@dataclass(frozen=True)
class BranchOnMasksPass(KernelPass):
    """Put each masked access under an `if`."""

    name = "vyre-branch-on-masks"

    def run(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, kernel.AccessOp):
            if (mask := op.mask) is not None:
                set_mask(op, None)
                run_only_if(op, mask)


def _flatten(b: kernel.Builder, op: kernel.IfOp, reached: kernel.Value) -> None:
    """Replace nested branches with a sequence of them. Branches inside loops stay nested."""
    condition = b[op.condition]
    yields = []
    for arm, taken in ((op.then, reached & condition), (op.otherwise, reached & ~condition)):
        run: list[Operation] = []
        for inner in list(arm.ops):
            if not isinstance(inner, kernel.IfOp | kernel.YieldOp):
                run.append(inner)
                continue
            if run:
                enclose(b, run, taken.ssa)
                run = []
            if isinstance(inner, kernel.IfOp):
                _flatten(b, inner, taken)
            else:
                yields.append(inner)
        if run:
            enclose(b, run, taken.ssa)
    if len(yields) == 2:
        pairs = zip(*(jump.operands for jump in yields), strict=True)
        replace(op, *(select(condition, b[first], b[second]) for first, second in pairs))
    elif yields:
        replace(op, *yields[0].operands)
    else:
        replace(op, *zeros(b, op.results))


@dataclass(frozen=True)
class FlattenBranchesPass(KernelPass):
    """Below `depth` levels, turn branches within branches into branches side by side.

    WGSL refuses more than 127 levels, and llvmpipe ignores conditions past the 80th. A function
    that is no deeper than `limit` is left alone, since llvmpipe can take exponential time over a
    flattened chain of conditions that depend on loads.
    """

    name = "vyre-flatten-branches"
    depth: int = 32
    limit: int = 70

    def run(self, function: kernel.FuncOp) -> None:
        if _height(function.body) > self.limit:
            self._visit(function.body, 0)

    def _visit(self, block: Block, depth: int) -> None:
        if depth >= self.depth:
            for op in list(block.ops):
                if isinstance(op, kernel.IfOp) and _holds_branch(op):
                    b = kernel.Builder.before(op)
                    _flatten(b, op, b.constant(True, BOOL))
        for op in block.ops:
            for inner in blocks_of(op):
                self._visit(inner, depth + 1)


def _height(block: Block) -> int:
    level, height = [block], 0
    while level := [inner for outer in level for op in outer.ops for inner in blocks_of(op)]:
        height += 1
    return height


def _holds_branch(op: kernel.IfOp) -> bool:
    return any(isinstance(inner, kernel.IfOp) for arm in op.regions for inner in arm.ops)
