"""Unrolling short loops completely.

Drivers unroll too, so this is done only where it lets other passes see more: in loops that are
tiny, and in small ones that run often. A function grows by a bounded share.
"""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.kernel import constant_bits
from vyre.dialects.scalars import Scalar
from vyre.passes.analysis.block_summary import BlockSummary, counted_loops, likely_runs, trip_count
from vyre.passes.analysis.kinds import Kind
from vyre.passes.base import RewritePass, walk
from vyre.passes.cloning import copy_iteration
from vyre.passes.edits import replace

_TINY, _SMALL = 24, 192
"""The greatest cost after unrolling: of any loop, and of one that runs `_OFTEN`."""
_MOST_ITERATIONS = 16
_OFTEN = 32


class Budget:
    """How many ops a pass may still add to a function."""

    def __init__(self, function: kernel.FuncOp) -> None:
        self.left = 1024 + len(walk(function.body)) // 4

    def spend(self, ops: int) -> bool:
        if ops > self.left:
            return False
        self.left -= ops
        return True


def unroll(loop: kernel.ForOp) -> None:
    """Replace a loop with a copy of its body for each iteration. Its only jump is its last op."""
    b, values = kernel.Builder.before(loop), loop.initial
    for k in range(trip_count(loop) or 0):
        counter = b.ssa((constant_bits(loop.lower) or 0) + k, Scalar.of(loop.counter))
        values = copy_iteration(b, loop, [counter, *values])
    replace(loop, *values)


def _unroll_if_short(loop: kernel.ForOp, budget: Budget) -> bool:
    iterations = trip_count(loop)
    if iterations is None or iterations > _MOST_ITERATIONS:
        return False
    if not (body := BlockSummary(loop.body)).is_straight:
        return False
    if iterations > 1:
        limit = _SMALL if likely_runs(loop, guess=1) >= _OFTEN else _TINY
        if body.has(Kind.OPAQUE, Kind.CONVERGENT) or iterations * body.cost > limit:
            return False
        if not budget.spend(iterations * len(body.ops)):
            return False
    unroll(loop)
    return True


@dataclass(frozen=True)
class UnrollPass(RewritePass):
    """Replace short counted loops with copies of their bodies."""

    name = "vyre-unroll"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        budget = Budget(function)
        return sum(_unroll_if_short(loop, budget) for loop in counted_loops(function)) > 0
