// RUN: vyre-opt %s -p vyre-leave-idle-loops | filecheck %s

// A retry loop logs what it sees, and breaks after an iteration that was not busy.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %zero to %n {
    %seen = vyre.kernel.atomic or %a[%x], %zero : ui32
    %differs = vyre.kernel.ne %seen, %x : ui32
    vyre.kernel.if %differs {
      %old = vyre.kernel.compare_exchange %a[%x], %seen, %x : ui32
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 1"
// CHECK: vyre.kernel.compare_exchange
// CHECK: } else {
// CHECK-NEXT: vyre.kernel.yield
// CHECK-NEXT: }
// CHECK-NEXT: [[IDLE:%.*]] = vyre.kernel.not
// CHECK-NEXT: vyre.kernel.if [[IDLE]] {
// CHECK-NEXT: vyre.kernel.break
// CHECK-NEXT: }
// CHECK-NEXT: vyre.kernel.continue

// Iterations that use the counter differ.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %zero to %n {
    %seen = vyre.kernel.atomic or %a[%i], %zero : ui32
    %differs = vyre.kernel.ne %seen, %x : ui32
    vyre.kernel.if %differs {
      %old = vyre.kernel.compare_exchange %a[%x], %seen, %x : ui32
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 2"
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return

// This one waits for a word that it never changes.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %zero to %n {
    %seen = vyre.kernel.atomic or %a[%x], %zero : ui32
    %differs = vyre.kernel.ne %seen, %x : ui32
    vyre.kernel.if %differs {
      vyre.kernel.store %b[%x], %x : ui32
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 3"
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return

// An atomic load may be waiting too.
vyre.kernel.func "case 4"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %zero to %n {
    %seen = vyre.kernel.load relaxed %a[%x] : ui32
    %differs = vyre.kernel.ne %seen, %x : ui32
    vyre.kernel.if %differs {
      %old = vyre.kernel.compare_exchange %a[%x], %seen, %x : ui32
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 4"
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return

// So may a stale one.
vyre.kernel.func "case 5"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %zero to %n {
    %seen = vyre.kernel.load stale_ok %a[%x] : ui32
    %differs = vyre.kernel.ne %seen, %x : ui32
    vyre.kernel.if %differs {
      %old = vyre.kernel.compare_exchange %a[%x], %seen, %x : ui32
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 5"
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return

// A fence orders the iterations.
vyre.kernel.func "case 6"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %zero to %n {
    %seen = vyre.kernel.atomic or %a[%x], %zero : ui32
    %differs = vyre.kernel.ne %seen, %x : ui32
    vyre.kernel.if %differs {
      %old = vyre.kernel.compare_exchange %a[%x], %seen, %x : ui32
      vyre.kernel.fence grid
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 6"
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return

// Every iteration of this one writes.
vyre.kernel.func "case 7"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %zero to %n {
    %seen = vyre.kernel.atomic add %a[%x], %n : ui32
    %differs = vyre.kernel.ne %seen, %x : ui32
    vyre.kernel.if %differs {
      %old = vyre.kernel.compare_exchange %a[%x], %seen, %x : ui32
    }
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 7"
// CHECK-NOT: vyre.kernel.break
// CHECK: vyre.kernel.return
