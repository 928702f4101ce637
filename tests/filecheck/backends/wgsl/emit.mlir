// RUN: vyre-opt %s -p vyre-convert-to-wgsl -t wgsl | filecheck %s

// CHECK: {"name": "k", "workgroup": [64, 1, 1]
// CHECK: @binding(0) var<uniform> parameters: Parameters;
// CHECK-NEXT: @binding(1) var<storage, read_write> buffer1: array<atomic<u32>>;
// CHECK-NEXT: @binding(2) var<storage, read_write> buffer2: array<f32>;

// An operator on literals is no constant expression.
// CHECK: 0u - held_u32(1u)

// A weak compare-exchange is tried again until it has succeeded, or has seen another value.
// CHECK: loop {
// CHECK-NEXT: let attempt = atomicCompareExchangeWeak(&buffer1[0u], [[N:v[0-9]+]],
// CHECK-NEXT: [[OLD:v[0-9]+]] = attempt.old_value;
// CHECK-NEXT: if (attempt.exchanged | ([[OLD]] != [[N]])) { break; }

// CHECK: for (var
// CHECK-NEXT: let [[FIRST:v[0-9]+]] = [[P:v[0-9]+]];
// CHECK-NEXT: let [[SECOND:v[0-9]+]] = [[Q:v[0-9]+]];
// CHECK-NEXT: [[P]] = [[SECOND]];
// CHECK-NEXT: [[Q]] = [[FIRST]];

// One atomic access makes them all atomic, and a barrier covers both kinds of memory.
// CHECK: atomicStore(&buffer1[1u], [[P]]);
// CHECK-NEXT: storageBarrier();
// CHECK-NEXT: workgroupBarrier();
vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<f32, read_write>, %n: ui32, %x: f32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  %one = vyre.kernel.constant 1 : ui32
  %wrapped = vyre.kernel.sub %zero, %one : ui32
  %old = vyre.kernel.compare_exchange in_bounds %a[%zero], %n, %wrapped : ui32
  %p, %q = vyre.kernel.for %i = %zero to %n (%first = %old, %second = %one) {
    vyre.kernel.continue %second, %first
  }
  vyre.kernel.store in_bounds %a[%one], %p : ui32
  vyre.kernel.barrier
  %y = vyre.kernel.add %x, %x : f32
  vyre.kernel.store in_bounds %b[%q], %y : f32
}
