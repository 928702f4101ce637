// RUN: vyre-opt %s -p vyre-cpu-drop-promises,vyre-cpu-exact-floats | filecheck %s

// The function stops flushing, as it now does so itself, and gets its buffer's length.
// CHECK: func "promises"({{.*}}role = "length"{{.*}}) workgroup(64, 1, 1) subnormals
// CHECK: %i = vyre.kernel.div %n, %n
// CHECK-NEXT: %x = vyre.kernel.load %a[%i]
// CHECK-NEXT: vyre.kernel.bits any_nan %x
// CHECK: %[[FLUSHED:.*]] = vyre.kernel.from_bits
// CHECK: %[[IS_NAN:.*]] = vyre.kernel.ne %[[FLUSHED]], %[[FLUSHED]]
// CHECK: vyre.kernel.select %[[IS_NAN]]
// CHECK: vyre.kernel.store %a[%i]
vyre.kernel.func "promises"(%a: !vyre.kernel.buffer<f32, read_write>, %n: ui32) workgroup(64) {
  %i = vyre.kernel.div proven %n, %n : ui32
  %x = vyre.kernel.load in_bounds %a[%i] : f32
  vyre.kernel.store in_bounds %a[%i], %x : f32
}
