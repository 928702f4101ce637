"""Legalisation of convergent ops: barriers and subgroup operations."""

PASSES = {
    "vyre-converge": "converge:ConvergePass",
    "vyre-lower-subgroups": "subgroups:LowerSubgroupsPass",
    "vyre-predicate": "predication:PredicatePass",
}
