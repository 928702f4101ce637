// RUN: vyre-opt %s -p 'vyre-watch-loop-budget,vyre-keep-exits-flat{most=1}' --split-input-file | filecheck %s
// RUN: vyre-opt %s -p vyre-dismiss-spare-lanes --split-input-file | filecheck %s --check-prefix=SPARE

// SPARE-COUNT-2: vyre.kernel.atomic exchange
// SPARE: vyre.kernel.return
// SPARE: vyre.kernel.for

// CHECK-LABEL: "unbounded"
// CHECK-SAME: device_limit = true
// CHECK: vyre.kernel.loop
// CHECK-COUNT-8: vyre.kernel.store %a
// CHECK: vyre.kernel.for
// CHECK: vyre.kernel.store relaxed in_bounds %status
vyre.kernel.func "unbounded"(%a: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(1) {
  %first = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %first to %n {
    vyre.kernel.store %a[%i], %i : ui32
    vyre.kernel.continue
  }
}

// -----

// A loop that is known to be short needs no test. Two returns and two `continue`s are too many.
// CHECK-LABEL: "short"
// CHECK-NOT: status
// CHECK: vyre.kernel.loop {
// CHECK: vyre.kernel.for
// CHECK-NEXT: vyre.kernel.if %p {
// CHECK: %[[ALWAYS:.*]] = vyre.kernel.eq %zero
// CHECK-NEXT: vyre.kernel.if %[[ALWAYS]] {
// CHECK-NEXT: vyre.kernel.continue
// CHECK: vyre.kernel.break
// CHECK-NOT: status
vyre.kernel.func "short"(%p: i1, %q: i1) workgroup(1) {
  %first = vyre.kernel.constant 0 : ui32
  %last = vyre.kernel.constant 100 : ui32
  vyre.kernel.for %i = %first to %last {
    vyre.kernel.if %p {
      vyre.kernel.continue
    }
    vyre.kernel.if %q {
      vyre.kernel.continue
    } else {
      vyre.kernel.return
    }
    vyre.kernel.continue
  }
}
