"""Branches for what a shader cannot predicate, and fewer of them where it cannot nest so deep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.operators import select
from vyre.dialects.scalars import Scalar
from vyre.passes.base import KernelPass, ops_of, replace


def _enclose(b: kernel.Builder, condition: SSAValue, ops: Sequence[Operation]) -> None:
    """Move ops into a new branch. Where it is not taken, later users of their results see zeros."""
    arm, otherwise = Block(), Block()
    for op in ops:
        op.detach()
        arm.add_op(op)
    escaping = {
        result: uses
        for op in ops
        for result in op.results
        if (uses := [use for use in result.uses if not arm.is_ancestor(use.operation)])
    }
    if not isinstance(arm.last_op, kernel.TerminatorOp):
        arm.add_op(kernel.YieldOp(*escaping))
    zeros = [kernel.ConstantOp(0, Scalar.of(value)) for value in escaping]
    otherwise.add_ops([*zeros, kernel.YieldOp(*(zero.result for zero in zeros))])
    branch = b.insert(kernel.IfOp(condition, [value.type for value in escaping], arm, otherwise))
    for result, uses in zip(branch.results, escaping.values(), strict=True):
        for use in uses:
            use.operation.operands[use.index] = result


@dataclass(frozen=True)
class BranchOnMasksPass(KernelPass):
    """Puts each masked access under an `if`."""

    name = "vyre-branch-on-masks"

    def run(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, kernel.AccessOp):
            if (mask := op.guard) is not None:
                op.operands = op.operands[:-1]
                assert op.next_op is not None
                b = kernel.Builder.before(op.next_op)
                b.location = op.location
                _enclose(b, mask, [op])


def _flatten(b: kernel.Builder, op: kernel.IfOp, reached: kernel.Value) -> None:
    """Replace a branch with a row of branches that hold no others, but inside loops."""
    condition = b[op.condition]
    yields = []
    for arm, taken in ((op.then, reached & condition), (op.otherwise, reached & ~condition)):
        run: list[Operation] = []
        for inner in list(arm.ops):
            if not isinstance(inner, kernel.IfOp | kernel.YieldOp):
                run.append(inner)
                continue
            if run:
                _enclose(b, taken.ssa, run)
                run = []
            if isinstance(inner, kernel.IfOp):
                _flatten(b, inner, taken)
            else:
                yields.append(inner)
        if run:
            _enclose(b, taken.ssa, run)
    if len(yields) == 2:
        pairs = zip(*(jump.operands for jump in yields), strict=True)
        replace(op, *(select(condition, b[first], b[second]) for first, second in pairs))
    elif yields:
        replace(op, *yields[0].operands)
    else:
        replace(op, *(b.constant(0, Scalar.of(result)) for result in op.results))


@dataclass(frozen=True)
class FlattenBranchesPass(KernelPass):
    """Below `depth` levels, turns branches within branches into branches side by side.

    WGSL refuses more than 127 levels, and llvmpipe ignores conditions past the 80th.
    """

    name = "vyre-flatten-branches"
    depth: int = 32

    def run(self, function: kernel.FuncOp) -> None:
        self._visit(function.body, 0)

    def _visit(self, block: Block, depth: int) -> None:
        if depth >= self.depth:
            for op in list(block.ops):
                if isinstance(op, kernel.IfOp) and _holds_branch(op):
                    b = kernel.Builder.before(op)
                    _flatten(b, op, b.constant(True, Scalar.of(op.condition)))
        for op in block.ops:
            for region in op.regions:
                self._visit(region.block, depth + 1)


def _holds_branch(op: kernel.IfOp) -> bool:
    return any(isinstance(inner, kernel.IfOp) for arm in op.regions for inner in arm.ops)
