// RUN: vyre-opt %s -p vyre-licm | filecheck %s

// Invariants leave as many loops as they can. A load loses a promise that the loop may have kept.
vyre.kernel.func "case 1"(%r: !vyre.kernel.buffer<ui32, read>, %a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    vyre.kernel.for %j = %x to %n {
      %fixed = vyre.kernel.mul %x, %n : ui32
      %row = vyre.kernel.mul %i, %fixed : ui32
      %entry = vyre.kernel.load in_bounds %r[%fixed] : ui32
      %index = vyre.kernel.add %row, %j : ui32
      vyre.kernel.store %a[%index], %entry : ui32
      vyre.kernel.continue
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 1"
// CHECK-NEXT: %fixed =
// CHECK-NEXT: %entry = vyre.kernel.load %r[%fixed]
// CHECK-NEXT: vyre.kernel.for %i
// CHECK-NEXT: %row =
// CHECK-NEXT: vyre.kernel.for %j
// CHECK-NEXT: %index =

// Writable memory, subgroup ops and proven divisions stay, as do guarded loads.
vyre.kernel.func "case 2"(%r: !vyre.kernel.buffer<ui32, read>, %a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32, %c: i1) workgroup(64) {
  vyre.kernel.loop {
    %polled = vyre.kernel.load %a[%x] : ui32
    %stale = vyre.kernel.load stale_ok %r[%x] : ui32
    %vote = vyre.kernel.subgroup_ballot %c
    %rest = vyre.kernel.rem proven %x, %n : ui32
    vyre.kernel.if %c {
      %guarded = vyre.kernel.load %r[%x] : ui32
      vyre.kernel.break
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 2"
// CHECK-NEXT: vyre.kernel.loop {
// CHECK-NEXT: %polled =
// CHECK-NEXT: %stale =
// CHECK-NEXT: %vote =
// CHECK-NEXT: %rest =
// CHECK-NEXT: vyre.kernel.if
// CHECK-NEXT: %guarded =
