// RUN: vyre-opt %s -p vyre-resolve-grid-sync,vyre-dce --split-input-file | filecheck %s
// RUN: vyre-opt %s -p 'vyre-resolve-grid-sync{cooperative=true}' --split-input-file | filecheck %s --check-prefix COOP

// The id is computed again, and only the loaded value is kept.
// CHECK-LABEL: "straight"
// CHECK-SAME:  role = "phase"{{.*}}per_workgroup = 64{{.*}}launch {phases = 2}
// CHECK:       store in_bounds %scratch[{{.*}}], %x
// CHECK:       load in_bounds %scratch
// CHECK-NEXT:  id global 0

// COOP-LABEL:  "straight"
// COOP-SAME:   launch {cooperative = true}
// COOP:        barrier
// COOP:          fence grid
// COOP:          atomic add in_bounds %scratch
// COOP:          loop {
// COOP:            load relaxed in_bounds %scratch
// COOP:          fence grid
// COOP:        barrier
vyre.kernel.func "straight"(%out: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %x = vyre.kernel.load %out[%i] : ui32
  vyre.kernel.grid_sync
  vyre.kernel.store %out[%x], %i : ui32
}

// -----

// CHECK-LABEL: "looping"
// CHECK-SAME:  role = "resume"
// CHECK:       loop (%{{.*}} = %phase) {
// CHECK:       store relaxed in_bounds %resume

// COOP-LABEL:  "looping"
// COOP:        atomic add in_bounds %returned
// COOP:        return
// COOP:        store relaxed in_bounds %leader
vyre.kernel.func "looping"(%m: ui32, %n: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  vyre.kernel.for %j = %m to %n {
    %done = vyre.kernel.eq %i, %j : ui32
    vyre.kernel.if %done { vyre.kernel.return }
    vyre.kernel.grid_sync
    vyre.kernel.continue
  }
}

// -----

// CHECK-LABEL: "exchanging"
// CHECK-SAME:  exchanges = [{phase = 1, kind = "all_reduce", source = "out", destination = "out"}], phases = 2}
// COOP-LABEL:  "exchanging"
// COOP-SAME:   phases = 2}
vyre.kernel.func "exchanging"(%out: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  vyre.kernel.collective all_reduce %out to %out by add root 0 group 0 : !vyre.kernel.buffer<ui32, read_write>, !vyre.kernel.buffer<ui32, read_write>
}
