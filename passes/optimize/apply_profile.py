"""Handing a profile to the optimiser, as hints on the branches and loops that it describes."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import IntegerAttr

from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.passes.analysis.block_summary import DIVERGENCE, TRIPS
from vyre.passes.analysis.profile import Profile
from vyre.passes.base import KernelPass

_MOST_ITERATIONS = 1 << 32


@dataclass(frozen=True)
class ApplyProfilePass(KernelPass):
    """Attach a saved profile's counts to branches and loops. Run it right after `vyre-lower`.

    The hints only choose between correct forms: whether a branch is flattened, and how a loop is
    batched or watched. A profile of another program is refused.
    """

    name = "vyre-apply-profile"
    file: str

    def run(self, function: kernel.FuncOp) -> None:
        for op, site in Profile.load(self.file).of(function).items():
            if not (visits := site.visits[Scope.SUBGROUP]):
                continue
            if type(op) is kernel.IfOp:
                share = min(100 * site.divergences[Scope.SUBGROUP] // visits, 100)
                op.attributes[DIVERGENCE] = IntegerAttr(share, 64)
            else:
                iterations = min(site.taken // max(site.not_taken, 1), _MOST_ITERATIONS)
                op.attributes[TRIPS] = IntegerAttr(iterations, 64)
