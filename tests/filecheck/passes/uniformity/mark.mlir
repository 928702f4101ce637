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
