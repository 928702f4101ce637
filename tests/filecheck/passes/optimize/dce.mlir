// RUN: vyre-opt %s -p vyre-dce | filecheck %s

// A carried value that only feeds itself dies, as do a result, an empty branch and unread memory.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %unread = vyre.kernel.alloc "unread" : !vyre.kernel.buffer<ui32, workgroup, 64>
  vyre.kernel.store %unread[%x], %x : ui32
  %used, %unused = vyre.kernel.for %i = %x to %x (%sum = %x, %count = %x) {
    %next, %more = vyre.kernel.if %c -> (ui32, ui32) {
      %bumped = vyre.kernel.add %count, %i : ui32
      vyre.kernel.yield %i, %bumped
    } else {
      vyre.kernel.yield %sum, %count
    }
    vyre.kernel.continue %next, %more
  }
  vyre.kernel.if %c {
    %load = vyre.kernel.load %a[%x] : ui32
  }
  vyre.kernel.store %a[%x], %used : ui32
}

// CHECK-LABEL: "case 1"
// CHECK-NEXT: %used = vyre.kernel.for %i = %x to %x (%sum = %x) {
// CHECK-NEXT: %next = vyre.kernel.if %c -> (ui32) {
// CHECK-NEXT: vyre.kernel.yield %i
// CHECK: vyre.kernel.continue %next
// CHECK-NEXT: }
// CHECK-NEXT: vyre.kernel.store %a[%x], %used

// Effects stay: atomics, an acquiring load, a loop that only waits, and an early exit.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %one = vyre.kernel.atomic add %a[%x], %x : ui32
  %two = vyre.kernel.atomic add %a[%x], %x : ui32
  %acquired = vyre.kernel.load acquire %a[%x] : ui32
  vyre.kernel.loop {
    %flag = vyre.kernel.load stale_ok %a[%x] : ui32
    %set = vyre.kernel.ne %flag, %x : ui32
    vyre.kernel.if %set {
      vyre.kernel.break
    }
    vyre.kernel.continue
  }
  vyre.kernel.if %c {
    vyre.kernel.return
  }
  vyre.kernel.barrier
}

// CHECK-LABEL: "case 2"
// CHECK-NEXT: %one =
// CHECK-NEXT: %two =
// CHECK-NEXT: %acquired =
// CHECK-NEXT: vyre.kernel.loop
// CHECK-NEXT: %flag =
// CHECK: vyre.kernel.if %c
// CHECK-NEXT: vyre.kernel.return
