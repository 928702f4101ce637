"""The legalisations that WGSL and SPIR-V share."""

PASSES = {
    "vyre-store-words": "words:StoreWordsPass",
    "vyre-emulate-wide-integers": "wide_integers:EmulateWideIntegersPass",
    "vyre-order-by-dependence": "dependence:OrderByDependencePass",
    "vyre-harden-floats": "floats:HardenFloatsPass",
    "vyre-harden-integers": "integers:HardenIntegersPass",
    "vyre-narrow-barriers": "barriers:NarrowBarriersPass",
    "vyre-branch-on-masks": "branches:BranchOnMasksPass",
    "vyre-flatten-branches": "branches:FlattenBranchesPass",
    "vyre-watch-loop-budget": "loop_budget:WatchLoopBudgetPass",
    "vyre-dismiss-spare-lanes": "padding:DismissSpareLanesPass",
    "vyre-keep-exits-flat": "exits:KeepExitsFlatPass",
}
