// adv_vec_load_fusion, of the family VecLoadFusion: four loads whose indices are computed between them.
// RUN: vyre-opt %s -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %s -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %s -t spirv | filecheck %s --check-prefix=SPIRV

vyre.kernel.func "adv_vec_load_fusion"(%input: !vyre.kernel.buffer<ui32, read, 16>, %output: !vyre.kernel.buffer<ui32, read_write, 16>) workgroup(1) {
  %one = vyre.kernel.constant 1 : ui32
  %i0 = vyre.kernel.constant 0 : ui32
  %x0 = vyre.kernel.load %input[%i0] : ui32
  %i1 = vyre.kernel.add %i0, %one : ui32
  %x1 = vyre.kernel.load %input[%i1] : ui32
  %i2 = vyre.kernel.add %i1, %one : ui32
  %x2 = vyre.kernel.load %input[%i2] : ui32
  %i3 = vyre.kernel.add %i2, %one : ui32
  %x3 = vyre.kernel.load %input[%i3] : ui32
  %two = vyre.kernel.add %x0, %x1 : ui32
  %three = vyre.kernel.add %two, %x2 : ui32
  %four = vyre.kernel.add %three, %x3 : ui32
  vyre.kernel.store %output[%i0], %four : ui32
}

// PTX-NOT:       ld.global.nc.u32
// PTX:           ld.global.nc.v4.u32
// PTX-NOT:       ld.global.nc.u32
// PTX:           st.global.u32
// WGSL-COUNT-3:  {{ \+ }}
// SPIRV-COUNT-3: OpIAdd
