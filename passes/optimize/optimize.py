"""The optimiser's passes, in order."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.passes.base import KernelPass
from vyre.passes.optimize.cse import CsePass
from vyre.passes.optimize.dce import DcePass


@dataclass(frozen=True)
class OptimizePass(KernelPass):
    """Run the optimiser."""

    name = "vyre-optimize"

    level: int = 2
    gpu: bool = False
    subgroups: bool = False
    vectors: bool = False

    def run(self, function: kernel.FuncOp) -> None:
        for step in (CsePass(), DcePass()):
            step.run(function)
