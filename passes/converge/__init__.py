"""Legalisation of the ops through which lanes meet: barriers, subgroup ops and grid syncs."""

PASSES = {
    "vyre-converge": "converge:ConvergePass",
    "vyre-lower-subgroups": "subgroups:LowerSubgroupsPass",
    "vyre-predicate": "predicate:PredicatePass",
    "vyre-resolve-grid-sync": "grid_sync:ResolveGridSyncPass",
}
