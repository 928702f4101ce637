// RUN: vyre-opt %s -p 'vyre-tile-plan{sm=90}' | filecheck %s --check-prefix PLAN
// RUN: vyre-opt %s -p 'vyre-tile-plan{sm=90},vyre-tile-assign-layouts{sm=90}' > %t.1
// RUN: vyre-opt %t.1 -p 'vyre-tile-place{sm=90}' > %t.2
// RUN: vyre-opt %t.2 -p 'vyre-tile-pipeline{sm=90}' > %t.3
// RUN: vyre-opt %t.3 -p 'vyre-tile-allocate{sm=90}' > %t.4
// RUN: vyre-opt %t.4 -p 'vyre-tile-distribute{sm=90}' | filecheck %s --check-prefix SM90
// RUN: filecheck %s --check-prefix LAYOUTS < %t.1
// RUN: filecheck %s --check-prefix PLACE < %t.2
// RUN: filecheck %s --check-prefix PIPELINE < %t.3
// RUN: filecheck %s --check-prefix ALLOCATE < %t.4
// RUN: vyre-opt %s -p 'vyre-lower-tiles{sm=80}' | filecheck %s --check-prefix SM80
// RUN: vyre-opt %s -p vyre-tile-plan | filecheck %s --check-prefix PLAIN
// RUN: ! vyre-opt %s -p vyre-tile-place 2> %t.error
// RUN: filecheck %s --check-prefix ORDER < %t.error

// PLAN:      %[[A:.*]] = vyre.tile.stage(%x)
// PLAN-NEXT: %[[B:.*]] = vyre.tile.stage(%y)
// PLAN-NEXT: dot(%[[A]], %[[B]], %total) by = "wgmma"

// LAYOUTS:     full(%nought) : !vyre.tile.tile<128 x 256 x f32, threads<c2, c4, r1, r2, r4, r16, r32, r64>>
// LAYOUTS:     <128 x 64 x f16, threads<c8, c16, c32, r1, r2, r4, r8, r16>>
// LAYOUTS-NOT: vyre.tile.convert

// PLACE:     vyre.kernel.for
// PLACE-NOT: vyre.tile.load
// PLACE:     alloc() slots = 1 by = "tensor" : !vyre.tile.tile<128 x 64 x f16, swizzled<c>>
// PLACE:     vyre.tile.copy(%a[%zero, %k]
// PLACE:     vyre.tile.stage(%sums) : !vyre.tile.tile<128 x 256 x f32, swizzled<c>>

// PIPELINE:         alloc() slots = 4
// PIPELINE-COUNT-6: vyre.tile.copy
// PIPELINE:         vyre.kernel.for
// PIPELINE:         by = "wgmma" in_flight
// PIPELINE-NEXT:    drain() later = 1
// PIPELINE:         vyre.tile.copy(%a{{.*}}%previous
// PIPELINE:         drain(%sums) later = 0

// The sums are staged where the rings were.
// ALLOCATE: offset = #vyre<natural 131072>{{.*}}128 x 64 x f16
// ALLOCATE: offset = #vyre<natural 0>{{.*}}64 x 256 x f16
// ALLOCATE: vyre.tile.stage({{.*}}offset = #vyre<natural 0>

// SM90:     vyre.ptx.tensor_load
// SM90:     vyre.ptx.wgmma(
// SM90:     vyre.ptx.tensor_store
// SM90-NOT: !vyre.tile.tile

// SM80:     vyre.ptx.cp_async
// SM80:     vyre.ptx.ldmatrix
// SM80:     vyre.ptx.mma
// SM80-NOT: wgmma

// The operands are widened, and so fit only a part at a time.
// PLAIN: vyre.tile.stage({{.*}} : !vyre.tile.tile<128 x 16 x f32>
// PLAIN: by = "fma"

// ORDER: `vyre-tile-place` works on what `vyre-tile-assign-layouts` leaves

vyre.kernel.func "product"(
    %a: !vyre.kernel.buffer<ui16, read> as {dtype = "float16", aligned_rows = true, whole_rows = true},
    %b: !vyre.kernel.buffer<ui16, read> as {dtype = "float16", aligned_rows = true, whole_rows = true},
    %c: !vyre.kernel.buffer<f32, read_write> as {aligned_rows = true, whole_rows = true},
    %n: ui32, %steps: ui32) workgroup(256) subnormals {
  %zero = vyre.kernel.constant 0 : ui32
  %one = vyre.kernel.constant 1 : ui32
  %depth = vyre.kernel.constant 64 : ui32
  %nought = vyre.kernel.constant 0.0 : f32
  %zeros = vyre.tile.full(%nought) : !vyre.tile.tile<128 x 256 x f32>
  %sums = vyre.kernel.for %i = %zero to %steps (%total = %zeros) {
    %k = vyre.kernel.mul %i, %depth : ui32
    %x = vyre.tile.load(%a[%zero, %k] in [%n, %n] by [%n, %one] from %zero, %zero) axes = "rc" in_bounds : !vyre.tile.tile<128 x 64 x f16>
    %y = vyre.tile.load(%b[%k, %zero] in [%n, %n] by [%n, %one] from %zero, %zero) axes = "rc" in_bounds : !vyre.tile.tile<64 x 256 x f16>
    %next = vyre.tile.dot(%x, %y, %total) : !vyre.tile.tile<128 x 256 x f32>
    vyre.kernel.continue %next
  }
  vyre.tile.store(%c[%zero, %zero] in [%n, %n] by [%n, %one] from %zero, %sums) axes = "rc" in_bounds
}
