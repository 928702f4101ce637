"""Grid syncs, as a barrier in memory or as the end of a launch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.passes.analysis.kinds import barrier_scope
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.analysis.uniformity.barriers import check_barriers
from vyre.passes.base import KernelPass, ops_of, walk
from vyre.passes.convergence.structure import assume_uniform
from vyre.passes.edits import redirect
from vyre.passes.grid_sync.cooperative import cooperate
from vyre.passes.grid_sync.split import split


@dataclass(frozen=True)
class ResolveGridSyncPass(KernelPass):
    """Replace grid syncs and collectives by launches that resume where the last one ended.

    With `cooperative=true`, workgroups wait for each other instead, and must all be resident. A
    kernel with a collective is split either way, as the host has to run it.
    """

    name = "vyre-resolve-grid-sync"
    cooperative: bool = False

    def run(self, function: kernel.FuncOp) -> None:
        syncs = [op for op in walk(function.body) if barrier_scope(type(op)) is Scope.GRID]
        if not syncs:
            return
        uniformity = Uniformity(function)
        check_barriers(syncs, uniformity)
        if _mark_uniform_loads(function, uniformity):
            uniformity = Uniformity(function)
        if self.cooperative and all(type(op) is kernel.GridSyncOp for op in syncs):
            cooperate(function, syncs, uniformity)
        else:
            split(function, syncs, uniformity)


def _mark_uniform_loads(function: kernel.FuncOp, uniformity: Uniformity) -> bool:
    """Mark the uniform loads as such, since the grid syncs that prove it are about to go."""
    changed = False
    for op in ops_of(function, kernel.LoadOp):
        if op.layout.space is kernel.Space.READ_WRITE and uniformity.value(
            op.result, Scope.SUBGROUP
        ):
            uses = list(op.result.uses)
            b = kernel.Builder.after(op)
            redirect(uses, assume_uniform(b, op.result, partial(uniformity.value, op.result)))
            changed = True
    return changed
