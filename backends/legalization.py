"""The legalisations that each GPU's conversion starts with, in the order that they need."""

from __future__ import annotations

from vyre.passes.base import KernelPass
from vyre.passes.convergence.converge import ConvergePass
from vyre.passes.legalize.atomics import ExpandAtomicsPass
from vyre.passes.legalize.bounds import GuardBoundsPass
from vyre.passes.legalize.ids import LowerIdsPass
from vyre.passes.legalize.prints import LowerPrintsPass
from vyre.passes.legalize.traps import LowerTrapsPass
from vyre.passes.legalize.vectors import SplitVectorsPass
from vyre.passes.legalize.workgroup_memory import ZeroWorkgroupMemoryPass


def legalize_structure(
    *,
    subgroups: bool = True,
    reductions: bool = True,
    vectors: bool = False,
    whole_x: bool = False,
    float_atomics: bool = False,
) -> list[KernelPass]:
    """Control flow, memory and ids. A target's own quirks, and its operators, come after."""
    return [
        LowerPrintsPass(),
        LowerTrapsPass(),
        ConvergePass(subgroups=subgroups, reductions=reductions),
        ZeroWorkgroupMemoryPass(),
        *([] if vectors else [SplitVectorsPass()]),
        ExpandAtomicsPass(floats=float_atomics),
        GuardBoundsPass(),
        LowerIdsPass(whole_x=whole_x),
    ]
