// RUN: vyre-opt %s -p vyre-coarsen | filecheck %s

// Four logical threads in one, loads first; a chunk that fails its test runs the original code.
vyre.kernel.func "case 1"(%r: !vyre.kernel.buffer<ui32, read>, %a: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %n = vyre.kernel.length %a
  %inside = vyre.kernel.lt %i, %n : ui32
  vyre.kernel.if %inside {
    %x = vyre.kernel.load %r[%i] : ui32
    vyre.kernel.store %a[%i], %x : ui32
  }
}

// CHECK-LABEL: "case 1"
// CHECK-SAME: workgroup(256, 1, 1) launch {coarsening = 16, least_grid = 4096, declared_workgroup = [64, 1, 1]}
// CHECK: vyre.kernel.id workgroup_count 0
// CHECK-COUNT-4: vyre.kernel.load in_bounds %r
// CHECK-COUNT-4: vyre.kernel.store in_bounds %a
// CHECK-NEXT: } else {
// CHECK: vyre.kernel.for
// CHECK: vyre.kernel.load %r

// Threads that synchronise stay as they are.
vyre.kernel.func "case 2"(%r: !vyre.kernel.buffer<ui32, read>, %a: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %n = vyre.kernel.length %a
  %inside = vyre.kernel.lt %i, %n : ui32
  vyre.kernel.if %inside {
    %x = vyre.kernel.load %r[%i] : ui32
    vyre.kernel.store %a[%i], %x : ui32
  }
  vyre.kernel.barrier
}

// CHECK-LABEL: "case 2"
// CHECK-SAME: workgroup(64, 1, 1) {

// So do threads that watch each other's writes.
vyre.kernel.func "case 3"(%r: !vyre.kernel.buffer<ui32, read>, %a: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %n = vyre.kernel.length %a
  %inside = vyre.kernel.lt %i, %n : ui32
  vyre.kernel.if %inside {
    %x = vyre.kernel.load stale_ok %a[%i] : ui32
    vyre.kernel.store %a[%i], %x : ui32
  }
}

// CHECK-LABEL: "case 3"
// CHECK-SAME: workgroup(64, 1, 1) {

// Buffers that are declared small suggest a small grid.
vyre.kernel.func "case 4"(%r: !vyre.kernel.buffer<ui32, read, 64>, %a: !vyre.kernel.buffer<ui32, read_write, 64>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %n = vyre.kernel.length %a
  %inside = vyre.kernel.lt %i, %n : ui32
  vyre.kernel.if %inside {
    %x = vyre.kernel.load %r[%i] : ui32
    vyre.kernel.store %a[%i], %x : ui32
  }
}

// CHECK-LABEL: "case 4"
// CHECK-SAME: workgroup(64, 1, 1) {
