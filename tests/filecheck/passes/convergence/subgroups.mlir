// RUN: vyre-opt %s -p vyre-lower-subgroups --split-input-file | filecheck %s
// RUN: vyre-opt %s -p 'vyre-converge{subgroups=false}' --split-input-file | filecheck %s --check-prefix MEMORY

// CHECK-LABEL:  "whole subgroups"
// MEMORY-LABEL: "whole subgroups"
// MEMORY-DAG:   alloc "ballots" : !vyre.kernel.buffer<ui32, workgroup, 2>
// MEMORY-DAG:   alloc "offers" uninitialized : !vyre.kernel.buffer<ui32, workgroup, 64>
// MEMORY-NOT:   {{subgroup_|loop|kernel.for}}
vyre.kernel.func "whole subgroups"(%x: ui32, %y: f32, %on: i1) workgroup(64) {
  %three = vyre.kernel.constant 3 : ui32
  // CHECK:      %near = vyre.kernel.subgroup_shuffle all_threads %y from %three : f32
  %near = vyre.kernel.subgroup_shuffle %y from %three : f32
  // CHECK-NEXT: subgroup_shuffle all_threads %y from %x
  // CHECK:      lt %x
  // CHECK:      %far = vyre.kernel.select
  %far = vyre.kernel.subgroup_shuffle %y from %x : f32
  // CHECK-NEXT: %[[BOTH:.*]] = vyre.kernel.and %on, %on
  // CHECK-NEXT: subgroup_ballot all_threads %[[BOTH]]
  %votes = vyre.kernel.subgroup_ballot %on if %on
  // CHECK-NEXT: %[[MOST:.*]] = vyre.kernel.constant {{4294967295|0xFFFFFFFF}}
  // CHECK-NEXT: %[[OFFER:.*]] = vyre.kernel.select %on, %x, %[[MOST]]
  // CHECK-NEXT: subgroup_reduce all_threads min %[[OFFER]]
  %least = vyre.kernel.subgroup_reduce min %x if %on : ui32
  // CHECK-COUNT-5: subgroup_shuffle all_threads
  // CHECK-NOT:  subgroup_shuffle
  %sum = vyre.kernel.subgroup_reduce add %y : f32
  // CHECK:      subgroup_barrier all_threads
  vyre.kernel.subgroup_barrier
}

// -----

// Lane 0 shares the result, which the others may have got without an absent lane's part.
// CHECK-LABEL:   "short subgroup"
// CHECK-COUNT-6: subgroup_shuffle all_threads
// MEMORY-LABEL:  "short subgroup"
vyre.kernel.func "short subgroup"(%x: ui32) workgroup(12) {
  %product = vyre.kernel.subgroup_reduce mul %x : ui32
}
