// RUN: vyre-opt %s --split-input-file -p vyre-linearize,vyre-dce | filecheck %s

// Each row is uniform in a gang of 8, though not in a subgroup, so its branch stays.
// CHECK-LABEL: func "branches"
// CHECK: vyre.kernel.if %is_first_row {
// CHECK-NEXT: vyre.kernel.subgroup_ballot %is_odd
// CHECK: vyre.kernel.store %out[%x], %y if %is_odd
vyre.kernel.func "branches"(%out: !vyre.kernel.buffer<ui32, read_write>) workgroup(8, 8) attributes {vyre.gang = 8 : i32} {
  %x = vyre.kernel.id global 0
  %y = vyre.kernel.id global 1
  %one = vyre.kernel.constant 1 : ui32
  %is_first_row = vyre.kernel.lt %y, %one : ui32
  %bit = vyre.kernel.and %x, %one : ui32
  %is_odd = vyre.kernel.to_bool %bit : ui32
  vyre.kernel.if %is_first_row {
    vyre.kernel.if %is_odd {
      vyre.kernel.store %out[%x], %y : ui32
    }
  }
}

// -----

// The loop keeps its uniform counter. A thread that never left it gets the last carried value.
// CHECK-LABEL: func "escape"
// CHECK: %[[LAST:.*]], %[[KEPT:.*]], %[[RUNNING:.*]] = vyre.kernel.for %step
// CHECK: vyre.kernel.select %{{.*}}, %step,
// CHECK: vyre.kernel.subgroup_ballot
// CHECK: vyre.kernel.break
// CHECK: vyre.kernel.mul
// CHECK: vyre.kernel.select %[[RUNNING]], %[[LAST]], %[[KEPT]]
vyre.kernel.func "escape"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) attributes {vyre.gang = 8 : i32} {
  %i = vyre.kernel.id global 0
  %zero = vyre.kernel.constant 0 : ui32
  %result = vyre.kernel.for %step = %zero to %n (%x = %i) {
    %has_escaped = vyre.kernel.gt %x, %n : ui32
    vyre.kernel.if %has_escaped {
      vyre.kernel.break %step
    }
    %square = vyre.kernel.mul %x, %x : ui32
    vyre.kernel.continue %square
  }
  vyre.kernel.store %out[%i], %result : ui32
}

// -----

// A gang whose threads have all returned does not arrive at the barrier.
// CHECK-LABEL: func "returns"
// CHECK: %[[LIVE:.*]] = vyre.kernel.not %is_surplus
// CHECK-NEXT: vyre.kernel.subgroup_ballot %[[LIVE]]
// CHECK: vyre.kernel.if
// CHECK-NEXT: vyre.kernel.barrier
vyre.kernel.func "returns"(%n: ui32) workgroup(64) attributes {vyre.gang = 8 : i32} {
  %i = vyre.kernel.id global 0
  %is_surplus = vyre.kernel.ge %i, %n : ui32
  vyre.kernel.if %is_surplus {
    vyre.kernel.return
  }
  vyre.kernel.barrier
}
