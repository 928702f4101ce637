"""The legalisation of barriers and subgroup ops that every target runs."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.passes.base import KernelPass
from vyre.passes.convergence.predication import PredicatePass
from vyre.passes.convergence.subgroups import LowerSubgroupsPass


@dataclass(frozen=True)
class ConvergePass(KernelPass):
    """Bring every thread to each barrier and subgroup op, and mark the latter `all_threads`.

    With `subgroups=false` it leaves none: they go through workgroup memory. With
    `reductions=false` it makes reductions of shuffles. Traps must have become returns already.
    """

    name = "vyre-converge"
    subgroups: bool = True
    reductions: bool = True

    def run(self, function: kernel.FuncOp) -> None:
        PredicatePass(self.subgroups).run(function)
        LowerSubgroupsPass(self.subgroups, self.reductions).run(function)
