// adv_atomic_counter, of the family AtomicCounter: an atomic whose result is not used.
// RUN: vyre-opt %s -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %s -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %s -t spirv | filecheck %s --check-prefix=SPIRV

vyre.kernel.func "adv_atomic_counter"(%counter: !vyre.kernel.buffer<ui32, read_write, 1>) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  %one = vyre.kernel.constant 1 : ui32
  %unused = vyre.kernel.atomic add %counter[%zero], %one : ui32
}

// PTX:   red.relaxed.gpu.global.add.u32
// WGSL:  atomicAdd(
// SPIRV: OpAtomicIAdd
