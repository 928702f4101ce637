// RUN: vyre-opt %s -p vyre-cpu-specialize-interior | filecheck %s
// RUN: vyre-opt %s -p vyre-cpu-specialize-interior,vyre-cpu-prefetch | filecheck %s --check-prefix=AHEAD

// Each stream is loaded 1 KiB ahead.
// AHEAD: vyre.kernel.constant 256
// AHEAD-NEXT: vyre.kernel.add
// AHEAD-NEXT: vyre.kernel.load %a
// AHEAD-NEXT: vyre.kernel.load in_bounds %a

// In the interior the guard holds, the clamp does nothing, and both accesses are inside.
// CHECK: vyre.kernel.if %{{.*}} attributes {vyre.interior} {
// CHECK-NOT: vyre.kernel.{{(if|min)}}
// CHECK: vyre.kernel.load in_bounds %a
// CHECK-NEXT: vyre.kernel.store in_bounds %b
// CHECK-NEXT: } else {
// CHECK: vyre.kernel.if
// CHECK: vyre.kernel.min
// CHECK: vyre.kernel.load %a
// CHECK-NEXT: vyre.kernel.store %b
vyre.kernel.func "shift"(%a: !vyre.kernel.buffer<f32, read>, %b: !vyre.kernel.buffer<f32, read_write>, %n: ui32) workgroup(64) attributes {vyre.gang = 8 : i32} {
  %x = vyre.kernel.id global 0
  %is_inside = vyre.kernel.lt %x, %n : ui32
  vyre.kernel.if %is_inside {
    %one = vyre.kernel.constant 1 : ui32
    %next = vyre.kernel.add %x, %one : ui32
    %clamped = vyre.kernel.min %next, %n : ui32
    %value = vyre.kernel.load %a[%clamped] : f32
    vyre.kernel.store %b[%x], %value : f32
  }
}
