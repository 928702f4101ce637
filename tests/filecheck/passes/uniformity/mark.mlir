// RUN: vyre-opt %s -p vyre-mark-uniform | filecheck %s

vyre.kernel.func "k"(%n: ui32) workgroup(64) {
  %half = vyre.kernel.constant 32 : ui32
  %lane = vyre.kernel.id linear 0
  %first = vyre.kernel.lt %lane, %half : ui32
  %some = vyre.kernel.lt %lane, %n : ui32
  // CHECK: if %first attributes {uniform} {
  vyre.kernel.if %first {}
  // CHECK: if %some {
  vyre.kernel.if %some attributes {uniform} {}
  // CHECK: to %n attributes {uniform} {
  vyre.kernel.for %i = %half to %n { vyre.kernel.continue }
  // CHECK: to %n {
  vyre.kernel.for %j = %lane to %n { vyre.kernel.continue }
}

// A 64-bit shift by 32 is no shift by 0: the offset is no multiple of 32, and splits a subgroup.
vyre.kernel.func "wide"(%n: ui64) workgroup(64) {
  %half = vyre.kernel.constant 32 : ui64
  %id = vyre.kernel.id linear 0
  %wide = vyre.kernel.to_u64 %id : ui32
  %shifted = vyre.kernel.shl %n, %half : ui64
  %offset = vyre.kernel.sub %shifted, %n : ui64
  %moved = vyre.kernel.add %wide, %offset : ui64
  %bit = vyre.kernel.and %moved, %half : ui64
  %split = vyre.kernel.eq %bit, %half : ui64
  // CHECK: if %split {
  vyre.kernel.if %split {}
}
