// RUN: vyre-opt %s -p vyre-sink-atomics | filecheck %s

// The updates of one word gather in a carried value.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %old = vyre.kernel.atomic min %a[%x], %i : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 1"
// CHECK-NEXT: [[NONE:%.*]] = vyre.kernel.constant 4294967295
// CHECK-NEXT: [[LEAST:%.*]] = vyre.kernel.for %i = %x to %n ([[SO_FAR:%.*]] = [[NONE]])
// CHECK-NEXT: vyre.kernel.min [[SO_FAR]], %i
// CHECK: [[ANY:%.*]] = vyre.kernel.ne [[LEAST]], [[NONE]]
// CHECK-NEXT: vyre.kernel.atomic min %a[%x], [[LEAST]] if [[ANY]]

// A result that is used keeps its atomic in place.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %old = vyre.kernel.atomic add %a[%x], %i : ui32
    vyre.kernel.store %b[%i], %old : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 2"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n {
// CHECK-NEXT: %old = vyre.kernel.atomic

// So does a barrier.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %old = vyre.kernel.atomic add %a[%x], %i : ui32
    vyre.kernel.barrier
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 3"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n {
// CHECK-NEXT: %old = vyre.kernel.atomic

// So does a load that may be waiting for an answer.
vyre.kernel.func "case 4"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %old = vyre.kernel.atomic add %a[%x], %i : ui32
    %reply = vyre.kernel.load relaxed %b[%x] : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 4"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n {
// CHECK-NEXT: %old = vyre.kernel.atomic

// So does an update of another kind.
vyre.kernel.func "case 5"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %old = vyre.kernel.atomic add %a[%x], %i : ui32
    %most = vyre.kernel.atomic max %a[%n], %i : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 5"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n {
// CHECK-NEXT: %old = vyre.kernel.atomic

// An exchange does not commute.
vyre.kernel.func "case 6"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %old = vyre.kernel.atomic exchange %a[%x], %i : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 6"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n {
// CHECK-NEXT: %old = vyre.kernel.atomic
