// RUN: vyre-opt %s -p vyre-vectorize | filecheck %s

// Four elements from a multiple of four are one access, and the arrays must be aligned.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %i0 = vyre.kernel.shl %x, %two : ui32
  %i1 = vyre.kernel.add %i0, %one : ui32
  %i2 = vyre.kernel.add %i1, %one : ui32
  %i3 = vyre.kernel.add %i2, %one : ui32
  %x1 = vyre.kernel.load in_bounds %a[%i1] : ui32
  %x0 = vyre.kernel.load in_bounds %a[%i0] : ui32
  %x2 = vyre.kernel.load in_bounds %a[%i2] : ui32
  %x3 = vyre.kernel.load in_bounds %a[%i3] : ui32
  vyre.kernel.store in_bounds %b[%i0], %x3 : ui32
  vyre.kernel.store in_bounds %b[%i1], %x2 : ui32
  vyre.kernel.store in_bounds %b[%i2], %x1 : ui32
  vyre.kernel.store in_bounds %b[%i3], %x0 : ui32
}

// CHECK-LABEL: "case 1"
// CHECK-SAME: %a: {{.*}} as {alignment = 16}, %b: {{.*}} as {alignment = 16}
// CHECK: %x0, %x1, %x2, %x3 = vyre.kernel.load_vector in_bounds %a
// CHECK-NEXT: vyre.kernel.store_vector in_bounds %b[%i0], %x3, %x2, %x1, %x0

// From a multiple of two, they are pairs.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %i0 = vyre.kernel.mul %x, %two : ui32
  %i1 = vyre.kernel.add %i0, %one : ui32
  %i2 = vyre.kernel.add %i1, %one : ui32
  %i3 = vyre.kernel.add %i2, %one : ui32
  %x1 = vyre.kernel.load in_bounds %a[%i1] : ui32
  %x0 = vyre.kernel.load in_bounds %a[%i0] : ui32
  %x2 = vyre.kernel.load in_bounds %a[%i2] : ui32
  %x3 = vyre.kernel.load in_bounds %a[%i3] : ui32
  vyre.kernel.store in_bounds %b[%i0], %x3 : ui32
  vyre.kernel.store in_bounds %b[%i1], %x2 : ui32
  vyre.kernel.store in_bounds %b[%i2], %x1 : ui32
  vyre.kernel.store in_bounds %b[%i3], %x0 : ui32
}

// CHECK-LABEL: "case 2"
// CHECK-COUNT-2: load_vector {{.*}} : 2 x ui32

// Loads do not pass a store that may alias them.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %i0 = vyre.kernel.shl %x, %two : ui32
  %i1 = vyre.kernel.add %i0, %one : ui32
  %i2 = vyre.kernel.add %i1, %one : ui32
  %i3 = vyre.kernel.add %i2, %one : ui32
  %x1 = vyre.kernel.load in_bounds %a[%i1] : ui32
  %x0 = vyre.kernel.load in_bounds %a[%i0] : ui32
  vyre.kernel.store %a[%x], %x : ui32
  %x2 = vyre.kernel.load in_bounds %a[%i2] : ui32
  %x3 = vyre.kernel.load in_bounds %a[%i3] : ui32
  vyre.kernel.store in_bounds %b[%i0], %x3 : ui32
  vyre.kernel.store in_bounds %b[%i1], %x2 : ui32
  vyre.kernel.store in_bounds %b[%i2], %x1 : ui32
  vyre.kernel.store in_bounds %b[%i3], %x0 : ui32
}

// CHECK-LABEL: "case 3"
// CHECK: %x0, %x1 = vyre.kernel.load_vector
// CHECK-NEXT: vyre.kernel.store %a
// CHECK-NEXT: %x2, %x3 = vyre.kernel.load_vector

// An index that may be odd stays scalar.
vyre.kernel.func "case 4"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %i0 = vyre.kernel.add %x, %two : ui32
  %i1 = vyre.kernel.add %i0, %one : ui32
  %i2 = vyre.kernel.add %i1, %one : ui32
  %i3 = vyre.kernel.add %i2, %one : ui32
  %x1 = vyre.kernel.load in_bounds %a[%i1] : ui32
  %x0 = vyre.kernel.load in_bounds %a[%i0] : ui32
  %x2 = vyre.kernel.load in_bounds %a[%i2] : ui32
  %x3 = vyre.kernel.load in_bounds %a[%i3] : ui32
  vyre.kernel.store in_bounds %b[%i0], %x3 : ui32
  vyre.kernel.store in_bounds %b[%i1], %x2 : ui32
  vyre.kernel.store in_bounds %b[%i2], %x1 : ui32
  vyre.kernel.store in_bounds %b[%i3], %x0 : ui32
}

// CHECK-LABEL: "case 4"
// CHECK-NOT: _vector
// CHECK: vyre.kernel.return

// So does one that may be out of bounds.
vyre.kernel.func "case 5"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %i0 = vyre.kernel.shl %x, %two : ui32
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

// CHECK-LABEL: "case 5"
// CHECK-NOT: _vector
// CHECK: vyre.kernel.return

// Accesses under one mask are a vector in a branch. Under two masks they stay apart.
vyre.kernel.func "masked"(%a: !vyre.kernel.buffer<f32, read>, %b: !vyre.kernel.buffer<f32, read_write>, %p: i1, %q: i1) workgroup(1) {
  %first = vyre.kernel.constant 0 : ui32
  %second = vyre.kernel.constant 1 : ui32
  %x = vyre.kernel.load in_bounds %a[%first] if %p : f32
  %y = vyre.kernel.load in_bounds %a[%second] if %p : f32
  vyre.kernel.store in_bounds %b[%first], %x if %p : f32
  vyre.kernel.store in_bounds %b[%second], %y if %q : f32
}

// CHECK-LABEL: vyre.kernel.func "masked"
// CHECK:       vyre.kernel.if %p -> (f32, f32) {
// CHECK-NEXT:    vyre.kernel.load_vector in_bounds %a[%first] : 2 x f32
// CHECK-NOT:   store_vector
