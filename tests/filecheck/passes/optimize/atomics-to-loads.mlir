// RUN: vyre-opt %s -p vyre-atomics-to-loads | filecheck %s

// Only an update that changes nothing is a load.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  %read = vyre.kernel.atomic or %a[%x], %zero : ui32
  %cleared = vyre.kernel.atomic and %a[%read], %zero : ui32
  vyre.kernel.store %a[%x], %cleared : ui32
}

// CHECK-LABEL: "case 1"
// CHECK: %read = vyre.kernel.load relaxed %a[%x]
// CHECK-NEXT: %cleared = vyre.kernel.atomic and

// With a fence, it stays an update.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  %read = vyre.kernel.atomic or %a[%x], %zero : ui32
  %cleared = vyre.kernel.atomic and %a[%read], %zero : ui32
  vyre.kernel.store %a[%x], %cleared : ui32
  vyre.kernel.fence grid
}

// CHECK-LABEL: "case 2"
// CHECK: %read = vyre.kernel.atomic or
