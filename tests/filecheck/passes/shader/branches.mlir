// RUN: vyre-opt %s -p 'vyre-branch-on-masks,vyre-flatten-branches{depth=0 limit=0}' --split-input-file | filecheck %s

// CHECK-LABEL: "masked"
vyre.kernel.func "masked"(%a: !vyre.kernel.buffer<ui64, read_write>, %i: ui32, %ok: i1) workgroup(1) {
  // CHECK: vyre.kernel.if %ok -> (ui64) {
  // CHECK-NEXT: %x = vyre.kernel.load in_bounds %a[%i] : ui64
  // CHECK: vyre.kernel.constant 0 : ui64
  %x = vyre.kernel.load in_bounds %a[%i] if %ok : ui64
  vyre.kernel.store in_bounds %a[%i], %x : ui64
}

// -----

// CHECK-LABEL: "nested"
// CHECK: %[[P:.*]] = vyre.kernel.and %{{.*}}, %p
// CHECK: %[[X:.*]] = vyre.kernel.if %[[P]] -> (ui32) {
// CHECK-NEXT: vyre.kernel.load
// CHECK: %[[PQ:.*]] = vyre.kernel.and %[[P]], %q
// CHECK: vyre.kernel.if %[[PQ]] {
// CHECK-NEXT: vyre.kernel.return
// CHECK: vyre.kernel.select %p, %[[X]], %i
vyre.kernel.func "nested"(%a: !vyre.kernel.buffer<ui32, read_write>, %i: ui32, %p: i1, %q: i1) workgroup(1) {
  %r = vyre.kernel.if %p -> (ui32) {
    %x = vyre.kernel.load %a[%i] : ui32
    vyre.kernel.if %q {
      vyre.kernel.return
    }
    vyre.kernel.yield %x
  } else {
    vyre.kernel.yield %i
  }
  vyre.kernel.store %a[%i], %r : ui32
}
