// RUN: vyre-opt %s -p vyre-cse | filecheck %s

// Equal pure ops are shared, either way round and into a branch, but never out of one.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %y: ui32, %c: i1) workgroup(64) {
  %first = vyre.kernel.add %x, %y : ui32
  vyre.kernel.if %c {
    %again = vyre.kernel.add %y, %x : ui32
    %inner = vyre.kernel.mul %x, %y : ui32
    vyre.kernel.store %a[%again], %inner : ui32
  }
  %outer = vyre.kernel.mul %x, %y : ui32
}

// CHECK-LABEL: "case 1"
// CHECK: store %a[%first], %inner
// CHECK: %outer = vyre.kernel.mul

// Loads, subgroup ops, flagged forms and the two zeros stay apart, and no algebra is done.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %y: ui32, %c: i1) workgroup(64) {
  %load = vyre.kernel.load %a[%x] : ui32
  %reload = vyre.kernel.load %a[%x] : ui32
  %vote = vyre.kernel.subgroup_ballot %c
  %revote = vyre.kernel.subgroup_ballot %c
  %total = vyre.kernel.div %x, %y : ui32
  %proven = vyre.kernel.div proven %x, %y : ui32
  %plus = vyre.kernel.constant 0.0 : f32
  %minus = vyre.kernel.constant -0.0 : f32
  %none = vyre.kernel.sub %x, %x : ui32
}

// CHECK-LABEL: "case 2"
// CHECK: %reload =
// CHECK: %revote =
// CHECK: %proven =
// CHECK: %minus =
// CHECK: %none =
