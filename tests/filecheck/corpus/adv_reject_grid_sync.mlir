// adv_reject_grid_sync, of the family RejectGridSyncBarrier: a grid sync is never weakened.
// RUN: not vyre-opt %s -p vyre-convert-to-ptx 2>&1 | filecheck %s
// RUN: not vyre-opt %s -p vyre-convert-to-wgsl 2>&1 | filecheck %s
// RUN: not vyre-opt %s -p vyre-convert-to-spirv 2>&1 | filecheck %s

vyre.kernel.func "adv_reject_grid_sync"() workgroup(64) {
  vyre.kernel.grid_sync
}

// CHECK: adv_reject_grid_sync.mlir:7:3: error[E-GRID-SYNC]: {{.*}} will not weaken it
// CHECK: Fix: run `vyre-resolve-grid-sync` first
