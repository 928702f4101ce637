// RUN: vyre-opt %s -p vyre-prove-uniform,vyre-prove-uniform --split-input-file | filecheck %s

// CHECK-LABEL: "routed"
vyre.kernel.func "routed"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 64>
  %size = vyre.kernel.load %tile[%n] : ui32
  %empty = vyre.kernel.eq %size, %n : ui32
  // CHECK:      store in_bounds %agreed
  // CHECK:      %[[WORD:.*]] = vyre.kernel.uniform_load %agreed
  // CHECK:      %[[TEST:.*]] = vyre.kernel.ne %[[WORD]]
  // CHECK-NEXT: if %[[TEST]] {
  vyre.kernel.if %empty { vyre.kernel.return }
  // CHECK:      store in_bounds %agreed[{{.*}}], %size
  // CHECK:      %[[BOUND:.*]] = vyre.kernel.uniform_load %agreed
  // CHECK-NEXT: for %i = %n to %[[BOUND]] {
  vyre.kernel.for %i = %n to %size {
    vyre.kernel.barrier
    vyre.kernel.continue
  }
  // CHECK-NOT:  uniform_load
  // CHECK:      if %empty {
  vyre.kernel.if %empty { vyre.kernel.return }
}

// -----

// CHECK-LABEL: "accepted as it is"
// CHECK-NOT:   uniform_load
vyre.kernel.func "accepted as it is"(%table: !vyre.kernel.buffer<ui32, read>, %n: ui32) workgroup(64) {
  %group = vyre.kernel.id workgroup 0
  %size = vyre.kernel.load %table[%group] : ui32
  vyre.kernel.for %i = %n to %size {
    vyre.kernel.barrier
    vyre.kernel.continue
  }
}

// -----

// CHECK-LABEL: "never forced"
// CHECK-NOT:   uniform_load
vyre.kernel.func "never forced"() workgroup(64) {
  %half = vyre.kernel.constant 32 : ui32
  %lane = vyre.kernel.id local 0
  %first = vyre.kernel.lt %lane, %half : ui32
  vyre.kernel.if %first {
    %votes = vyre.kernel.subgroup_ballot all_threads %first
  }
}
