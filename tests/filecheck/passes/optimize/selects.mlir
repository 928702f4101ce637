// RUN: vyre-opt %s -p vyre-branches-to-selects | filecheck %s

// An effect keeps its condition as a mask.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %uniform: i1) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %one = vyre.kernel.constant 1 : ui32
  %odd = vyre.kernel.and %lane, %one : ui32
  %divergent = vyre.kernel.eq %odd, %x : ui32
  %y = vyre.kernel.if %divergent -> (ui32) {
    %inner = vyre.kernel.atomic add %a[%x], %x : ui32
    vyre.kernel.yield %inner
  } else {
    vyre.kernel.yield %x
  }
  vyre.kernel.store %a[%lane], %y : ui32
}

// CHECK-LABEL: "case 1"
// CHECK: %inner = vyre.kernel.atomic add %a[%x], %x if %divergent
// CHECK-NEXT: %y = vyre.kernel.select %divergent, %inner, %x

// Stores to one element in both arms become one.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %y: ui32) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %c = vyre.kernel.lt %lane, %x : ui32
  vyre.kernel.if %c {
    vyre.kernel.store %a[%lane], %x : ui32
  } else {
    vyre.kernel.store %a[%lane], %y : ui32
  }
  vyre.kernel.barrier
}

// CHECK-LABEL: "case 2"
// CHECK: [[VALUE:%.*]] = vyre.kernel.select %c, %x, %y
// CHECK-NEXT: vyre.kernel.store %a[%lane], [[VALUE]] : ui32
// CHECK-NEXT: vyre.kernel.barrier

// A uniform branch is cheap as it is.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %uniform: i1) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %one = vyre.kernel.constant 1 : ui32
  %odd = vyre.kernel.and %lane, %one : ui32
  %divergent = vyre.kernel.eq %odd, %x : ui32
  %y = vyre.kernel.if %uniform -> (ui32) {
    %inner = vyre.kernel.atomic add %a[%x], %x : ui32
    vyre.kernel.yield %inner
  } else {
    vyre.kernel.yield %x
  }
  vyre.kernel.store %a[%lane], %y : ui32
}

// CHECK-LABEL: "case 3"
// CHECK: %y = vyre.kernel.if

// So is one that a profile saw threads agree on.
vyre.kernel.func "case 4"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %uniform: i1) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %one = vyre.kernel.constant 1 : ui32
  %odd = vyre.kernel.and %lane, %one : ui32
  %divergent = vyre.kernel.eq %odd, %x : ui32
  %y = vyre.kernel.if %divergent -> (ui32) attributes {vyre.divergence = 0} {
    %inner = vyre.kernel.atomic add %a[%x], %x : ui32
    vyre.kernel.yield %inner
  } else {
    vyre.kernel.yield %x
  }
  vyre.kernel.store %a[%lane], %y : ui32
}

// CHECK-LABEL: "case 4"
// CHECK: %y = vyre.kernel.if

// A proven division needs its guard.
vyre.kernel.func "case 5"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %uniform: i1) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %one = vyre.kernel.constant 1 : ui32
  %odd = vyre.kernel.and %lane, %one : ui32
  %divergent = vyre.kernel.eq %odd, %x : ui32
  %y = vyre.kernel.if %divergent -> (ui32) {
    %inner = vyre.kernel.div proven %x, %odd : ui32
    vyre.kernel.yield %inner
  } else {
    vyre.kernel.yield %x
  }
  vyre.kernel.store %a[%lane], %y : ui32
}

// CHECK-LABEL: "case 5"
// CHECK: %y = vyre.kernel.if

// A subgroup op depends on who runs it.
vyre.kernel.func "case 6"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %uniform: i1) workgroup(64) {
  %lane = vyre.kernel.id local 0
  %one = vyre.kernel.constant 1 : ui32
  %odd = vyre.kernel.and %lane, %one : ui32
  %divergent = vyre.kernel.eq %odd, %x : ui32
  %y = vyre.kernel.if %divergent -> (ui32) {
    %inner = vyre.kernel.subgroup_ballot %uniform
    vyre.kernel.yield %inner
  } else {
    vyre.kernel.yield %x
  }
  vyre.kernel.store %a[%lane], %y : ui32
}

// CHECK-LABEL: "case 6"
// CHECK: %y = vyre.kernel.if
