// adv_signed_buffer_arith, of the family SignedBufferArithmetic: a signed load, masked and shifted.
// RUN: vyre-opt %s -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %s -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %s -t spirv | filecheck %s --check-prefix=SPIRV

vyre.kernel.func "adv_signed_buffer_arith"(%src: !vyre.kernel.buffer<si32, read, 4>, %out: !vyre.kernel.buffer<ui32, read_write, 4>) workgroup(1) {
  %zero = vyre.kernel.constant 0 : ui32
  %one = vyre.kernel.constant 1 : ui32
  %three = vyre.kernel.constant 3 : ui32
  %mask = vyre.kernel.constant 255 : ui32
  %signed = vyre.kernel.load %src[%zero] : si32
  %word = vyre.kernel.to_u32 %signed : si32
  %low = vyre.kernel.and %word, %mask : ui32
  %shifted = vyre.kernel.shr %low, %three : ui32
  %result = vyre.kernel.add %shifted, %one : ui32
  vyre.kernel.store %out[%zero], %result : ui32
}

// PTX:   ld.global.nc.s32
// PTX:   and.b32
// PTX:   shr.u32
// WGSL:  array<i32>
// WGSL:  {{ & }}
// WGSL:  {{ >> }}
// SPIRV: OpBitwiseAnd
// SPIRV: OpShiftRightLogical
