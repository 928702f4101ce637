"""The whole lowering of tiles, as one pass. `docs/tiles.md` follows a product through its steps."""

from __future__ import annotations

from dataclasses import dataclass, fields

from vyre.dialects import kernel
from vyre.passes.tile.allocate import AllocateTilesPass
from vyre.passes.tile.base import TilePass
from vyre.passes.tile.check import CheckTilesPass
from vyre.passes.tile.distribute.rewrite import DistributeTilesPass
from vyre.passes.tile.layouts import AssignLayoutsPass
from vyre.passes.tile.pipeline import PipelineTilesPass
from vyre.passes.tile.place import PlaceTilesPass
from vyre.passes.tile.plan import PlanTilesPass

STEPS: tuple[type[TilePass], ...] = (
    CheckTilesPass,
    PlanTilesPass,
    AssignLayoutsPass,
    PlaceTilesPass,
    PipelineTilesPass,
    AllocateTilesPass,
    DistributeTilesPass,
)


@dataclass(frozen=True)
class LowerTilesPass(TilePass):
    """Run the `vyre-tile-*` passes in order, which leaves the code of single threads."""

    name = "vyre-lower-tiles"
    keep: bool = False
    """Only check the tiles, as the reference runs them itself."""

    def steps(self) -> list[TilePass]:
        """The passes, each with this one's options."""
        options = {option.name: getattr(self, option.name) for option in fields(TilePass)}
        return [step(**options) for step in STEPS[: 1 if self.keep else None]]

    def lower(self, function: kernel.FuncOp) -> None:
        for step in self.steps():
            step.run(function)
