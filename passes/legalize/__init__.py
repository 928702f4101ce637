"""Legalisations that every target shares: each spells out a part of the meaning of programs."""

PASSES = {
    "vyre-guard-threads": "threads:GuardThreadsPass",
    "vyre-bind-tables": "tables:BindTablesPass",
    "vyre-expand-atomics": "atomics:ExpandAtomicsPass",
    "vyre-expand-operators": "operators:ExpandOperatorsPass",
    "vyre-fast-math": "fast_math:FastMathPass",
    "vyre-guard-bounds": "bounds:GuardBoundsPass",
    "vyre-guard-operators": "operators:GuardOperatorsPass",
    "vyre-lower-ids": "ids:LowerIdsPass",
    "vyre-lower-prints": "prints:LowerPrintsPass",
    "vyre-lower-traps": "traps:LowerTrapsPass",
    "vyre-split-vectors": "vectors:SplitVectorsPass",
    "vyre-tables-to-selects": "tables:TablesToSelectsPass",
    "vyre-zero-private-memory": "private_memory:ZeroPrivateMemoryPass",
    "vyre-zero-workgroup-memory": "workgroup_memory:ZeroWorkgroupMemoryPass",
}
