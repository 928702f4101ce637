"""Native code for the host's processor: LLVM IR, compiled in process by llvmlite."""

PASSES = {
    "vyre-convert-to-llvm": "convert:ConvertToLlvmPass",
    "vyre-cpu-drop-promises": "promises:DropPromisesPass",
    "vyre-cpu-exact-floats": "floats:ExactFloatsPass",
    "vyre-cpu-form-gangs": "gangs:FormGangsPass",
    "vyre-cpu-prefetch": "prefetch:PrefetchPass",
    "vyre-cpu-specialize-interior": "interior:SpecializeInteriorPass",
    "vyre-cpu-yield": "waiting:YieldPass",
}
