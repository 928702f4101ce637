// RUN: vyre-opt %s -p vyre-convert-to-ptx -t ptx | filecheck %s

// Only the product whose high half is wanted too is wide.
vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %y: ui32) workgroup(32) {
  %high = vyre.kernel.mul_high %x, %y : ui32
  %low = vyre.kernel.mul %y, %x : ui32
  %both = vyre.kernel.mul no_wrap %high, %low : ui32
  vyre.kernel.store in_bounds %a[%x], %both : ui32
}

// CHECK:      mul.wide.u32 p, {{.*}} mov.b64 {_, %r
// CHECK-NEXT: mul.wide.u32 p, {{.*}}, _}, p;
// CHECK-NEXT: mul.lo.u32
