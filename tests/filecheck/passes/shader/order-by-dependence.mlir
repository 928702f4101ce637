// RUN: vyre-opt %s -p vyre-order-by-dependence | filecheck %s

// CHECK: %data: !vyre.kernel.buffer<ui32, read_write> as {dtype = "float32"}
vyre.kernel.func "publish"(%data: !vyre.kernel.buffer<f32, read_write>, %flag: !vyre.kernel.buffer<ui32, read_write>, %i: ui32, %x: f32, %ok: i1) workgroup(1) {
  // CHECK: %[[SEEN:[0-9]+]], %{{[0-9]+}} = vyre.kernel.if %ok -> (ui32, ui32) {
  // CHECK: %[[OLD:.*]] = vyre.kernel.atomic exchange in_bounds %data
  // CHECK-NEXT: %[[BOTH:.*]] = vyre.kernel.or %zero, %[[OLD]]
  // CHECK-NEXT: vyre.kernel.yield %[[BOTH]], %zero
  vyre.kernel.if %ok {
    vyre.kernel.store in_bounds %data[%i], %x : f32
  }
  // CHECK: %[[GATE:.*]] = vyre.kernel.and %[[SEEN]], %zero
  // CHECK-NEXT: %[[INDEX:.*]] = vyre.kernel.add %i, %[[GATE]]
  // CHECK-NEXT: vyre.kernel.atomic exchange in_bounds %flag[%[[INDEX]]], %i
  vyre.kernel.store release in_bounds %flag[%i], %i : ui32
}
