// RUN: vyre-opt %s -p vyre-loops-to-for | filecheck %s

// CHECK-LABEL: "counts"
// CHECK:       vyre.kernel.for %[[I:[^ ]*]] = %x to %n (%[[SUM:[^ ]*]] = %x) {
// CHECK-NOT:     vyre.kernel.break
// CHECK:         %more = vyre.kernel.add %[[SUM]], %[[I]]
// CHECK:         vyre.kernel.continue %more
vyre.kernel.func "counts"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %last, %total = vyre.kernel.loop (%i = %x, %sum = %x) {
    %done = vyre.kernel.ge %i, %n : ui32
    vyre.kernel.if %done {
      vyre.kernel.break %i, %sum
    }
    %more = vyre.kernel.add %sum, %i : ui32
    %next = vyre.kernel.add %i, %one : ui32
    vyre.kernel.continue %next, %more
  }
  vyre.kernel.store %a[%x], %total : ui32
}

// A bound that the body computes may change.
// CHECK-LABEL: "moving bound"
// CHECK:       vyre.kernel.loop
vyre.kernel.func "moving bound"(%x: ui32, %n: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %last = vyre.kernel.loop (%i = %x) {
    %bound = vyre.kernel.sub %n, %i : ui32
    %done = vyre.kernel.ge %i, %bound : ui32
    vyre.kernel.if %done {
      vyre.kernel.break %i
    }
    %next = vyre.kernel.add %i, %one : ui32
    vyre.kernel.continue %next
  }
}
