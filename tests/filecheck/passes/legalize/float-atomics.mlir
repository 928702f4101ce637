// RUN: vyre-opt %s -p vyre-lower,vyre-expand-atomics | filecheck %s
// RUN: vyre-opt %s -t ptx -o %t.ptx && ptxas -arch=sm_80 %t.ptx -o %t.cubin && filecheck %s --check-prefix PTX < %t.ptx

vyre.program.kernel workgroup(64) {
  vyre.program.buffer "narrow" read_write : f32
  vyre.program.buffer "wide" read_write binding 1 : f64
  %i = vyre.program.subgroup_size
  %half = vyre.program.literal 0.5 : f32
  %old = vyre.program.atomic add_float "narrow"[%i], %half
  %widened = vyre.program.cast %old to f64
  %unused = vyre.program.atomic add_float "wide"[%i], %widened
}

// The buffers hold the floats' bits, and the loop compares those, so that a NaN cannot keep it going.
// CHECK:      %narrow: !vyre.kernel.buffer<ui32, read_write>
// CHECK-SAME: %wide: !vyre.kernel.buffer<ui64, read_write>
// CHECK:      vyre.kernel.loop
// CHECK:        vyre.kernel.add {{.*}} : f32
// CHECK:        vyre.kernel.compare_exchange %narrow
// CHECK:        vyre.kernel.eq {{.*}} : ui32
// CHECK:      vyre.kernel.loop
// CHECK:        vyre.kernel.compare_exchange %wide

// PTX: atom.relaxed.gpu.global.add.f32
// PTX: red.relaxed.gpu.global.add.f64
