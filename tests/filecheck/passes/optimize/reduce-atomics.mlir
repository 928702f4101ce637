// RUN: vyre-opt %s -p vyre-reduce-atomics | filecheck %s

// One lane adds for its subgroup.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %old = vyre.kernel.atomic add %a[%x], %lane : ui32
}

// CHECK-LABEL: "case 1"
// CHECK: [[TOTAL:%.*]] = vyre.kernel.subgroup_reduce add %lane
// CHECK: vyre.kernel.id linear
// CHECK: vyre.kernel.atomic add %a[%x], [[TOTAL]] if

// Not if lanes differ in their words, use the result, or are not all there.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %scattered = vyre.kernel.atomic add %a[%lane], %x : ui32
  %ticket = vyre.kernel.atomic add %a[%x], %lane : ui32
  %some = vyre.kernel.lt %ticket, %x : ui32
  vyre.kernel.if %some {
    %partial = vyre.kernel.atomic add %a[%x], %lane : ui32
  }
}

// CHECK-LABEL: "case 2"
// CHECK-NOT: subgroup_reduce
// CHECK: %partial =
