// RUN: vyre-opt %s -p vyre-convert-to-ptx -t ptx | filecheck %s
// RUN: vyre-opt %s -p vyre-ptx-exact-floats,vyre-ptx-exact-floats | filecheck %s --check-prefix=FLOATS
// RUN: vyre-opt %s -p vyre-convert-to-ptx -t ptx -o %t.ptx && ptxas -arch=sm_80 %t.ptx -o %t.cubin

vyre.kernel.func "k"(%bytes: !vyre.kernel.buffer<si8, read>, %words: !vyre.kernel.buffer<si32, read_write>, %floats: !vyre.kernel.buffer<f32, read_write>, %x: f32) workgroup(32) {
  %i = vyre.kernel.id global 0
  %byte = vyre.kernel.load %bytes[%i] : si32
  %stale = vyre.kernel.load stale_ok %words[%i] : si32
  %flag = vyre.kernel.load acquire %words[%i] : si32
  %old = vyre.kernel.atomic min %words[%i], %byte : si32
  %swapped = vyre.kernel.compare_exchange %words[%i], %old, %stale : si32
  vyre.kernel.fence grid
  vyre.kernel.store release %words[%i], %flag : si32
  %sum = vyre.kernel.add %x, %x : f32
  %product = vyre.kernel.mul %sum, %x : f32
  vyre.kernel.store %floats[%i], %product : f32
}

// An index is widened before it is scaled, and a masked load leaves a zero.
// CHECK:      mad.wide.u32 [[ADDRESS:%rd[0-9]+]], {{%r[0-9]+}}, 1,
// CHECK-NEXT: mov.b32 [[BYTE:%r[0-9]+]], 0;
// CHECK-NEXT: @%p{{[0-9]+}} ld.global.nc.s8 [[BYTE]], {{.}}[[ADDRESS]]];
// CHECK:      ld.global.s32
// CHECK:      ld.acquire.gpu.global.s32
// CHECK:      atom.relaxed.gpu.global.min.s32
// CHECK:      atom.relaxed.gpu.global.cas.b32
// CHECK:      fence.acq_rel.gpu;
// CHECK:      st.release.gpu.global.s32
// CHECK:      mul.rn.f32
// CHECK:      0x7FC00000
// CHECK:      st.global.f32

// FLOATS:      vyre.kernel.store release %words[%i], %flag
// FLOATS-NEXT: %sum = vyre.kernel.add %x, %x
// FLOATS-NEXT: [[ZERO:%.*]] = vyre.kernel.constant -0.0
// FLOATS-NEXT: [[FLUSHED:%.*]] = vyre.kernel.add %x, [[ZERO]]
// FLOATS-NEXT: %product = vyre.kernel.mul %sum, [[FLUSHED]]
// FLOATS-NEXT: [[BITS:%.*]] = vyre.kernel.bits %product
// FLOATS-NEXT: [[CANONICAL:%.*]] = vyre.kernel.from_bits [[BITS]]
// FLOATS-NEXT: vyre.kernel.store %floats[%i], [[CANONICAL]]
