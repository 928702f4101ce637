// RUN: vyre-opt %s -p vyre-reduce-atomics | filecheck %s

// One thread adds for its subgroup.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %old = vyre.kernel.atomic add %a[%x], %lane : ui32
}

// CHECK-LABEL: "case 1"
// CHECK: [[TOTAL:%.*]] = vyre.kernel.subgroup_reduce add %lane
// CHECK: vyre.kernel.id linear
// CHECK: vyre.kernel.atomic add %a[%x], [[TOTAL]] if

// Not if threads differ in their words.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %b: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %some = vyre.kernel.lt %lane, %x : ui32
  %old = vyre.kernel.atomic add %a[%lane], %x : ui32
}

// CHECK-LABEL: "case 2"
// CHECK-NOT: subgroup_reduce
// CHECK: vyre.kernel.return

// Not if they are not all there.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %b: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %some = vyre.kernel.lt %lane, %x : ui32
  vyre.kernel.if %some {
    %old = vyre.kernel.atomic add %a[%x], %lane : ui32
  }
}

// CHECK-LABEL: "case 3"
// CHECK-NOT: subgroup_reduce
// CHECK: vyre.kernel.return

// Not if they use the result.
vyre.kernel.func "case 4"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %b: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %some = vyre.kernel.lt %lane, %x : ui32
  %old = vyre.kernel.atomic add %a[%x], %lane : ui32
  vyre.kernel.store %b[%old], %x : ui32
}

// CHECK-LABEL: "case 4"
// CHECK-NOT: subgroup_reduce
// CHECK: vyre.kernel.return

// Not if a thread must see its own update.
vyre.kernel.func "case 5"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %b: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %some = vyre.kernel.lt %lane, %x : ui32
  %old = vyre.kernel.atomic add %a[%x], %lane if %some : ui32
  %new = vyre.kernel.load %a[%x] if %some : ui32
}

// CHECK-LABEL: "case 5"
// CHECK-NOT: subgroup_reduce
// CHECK: vyre.kernel.return

// Not if the update publishes a thread's stores.
vyre.kernel.func "case 6"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %b: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %some = vyre.kernel.lt %lane, %x : ui32
  vyre.kernel.store %b[%lane], %x : ui32
  vyre.kernel.fence grid
  %old = vyre.kernel.atomic add %a[%x], %lane : ui32
}

// CHECK-LABEL: "case 6"
// CHECK-NOT: subgroup_reduce
// CHECK: vyre.kernel.return
