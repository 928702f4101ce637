// adv_multi_binding, of the family MultiBinding: three buffers of two types. Its lanes race.
// RUN: vyre-opt %s -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %s -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %s -t spirv | filecheck %s --check-prefix=SPIRV

vyre.kernel.func "adv_multi_binding"(%u32_buf: !vyre.kernel.buffer<ui32, read_write, 128>, %f32_buf: !vyre.kernel.buffer<f32, read_write, 128>, %const_u32: !vyre.kernel.buffer<ui32, read, 16>) workgroup(128) {
  %unused = vyre.kernel.id local 0
  %zero = vyre.kernel.constant 0 : ui32
  %constant = vyre.kernel.load %const_u32[%zero] : ui32
  %word = vyre.kernel.load %u32_buf[%zero] : ui32
  %sum = vyre.kernel.add %constant, %word : ui32
  vyre.kernel.store %u32_buf[%zero], %sum : ui32
  %float = vyre.kernel.load %f32_buf[%zero] : f32
  %converted = vyre.kernel.to_f32 %sum : ui32
  %total = vyre.kernel.add %float, %converted : f32
  vyre.kernel.store %f32_buf[%zero], %total : f32
}

// PTX-COUNT-3: .param .u64
// PTX:         ld.global.nc.u32
// PTX:         st.global.u32
// PTX:         st.global.f32
// WGSL:        var<storage, read_write> {{.*}}array<u32>
// WGSL:        var<storage, read_write> {{.*}}array<f32>
// WGSL:        var<storage, read> {{.*}}array<u32>
// SPIRV-DAG:   Binding 0
// SPIRV-DAG:   Binding 1
// SPIRV-DAG:   Binding 2
// SPIRV-DAG:   OpTypeRuntimeArray %u32
// SPIRV-DAG:   OpTypeRuntimeArray %f32
