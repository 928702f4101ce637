// RUN: vyre-opt %s -p vyre-convert-to-ptx -t ptx | filecheck %s

// Only a sum that cannot wrap becomes the address's own offset.
vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write>, %i: ui32) workgroup(32) {
  %three = vyre.kernel.constant 3 : ui32
  %exact = vyre.kernel.add no_wrap %i, %three : ui32
  vyre.kernel.store in_bounds %a[%exact], %i : ui32
  %five = vyre.kernel.constant 5 : ui32
  %wrapping = vyre.kernel.add %i, %five : ui32
  vyre.kernel.store in_bounds %a[%wrapping], %i : ui32
}

// CHECK: st.global.u32 [%rd{{[0-9]+}}+12],
// CHECK: st.global.u32 [%rd{{[0-9]+}}],
