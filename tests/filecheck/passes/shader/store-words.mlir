// RUN: vyre-opt %s -p vyre-store-words | filecheck %s

// CHECK: %in: !vyre.kernel.buffer<ui32, read, 2> as {dtype = "int8"
// CHECK-SAME: %out: !vyre.kernel.buffer<ui32, read_write> as {dtype = "uint16"
vyre.kernel.func "small"(%in: !vyre.kernel.buffer<si8, read, 5>, %out: !vyre.kernel.buffer<ui16, read_write>, %i: ui32, %ok: i1) workgroup(1) {
  // A load moves its byte to the top of the word, and shifts it back with its sign.
  // CHECK: vyre.kernel.load in_bounds %in
  // CHECK: vyre.kernel.shl
  // CHECK: vyre.kernel.to_i32
  // CHECK: %x = vyre.kernel.shr {{.*}} : si32
  %x = vyre.kernel.load in_bounds %in[%i] : si32
  %y = vyre.kernel.to_u32 %x : si32

  // CHECK: vyre.kernel.if %ok {
  // CHECK: vyre.kernel.atomic and in_bounds %out
  // CHECK-NEXT: vyre.kernel.atomic or in_bounds %out
  vyre.kernel.store in_bounds %out[%i], %y if %ok : ui32

  // A store that others may overlap changes its element in one step.
  // CHECK: vyre.kernel.loop
  // CHECK: vyre.kernel.compare_exchange in_bounds %out
  vyre.kernel.store stale_ok in_bounds %out[%i], %y : ui32
}
