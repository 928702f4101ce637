// RUN: vyre-opt %s -p vyre-unroll | filecheck %s

// A short loop becomes its iterations.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %two = vyre.kernel.constant 2 : ui32
  %stop = vyre.kernel.constant 4 : ui32
  %end = vyre.kernel.for %i = %two to %stop (%sum = %x) {
    %next = vyre.kernel.add %sum, %i : ui32
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 1"
// CHECK-NEXT: %two =
// CHECK-NEXT: %stop =
// CHECK-NEXT: [[I:%.*]] = vyre.kernel.constant 2
// CHECK-NEXT: [[SUM:%.*]] = vyre.kernel.add %x, [[I]]
// CHECK-NEXT: [[J:%.*]] = vyre.kernel.constant 3
// CHECK-NEXT: %end = vyre.kernel.add [[SUM]], [[J]]

// A long one stays.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %two = vyre.kernel.constant 2 : ui32
  %stop = vyre.kernel.constant 99 : ui32
  %end = vyre.kernel.for %i = %two to %stop (%sum = %x) {
    %next = vyre.kernel.add %sum, %i : ui32
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 2"
// CHECK: vyre.kernel.for

// So does one in which threads synchronise.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %two = vyre.kernel.constant 2 : ui32
  %stop = vyre.kernel.constant 4 : ui32
  %end = vyre.kernel.for %i = %two to %stop (%sum = %x) {
    %next = vyre.kernel.add %sum, %i : ui32
    vyre.kernel.barrier
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 3"
// CHECK: vyre.kernel.for

// So does one that breaks.
vyre.kernel.func "case 4"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %two = vyre.kernel.constant 2 : ui32
  %stop = vyre.kernel.constant 4 : ui32
  %end = vyre.kernel.for %i = %two to %stop (%sum = %x) {
    %next = vyre.kernel.add %sum, %i : ui32
    vyre.kernel.if %c {
      vyre.kernel.break %x
    }
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 4"
// CHECK: vyre.kernel.for
