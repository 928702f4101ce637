// RUN: vyre-opt %s --split-input-file -p vyre-promote-private,vyre-simplify,vyre-skip-private-zeros,vyre-dce | filecheck %s

// Constant indices: the elements ride on the branch and the loop, and a narrow one is truncated.
// CHECK-LABEL: func "through_regions"
// CHECK-NOT:   alloc
// CHECK:       %[[LAST:.*]] = vyre.kernel.for {{.*}}(%[[OLD:[a-z0-9_]+]] =
// CHECK:         %[[NEW:.*]] = vyre.kernel.if
// CHECK:           %[[SUM:.*]] = vyre.kernel.add %[[OLD]], %i
// CHECK:           %[[BYTE:.*]] = vyre.kernel.and %[[SUM]]
// CHECK:           yield %[[BYTE]]
// CHECK:           yield %[[OLD]]
// CHECK:         continue %[[NEW]]
// CHECK:       store %out[%n], %[[LAST]]
vyre.kernel.func "through_regions"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32, %c: i1) workgroup(1) {
  %a = vyre.kernel.alloc "a" : !vyre.kernel.buffer<ui8, private, 1000>
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %zero to %n {
    vyre.kernel.if %c {
      %x = vyre.kernel.load %a[%zero] : ui32
      %y = vyre.kernel.add %x, %i : ui32
      vyre.kernel.store %a[%zero], %y : ui32
    }
    vyre.kernel.continue
  }
  %z = vyre.kernel.load %a[%zero] : ui32
  vyre.kernel.store %out[%n], %z : ui32
}

// -----

// A triangular nest is unrolled, and a table's element is an index like any other constant.
// CHECK-LABEL: func "unrolled"
// CHECK-NOT:   {{alloc|table|for|load}}
// CHECK:       store %out[%n], %n
vyre.kernel.func "unrolled"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(1) {
  %a = vyre.kernel.alloc "a" : !vyre.kernel.buffer<ui32, private, 4>
  %order = vyre.kernel.table "order" "0x010300" : !vyre.kernel.buffer<ui8, read, 3>
  %zero = vyre.kernel.constant 0 : ui32
  %three = vyre.kernel.constant 3 : ui32
  vyre.kernel.for %i = %zero to %three {
    vyre.kernel.for %j = %zero to %i {
      %k = vyre.kernel.load %order[%j] : ui32
      vyre.kernel.store %a[%k], %n : ui32
      vyre.kernel.continue
    }
    vyre.kernel.continue
  }
  %z = vyre.kernel.load %a[%three] : ui32
  vyre.kernel.store %out[%n], %z : ui32
}

// -----

// One index is not known, so the loop stays. It fills the array, which needs no zeros.
// CHECK-LABEL: func "filled"
// CHECK:       alloc "a" uninitialized
// CHECK-NOT:   clear
// CHECK:       vyre.kernel.for
vyre.kernel.func "filled"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(1) {
  %a = vyre.kernel.alloc "a" : !vyre.kernel.buffer<ui32, private, 4>
  %zero = vyre.kernel.constant 0 : ui32
  %four = vyre.kernel.constant 4 : ui32
  vyre.kernel.clear %a
  vyre.kernel.for %i = %zero to %four {
    vyre.kernel.store %a[%i], %i : ui32
    vyre.kernel.continue
  }
  %z = vyre.kernel.load %a[%n] : ui32
  vyre.kernel.store %out[%n], %z : ui32
}

// -----

// The last element may be read as zero: the `clear` stays, and stands for the first zeros too.
// CHECK-LABEL: func "one_short"
// CHECK:       alloc "a" uninitialized
// CHECK:       clear
vyre.kernel.func "one_short"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(1) {
  %a = vyre.kernel.alloc "a" : !vyre.kernel.buffer<ui32, private, 5>
  %zero = vyre.kernel.constant 0 : ui32
  %four = vyre.kernel.constant 4 : ui32
  vyre.kernel.clear %a
  vyre.kernel.for %i = %zero to %four {
    vyre.kernel.store %a[%i], %i : ui32
    vyre.kernel.continue
  }
  %z = vyre.kernel.load %a[%n] : ui32
  vyre.kernel.store %out[%n], %z : ui32
}

// -----

// A `length` in another dialect's region does not outlive its array.
// CHECK-LABEL: func "foreign_length"
// CHECK-NOT:   alloc
// CHECK:       vyre.kernel.constant 4
vyre.kernel.func "foreign_length"(%out: !vyre.kernel.buffer<ui32, read_write>, %c: i1) workgroup(1) {
  %a = vyre.kernel.alloc "a" : !vyre.kernel.buffer<ui32, private, 4>
  scf.if %c {
    %n = vyre.kernel.length %a
    vyre.kernel.store %out[%n], %n : ui32
  }
}
