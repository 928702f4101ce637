// adv_shared_global_tile, of the family SharedGlobalTile: both address spaces, and a barrier.
// RUN: vyre-opt %s -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %s -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %s -t spirv | filecheck %s --check-prefix=SPIRV

vyre.kernel.func "adv_shared_global_tile"(%global_in: !vyre.kernel.buffer<ui32, read, 256>, %global_out: !vyre.kernel.buffer<ui32, read_write, 256>) workgroup(256) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 256>
  %lane = vyre.kernel.id local 0
  %value = vyre.kernel.load %global_in[%lane] : ui32
  vyre.kernel.store %tile[%lane], %value : ui32
  vyre.kernel.barrier
  %staged = vyre.kernel.load %tile[%lane] : ui32
  %twice = vyre.kernel.add %staged, %value : ui32
  vyre.kernel.store %global_out[%lane], %twice : ui32
}

// PTX:   .shared .align 16 .b8 shared0[1024];
// PTX:   ld.global
// PTX:   st.shared
// PTX:   bar.sync
// PTX:   ld.shared
// PTX:   st.global
// WGSL-DAG:  var<storage,
// WGSL-DAG:  var<workgroup> {{.*}}array<u32, 256>
// WGSL-DAG:  workgroupBarrier()
// SPIRV-DAG: OpVariable {{.*}} StorageBuffer
// SPIRV-DAG: OpVariable {{.*}} Workgroup
// SPIRV-DAG: OpControlBarrier
