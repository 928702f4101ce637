// RUN: vyre-opt %s -p vyre-share-checks | filecheck %s

// A run is tested once, and keeps its own checks for when that fails.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %i0 = vyre.kernel.add %x, %two : ui32
  %i1 = vyre.kernel.add %i0, %one : ui32
  %i2 = vyre.kernel.add %i1, %one : ui32
  %i3 = vyre.kernel.add %i2, %one : ui32
  %x1 = vyre.kernel.load %a[%i1] : ui32
  %x0 = vyre.kernel.load %a[%i0] : ui32
  %x2 = vyre.kernel.load %a[%i2] : ui32
  %x3 = vyre.kernel.load %a[%i3] : ui32
  vyre.kernel.store %b[%i0], %x3 : ui32
  vyre.kernel.store %b[%i1], %x2 : ui32
  vyre.kernel.store %b[%i2], %x1 : ui32
  vyre.kernel.store %b[%i3], %x0 : ui32
}

// CHECK-LABEL: "case 1"
// CHECK: %x1, %x0, %x2, %x3 = vyre.kernel.if
// CHECK-COUNT-4: vyre.kernel.load in_bounds %a
// CHECK: } else {
// CHECK-COUNT-4: vyre.kernel.load %a
// CHECK-COUNT-4: vyre.kernel.store in_bounds %b
// CHECK: } else {
// CHECK-COUNT-4: vyre.kernel.store %b

// A barrier ends a run, and stale accesses join none.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %i0 = vyre.kernel.add %x, %two : ui32
  %i1 = vyre.kernel.add %i0, %one : ui32
  %i2 = vyre.kernel.add %i1, %one : ui32
  %i3 = vyre.kernel.add %i2, %one : ui32
  %x1 = vyre.kernel.load %a[%i1] : ui32
  %x0 = vyre.kernel.load %a[%i0] : ui32
  vyre.kernel.barrier
  %x2 = vyre.kernel.load %a[%i2] : ui32
  %x3 = vyre.kernel.load %a[%i3] : ui32
  vyre.kernel.store stale_ok %b[%i0], %x3 : ui32
  vyre.kernel.store stale_ok %b[%i1], %x2 : ui32
  vyre.kernel.store stale_ok %b[%i2], %x1 : ui32
  vyre.kernel.store stale_ok %b[%i3], %x0 : ui32
}

// CHECK-LABEL: "case 2"
// CHECK-NOT: vyre.kernel.if
// CHECK: vyre.kernel.return

// Two accesses share a check only if they can then be one vector.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %even = vyre.kernel.mul %x, %two : ui32
  %odd = vyre.kernel.add %even, %one : ui32
  %next = vyre.kernel.add %x, %one : ui32
  %x0 = vyre.kernel.load %a[%even] : ui32
  %x1 = vyre.kernel.load %a[%odd] : ui32
  vyre.kernel.store %b[%x], %x1 : ui32
  vyre.kernel.store %b[%next], %x0 : ui32
}

// CHECK-LABEL: "case 3"
// CHECK: %x0, %x1 = vyre.kernel.if
// CHECK-NOT: vyre.kernel.if
// CHECK: vyre.kernel.return
