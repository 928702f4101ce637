// RUN: vyre-opt %s -p vyre-leave-settled-loops | filecheck %s

// A gate on carried values becomes a break.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32, %m: ui32) workgroup(64) {
  %end = vyre.kernel.for %i = %x to %n (%node = %x) {
    %open = vyre.kernel.ne %node, %m : ui32
    %next = vyre.kernel.if %open -> (ui32) {
      %above = vyre.kernel.load %a[%node] : ui32
      vyre.kernel.yield %above
    } else {
      vyre.kernel.yield %node
    }
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 1"
// CHECK: [[CLOSED:%.*]] = vyre.kernel.not %open
// CHECK-NEXT: vyre.kernel.if [[CLOSED]] {
// CHECK-NEXT: vyre.kernel.break %node

// A gate on the counter becomes the bound.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32, %m: ui32) workgroup(64) {
  %end = vyre.kernel.for %i = %x to %n (%node = %x) {
    %open = vyre.kernel.lt %i, %m : ui32
    %next = vyre.kernel.if %open -> (ui32) {
      %above = vyre.kernel.load %a[%node] : ui32
      vyre.kernel.yield %above
    } else {
      vyre.kernel.yield %node
    }
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 2"
// CHECK-NEXT: [[STOP:%.*]] = vyre.kernel.min %n, %m
// CHECK-NEXT: %end = vyre.kernel.for %i = %x to [[STOP]]

// An invariant gate goes round the loop.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32, %m: ui32, %open: i1) workgroup(64) {
  %end = vyre.kernel.for %i = %x to %n (%node = %x) {
    %next = vyre.kernel.if %open -> (ui32) {
      %above = vyre.kernel.load %a[%node] : ui32
      vyre.kernel.yield %above
    } else {
      vyre.kernel.yield %node
    }
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 3"
// CHECK-NEXT: [[END:%.*]] = vyre.kernel.if %open
// CHECK-NEXT: vyre.kernel.for %i
// CHECK: vyre.kernel.store %a[%x], [[END]]

// A gate that a later iteration opens is none.
vyre.kernel.func "case 4"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32, %m: ui32) workgroup(64) {
  %end = vyre.kernel.for %i = %x to %n (%node = %x) {
    %open = vyre.kernel.gt %i, %m : ui32
    %next = vyre.kernel.if %open -> (ui32) {
      %above = vyre.kernel.load %a[%node] : ui32
      vyre.kernel.yield %above
    } else {
      vyre.kernel.yield %node
    }
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 4"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return

// Nor is one that another thread may open.
vyre.kernel.func "case 5"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32, %m: ui32) workgroup(64) {
  %end = vyre.kernel.for %i = %x to %n (%node = %x) {
    %flag = vyre.kernel.load %a[%m] : ui32
    %open = vyre.kernel.ne %flag, %m : ui32
    %next = vyre.kernel.if %open -> (ui32) {
      %above = vyre.kernel.load %a[%node] : ui32
      vyre.kernel.yield %above
    } else {
      vyre.kernel.yield %node
    }
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 5"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return

// A closed iteration that changes a carried value has not settled.
vyre.kernel.func "case 6"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32, %m: ui32) workgroup(64) {
  %end = vyre.kernel.for %i = %x to %n (%node = %x) {
    %open = vyre.kernel.ne %node, %m : ui32
    %next = vyre.kernel.if %open -> (ui32) {
      %above = vyre.kernel.load %a[%node] : ui32
      vyre.kernel.yield %above
    } else {
      vyre.kernel.yield %m
    }
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 6"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return

// Threads that synchronise keep their iterations.
vyre.kernel.func "case 7"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32, %m: ui32) workgroup(64) {
  %end = vyre.kernel.for %i = %x to %n (%node = %x) {
    %open = vyre.kernel.ne %node, %m : ui32
    %next = vyre.kernel.if %open -> (ui32) {
      %above = vyre.kernel.load %a[%node] : ui32
      vyre.kernel.barrier
      vyre.kernel.yield %above
    } else {
      vyre.kernel.yield %node
    }
    vyre.kernel.continue %next
  }
  vyre.kernel.store %a[%x], %end : ui32
}

// CHECK-LABEL: "case 7"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return
