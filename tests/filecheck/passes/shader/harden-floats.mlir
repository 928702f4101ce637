// RUN: vyre-opt %s -p vyre-harden-floats,vyre-dce --split-input-file | filecheck %s
// RUN: vyre-opt %s -p 'vyre-harden-floats{fused_fma=true subnormals=true},vyre-dce' --split-input-file | filecheck %s --check-prefix=FUSED

// CHECK-LABEL: "sum"
// CHECK-SAME: role = "zero"
vyre.kernel.func "sum"(%a: !vyre.kernel.buffer<f32, read_write>, %i: ui32) workgroup(1) {
  // CHECK: vyre.kernel.load
  // CHECK: vyre.kernel.select
  // CHECK: vyre.kernel.xor %{{.*}}, %zero
  %x = vyre.kernel.load %a[%i] : f32
  %one = vyre.kernel.constant 1.0 : f32
  // CHECK: %[[ONE:[0-9]+]] = vyre.kernel.constant {{1065353216|0x3F800000}} : ui32
  // CHECK: vyre.kernel.add native %[[ONE]], %zero
  // CHECK: vyre.kernel.add native no_contract {{.*}} : f32
  %y = vyre.kernel.add %x, %one : f32
  // CHECK: vyre.kernel.constant {{2143289344|0x7FC00000}} : ui32
  // CHECK: vyre.kernel.store
  vyre.kernel.store %a[%i], %y : f32
}

// -----

// CHECK-LABEL: "fused"
// CHECK-NOT: vyre.kernel.fma
// CHECK: vyre.kernel.mul_high
// FUSED-LABEL: "fused"
// FUSED: vyre.kernel.fma native no_contract
// FUSED-NOT: vyre.kernel.mul_high
vyre.kernel.func "fused"(%a: !vyre.kernel.buffer<f32, read_write>, %i: ui32, %x: f32) workgroup(1) {
  %y = vyre.kernel.fma %x, %x, %x : f32
  vyre.kernel.store %a[%i], %y : f32
}

// -----

// CHECK-LABEL: "fast"
// CHECK: %y = vyre.kernel.div fast %x, %x : f64
// CHECK-NEXT: vyre.kernel.store %tile[%i], %y
vyre.kernel.func "fast"(%i: ui32, %x: f64, %out: !vyre.kernel.buffer<f64, read_write>) workgroup(1) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<f64, workgroup, 4>
  %y = vyre.kernel.div fast %x, %x : f64
  vyre.kernel.store %tile[%i], %y : f64
  %zero = vyre.kernel.constant 0 : ui32
  %z = vyre.kernel.load %tile[%zero] : f64
  vyre.kernel.store %out[%i], %z : f64
}

// -----

// Fast math takes what is loaded, or made from bits, with no flush.
// CHECK-LABEL: "unflushed"
// CHECK: %x = vyre.kernel.load %a[%i]
// CHECK-NEXT: %[[Y:.*]] = vyre.kernel.from_bits native %i
// CHECK-NEXT: vyre.kernel.mul fast %x, %[[Y]]
vyre.kernel.func "unflushed"(%a: !vyre.kernel.buffer<f32, read_write>, %i: ui32) workgroup(1) {
  %x = vyre.kernel.load %a[%i] : f32
  %y = vyre.kernel.from_bits %i : ui32
  %z = vyre.kernel.mul fast %x, %y : f32
  vyre.kernel.store %a[%i], %z : f32
}
