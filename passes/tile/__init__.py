"""The lowering of `vyre.tile` to the code of single threads. `lower.py` gives the order."""

PASSES = {
    "vyre-lower-tiles": "lower:LowerTilesPass",
    "vyre-tile-check": "check:CheckTilesPass",
    "vyre-tile-plan": "plan:PlanTilesPass",
    "vyre-tile-assign-layouts": "layouts:AssignLayoutsPass",
    "vyre-tile-place": "place:PlaceTilesPass",
    "vyre-tile-pipeline": "pipeline:PipelineTilesPass",
    "vyre-tile-allocate": "allocate:AllocateTilesPass",
    "vyre-tile-distribute": "distribute.rewrite:DistributeTilesPass",
}
