// adv_loop_barrier, of the family LoopWithBarrier: a barrier on each trip.
// RUN: vyre-opt %s -O0 -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %s -O0 -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %s -O0 -t spirv | filecheck %s --check-prefix=SPIRV

vyre.kernel.func "adv_loop_barrier"(%out: !vyre.kernel.buffer<ui32, read_write, 8>) workgroup(8) {
  %lane = vyre.kernel.id local 0
  %zero = vyre.kernel.constant 0 : ui32
  %four = vyre.kernel.constant 4 : ui32
  vyre.kernel.for %unused = %zero to %four {
    vyre.kernel.barrier
    %seven = vyre.kernel.constant 7 : ui32
    vyre.kernel.store %out[%lane], %seven : ui32
    vyre.kernel.continue
  }
}

// PTX:   $for0:
// PTX:   bar.sync
// PTX:   st.global
// PTX:   bra{{.*}} $for0;
// WGSL:  {{loop|for}}
// WGSL:  workgroupBarrier()
// SPIRV: OpLoopMerge
// SPIRV: OpControlBarrier
