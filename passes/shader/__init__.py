"""The legalisations that WGSL and SPIR-V share."""

PASSES = {
    "vyre-spill-private": "spill_private:SpillPrivatePass",
    "vyre-store-words": "words:StoreWordsPass",
    "vyre-emulate-wide-integers": "wide_integers:EmulateWideIntegersPass",
    "vyre-order-by-dependence": "fence_emulation:OrderByDependencePass",
    "vyre-harden-floats": "floats:HardenFloatsPass",
    "vyre-harden-integers": "integers:HardenIntegersPass",
    "vyre-narrow-barriers": "barriers:NarrowBarriersPass",
    "vyre-prove-uniform": "wgsl_uniformity:ProveUniformPass",
    "vyre-branch-on-masks": "branches:BranchOnMasksPass",
    "vyre-flatten-branches": "branches:FlattenBranchesPass",
    "vyre-watch-loop-budget": "loop_budget:WatchLoopBudgetPass",
    "vyre-dismiss-spare-lanes": "inactive_lanes:DismissSpareLanesPass",
    "vyre-keep-exits-flat": "exits:KeepExitsFlatPass",
}
