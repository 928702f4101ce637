// RUN: vyre-opt %s -p vyre-privatize-atomics | filecheck %s

// Low indices gather in workgroup memory, which is flushed after a barrier.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write, 64>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %old = vyre.kernel.atomic add %a[%i], %i : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 1"
// CHECK-NEXT: [[PRIVATE:%.*]] = vyre.kernel.alloc "private" : !vyre.kernel.buffer<ui32, workgroup, 64>
// CHECK: [[LOW:%.*]] = vyre.kernel.lt %i
// CHECK-NEXT: vyre.kernel.atomic add in_bounds [[PRIVATE]][%i], %i if [[LOW]]
// CHECK-NEXT: [[HIGH:%.*]] = vyre.kernel.not [[LOW]]
// CHECK-NEXT: vyre.kernel.atomic add %a[%i], %i if [[HIGH]]
// CHECK: vyre.kernel.barrier
// CHECK: vyre.kernel.load [[PRIVATE]]
// CHECK: vyre.kernel.atomic add %a

// A large buffer gets no copy.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write, 100000>, %x: ui32, %n: ui32, %c: i1) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %old = vyre.kernel.atomic add %a[%i], %i : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 2"
// CHECK-NOT: vyre.kernel.alloc
// CHECK: vyre.kernel.return

// Nor does one that each thread updates once.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write, 8>, %x: ui32, %n: ui32, %c: i1) workgroup(64) {
  %old = vyre.kernel.atomic add %a[%x], %n : ui32
}

// CHECK-LABEL: "case 3"
// CHECK-NOT: vyre.kernel.alloc
// CHECK: vyre.kernel.return

// A thread that returns could not flush its share.
vyre.kernel.func "case 4"(%a: !vyre.kernel.buffer<ui32, read_write, 64>, %x: ui32, %n: ui32, %c: i1) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %old = vyre.kernel.atomic add %a[%i], %i : ui32
    vyre.kernel.if %c {
      vyre.kernel.return
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 4"
// CHECK-NOT: vyre.kernel.alloc
// CHECK: vyre.kernel.return
