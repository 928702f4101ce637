// RUN: vyre-opt %s -p vyre-use-ranges | filecheck %s

// Counts, masks, loop bounds, conditions and early returns each prove an access.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read>, %t: !vyre.kernel.buffer<ui32, read, 4>, %x: ui32, %y: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  %three = vyre.kernel.constant 3 : ui32
  %limit = vyre.kernel.constant 32 : ui32
  %low = vyre.kernel.and %x, %three : ui32
  %masked = vyre.kernel.load %t[%low] : ui32
  %n = vyre.kernel.length %a
  vyre.kernel.for %k = %zero to %n {
    %counted = vyre.kernel.load %a[%k] : ui32
    vyre.kernel.continue
  }
  %inside = vyre.kernel.lt %y, %n : ui32
  %guarded = vyre.kernel.load %a[%y] if %inside : ui32
  %row = vyre.kernel.shr %x, %three : ui32
  %past = vyre.kernel.ge %x, %limit : ui32
  vyre.kernel.if %past {
    vyre.kernel.return
  }
  %returned = vyre.kernel.load %t[%row] : ui32
  %shifted = vyre.kernel.shl %y, %x : ui32
  %divisor = vyre.kernel.add %x, %three : ui32
  %quotient = vyre.kernel.div %y, %divisor : ui32
  %decided = vyre.kernel.lt %x, %limit : ui32
  %always = vyre.kernel.load %a[%y] if %decided : ui32
}

// CHECK-LABEL: "case 1"
// CHECK: %masked = vyre.kernel.load in_bounds
// CHECK: %counted = vyre.kernel.load in_bounds
// CHECK: %guarded = vyre.kernel.load in_bounds
// CHECK: %returned = vyre.kernel.load in_bounds
// CHECK: %shifted = vyre.kernel.shl proven
// CHECK: %quotient = vyre.kernel.div proven
// CHECK: [[TRUE:%.*]] = vyre.kernel.constant true
// CHECK-NEXT: %always = vyre.kernel.load %a[%y] if [[TRUE]]

// A fact ends with its arm, is of one buffer, and says nothing of a neighbour.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read>, %b: !vyre.kernel.buffer<ui32, read>, %x: ui32, %y: ui32, %s: si32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %n = vyre.kernel.length %a
  %inside = vyre.kernel.lt %x, %n : ui32
  vyre.kernel.if %inside {
    %other = vyre.kernel.load %b[%x] : ui32
    %next = vyre.kernel.add %x, %one : ui32
    %neighbour = vyre.kernel.load %a[%next] : ui32
  } else {
    %opposite = vyre.kernel.load %a[%x] : ui32
  }
  %after = vyre.kernel.load %a[%x] : ui32
  %shifted = vyre.kernel.shl %y, %x : ui32
  %quotient = vyre.kernel.div %y, %x : ui32
  %minus = vyre.kernel.constant -1 : si32
  %overflow = vyre.kernel.div %s, %minus : si32
}

// CHECK-LABEL: "case 2"
// CHECK-NOT: in_bounds
// CHECK: %shifted = vyre.kernel.shl %y
// CHECK-NEXT: %quotient = vyre.kernel.div %y
// CHECK: %overflow = vyre.kernel.div %s

// A difference from a length proves the neighbours that it leaves room for, and no others.
vyre.kernel.func "neighbours"(%a: !vyre.kernel.buffer<ui32, read_write, 2>, %i: ui32) workgroup(1) {
  %one = vyre.kernel.constant 1 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %back = vyre.kernel.constant 4294967295 : ui32
  %n = vyre.kernel.length %a
  %last = vyre.kernel.add %n, %back : ui32
  %inner = vyre.kernel.lt %i, %last : ui32
  vyre.kernel.if %inner {
    %next = vyre.kernel.add %i, %one : ui32
    %far = vyre.kernel.add %i, %two : ui32
    %previous = vyre.kernel.add %i, %back : ui32
    vyre.kernel.store %a[%i], %i : ui32
    vyre.kernel.store %a[%next], %i : ui32
    vyre.kernel.store %a[%far], %i : ui32
    vyre.kernel.store %a[%previous], %i : ui32
  }
}

// CHECK-LABEL: vyre.kernel.func "neighbours"
// CHECK:       vyre.kernel.store in_bounds %a[%i]
// CHECK-NEXT:  vyre.kernel.store in_bounds %a[%next]
// CHECK-NEXT:  vyre.kernel.store %a[%far]
// CHECK-NEXT:  vyre.kernel.store %a[%previous]
