// RUN: not vyre-opt %s -p vyre-check-barriers 2>&1 | filecheck %s

vyre.kernel.func "k"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %low = vyre.kernel.lt %lane, %n : ui32
  vyre.kernel.if %low {
    vyre.kernel.barrier
  }
  vyre.kernel.if %low {
    vyre.kernel.return
  }
  vyre.kernel.for %i = %n to %n {
    vyre.kernel.barrier
    vyre.kernel.continue
  }
  vyre.kernel.store %out[%lane], %n : ui32
  %racing = vyre.kernel.load %out[%n] : ui32
  vyre.kernel.for %j = %n to %racing {
    vyre.kernel.grid_sync
    vyre.kernel.continue
  }
}

// CHECK:     barriers.mlir:7:5: error[V010]: this barrier is under divergent control flow
// CHECK:     barriers.mlir:4:3: note: each lane has its own local id
// CHECK:     barriers.mlir:6:3: note: so lanes take different arms here
// CHECK:     Fix: move the barrier
// CHECK-NOT: barriers.mlir:13:
// CHECK:     barriers.mlir:19:5: error[V010]: this grid sync is under control flow that may not be uniform
// CHECK:     barriers.mlir:17:3: note: a write can overlap this load
// CHECK:     Fix: {{.*}}`assume_uniform`
