// RUN: vyre-opt %s -p vyre-guard-bounds,vyre-guard-bounds | filecheck %s

vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write, 4>, %i: ui32, %active: i1) workgroup(1) {
  %three = vyre.kernel.constant 3 : ui32
  %declared = vyre.kernel.load %a[%three] : ui32
  %promised = vyre.kernel.load in_bounds %a[%i] : ui32
  vyre.kernel.store %a[%i], %declared if %active : ui32
  %x, %y = vyre.kernel.load_vector %a[%i] : 2 x ui32
}

// CHECK:      %declared = vyre.kernel.load in_bounds %a[%three] : ui32
// CHECK-NEXT: %promised = vyre.kernel.load in_bounds %a[%i] : ui32
// CHECK-NEXT: [[LENGTH:%.*]] = vyre.kernel.length %a
// CHECK-NEXT: [[INSIDE:%.*]] = vyre.kernel.lt %i, [[LENGTH]] : ui32
// CHECK-NEXT: [[BOTH:%.*]] = vyre.kernel.and [[INSIDE]], %active : i1
// CHECK-NEXT: vyre.kernel.store in_bounds %a[%i], %declared if [[BOTH]] : ui32
// CHECK:      %x, %y = vyre.kernel.if
// CHECK-NEXT:   vyre.kernel.load_vector in_bounds %a[%i]
// CHECK:      } else {
// CHECK-COUNT-2: vyre.kernel.load in_bounds %a[{{.*}}] if
