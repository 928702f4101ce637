// RUN: vyre-opt %s -p vyre-predicate,vyre-dce --split-input-file | filecheck %s

// Lanes stay until the last barrier, and then leave.
// CHECK-LABEL: "early return"
vyre.kernel.func "early return"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  %outside = vyre.kernel.ge %i, %n : ui32
  // CHECK:      %[[LIVE:.*]] = vyre.kernel.not %outside
  // CHECK-NEXT: store %out[%i], %i if %[[LIVE]]
  // CHECK-NEXT: barrier
  // CHECK-NEXT: %[[IDLE:.*]] = vyre.kernel.not %[[LIVE]]
  // CHECK-NEXT: if %[[IDLE]] {
  // CHECK-NEXT:   return
  // CHECK:      store %out[%i], %n : ui32
  vyre.kernel.if %outside { vyre.kernel.return }
  vyre.kernel.store %out[%i], %i : ui32
  vyre.kernel.barrier
  vyre.kernel.store %out[%i], %n : ui32
}

// -----

// CHECK-LABEL: "flattened"
vyre.kernel.func "flattened"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  %low = vyre.kernel.lt %i, %n : ui32
  // CHECK:      %sum = vyre.kernel.subgroup_reduce add %i if %low
  // CHECK-NEXT: if %low {
  // CHECK-NEXT:   for %j = %n to %sum {
  // CHECK-NEXT:     store %out[%j], %j : ui32
  // CHECK:      %x = vyre.kernel.select
  %x = vyre.kernel.if %low -> (ui32) {
    %sum = vyre.kernel.subgroup_reduce add %i : ui32
    vyre.kernel.for %j = %n to %sum {
      vyre.kernel.store %out[%j], %j : ui32
      vyre.kernel.continue
    }
    vyre.kernel.yield %sum
  } else {
    vyre.kernel.yield %n
  }
  vyre.kernel.store %out[%i], %x : ui32
}

// -----

// CHECK-LABEL: "voted"
vyre.kernel.func "voted"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  // CHECK:      loop ({{.*}}%running =
  // CHECK:        subgroup_ballot
  // CHECK:          break
  // CHECK:        %sum = vyre.kernel.subgroup_reduce add %j if
  // CHECK-NEXT:   store %out[%i], %sum if
  vyre.kernel.for %j = %n to %i {
    %sum = vyre.kernel.subgroup_reduce add %j : ui32
    vyre.kernel.store %out[%i], %sum : ui32
    vyre.kernel.continue
  }
}

// -----

// Lanes leave together, so there is no vote, and the first op needs no mask.
// CHECK-LABEL: "continued"
vyre.kernel.func "continued"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  // CHECK:      for %j
  // CHECK-NEXT:   %sum = vyre.kernel.subgroup_reduce add %i : ui32
  // CHECK-NOT:    ballot
  // CHECK:        %least = vyre.kernel.subgroup_reduce min %sum if
  vyre.kernel.for %j = %n to %n {
    %sum = vyre.kernel.subgroup_reduce add %i : ui32
    %skip = vyre.kernel.lt %i, %j : ui32
    vyre.kernel.if %skip { vyre.kernel.continue }
    %least = vyre.kernel.subgroup_reduce min %sum : ui32
    vyre.kernel.store %out[%i], %least : ui32
    vyre.kernel.continue
  }
}

// -----

// One vote guards a uniform loop, whose bound idle lanes load too.
// CHECK-LABEL: "followed"
vyre.kernel.func "followed"(%table: !vyre.kernel.buffer<ui32, read>, %n: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  %outside = vyre.kernel.ge %i, %n : ui32
  vyre.kernel.if %outside { vyre.kernel.return }
  // CHECK:      %size = vyre.kernel.load %table[%n] : ui32
  // CHECK:      atomic add in_bounds %votes
  // CHECK:      for %j = %n to %size {
  // CHECK-NEXT:   barrier
  // CHECK-NEXT:   continue
  %size = vyre.kernel.load in_bounds %table[%n] : ui32
  vyre.kernel.for %j = %n to %size {
    vyre.kernel.barrier
    vyre.kernel.continue
  }
}

// -----

// CHECK-LABEL: "already convergent"
vyre.kernel.func "already convergent"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %half = vyre.kernel.constant 32 : ui32
  %lane = vyre.kernel.id linear 0
  %second = vyre.kernel.ge %lane, %half : ui32
  // CHECK:      barrier
  // CHECK-NEXT: if %second {
  // CHECK-NEXT:   return
  // CHECK-NEXT: }
  // CHECK-NEXT: for %j = %half to %n {
  // CHECK-NEXT:   %sum = vyre.kernel.subgroup_reduce add %lane : ui32
  // CHECK-NEXT:   store %out[%j], %sum : ui32
  vyre.kernel.barrier
  vyre.kernel.if %second { vyre.kernel.return }
  vyre.kernel.for %j = %half to %n {
    %sum = vyre.kernel.subgroup_reduce add %lane : ui32
    vyre.kernel.store %out[%j], %sum : ui32
    vyre.kernel.continue
  }
}
