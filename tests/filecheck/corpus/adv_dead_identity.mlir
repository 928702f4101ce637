// adv_dead_identity, of the family DeadIdentityChain: the dead chain goes and the store stays.
// RUN: vyre-opt %s -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %s -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %s -t spirv | filecheck %s --check-prefix=SPIRV

vyre.kernel.func "adv_dead_identity"(%out: !vyre.kernel.buffer<ui32, read_write, 1>) workgroup(1) {
  %zero = vyre.kernel.constant 0 : ui32
  %literal = vyre.kernel.constant 99 : ui32
  %a = vyre.kernel.add %literal, %zero : ui32
  %b = vyre.kernel.mul %literal, %zero : ui32
  %c = vyre.kernel.not %a : ui32
  %d = vyre.kernel.not %c : ui32
  vyre.kernel.store %out[%zero], %literal : ui32
}

// PTX-NOT:   not.b32
// PTX:       , 99;
// PTX-NOT:   not.b32
// PTX:       st.global.u32
// WGSL-NOT:  ~
// WGSL:      99u
// WGSL-NOT:  ~
// SPIRV:     OpConstant %u32 {{99|0x63}}
// SPIRV-NOT: OpNot
// SPIRV:     OpStore
