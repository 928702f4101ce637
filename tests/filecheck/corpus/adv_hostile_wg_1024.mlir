// adv_hostile_wg_1024, of the family HostileWorkgroup: the largest workgroup survives optimisation.
// RUN: vyre-opt %s -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %s -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %s -t spirv | filecheck %s --check-prefix=SPIRV

vyre.kernel.func "adv_hostile_wg_1024"(%out: !vyre.kernel.buffer<ui32, read_write, 1024>) workgroup(1024) {
  %lane = vyre.kernel.id local 0
  %one = vyre.kernel.constant 1 : ui32
  %next = vyre.kernel.add %lane, %one : ui32
  vyre.kernel.store %out[%lane], %next : ui32
}

// PTX:   .reqntid 1024, 1, 1
// WGSL:  @workgroup_size(1024, 1, 1)
// SPIRV: LocalSize 1024 1 1
