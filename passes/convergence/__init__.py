"""Predication: for barriers and subgroup operations, and for threads that share a core."""

PASSES = {
    "vyre-converge": "converge:ConvergePass",
    "vyre-linearize": "linearize:LinearizePass",
    "vyre-lower-subgroups": "subgroups:LowerSubgroupsPass",
    "vyre-predicate": "predication:PredicatePass",
}
