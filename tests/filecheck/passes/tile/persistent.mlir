// RUN: vyre-opt %s -p 'vyre-tile-plan{sm=90},vyre-tile-assign-layouts{sm=90},vyre-tile-place{sm=90}' > %t
// RUN: vyre-opt %t -p 'vyre-tile-pipeline{sm=90},vyre-tile-allocate{sm=90}' | filecheck %s
// RUN: vyre-opt %t -p 'vyre-tile-pipeline{sm=90 memory=140000}' | filecheck %s --check-prefix SMALL

// The rings and the first prologue leave both loops, and the sums get memory of their own.
// CHECK:         alloc() slots = 3 by = "tensor" {offset = #vyre<natural 163840>
// CHECK:         alloc() slots = 3 by = "tensor" {offset = #vyre<natural 0>
// CHECK-COUNT-4: vyre.tile.copy
// CHECK:         vyre.kernel.for %t
// CHECK-NOT:       vyre.tile.copy
// CHECK:           vyre.kernel.for %i
// CHECK:             drain() later = 1
// CHECK-COUNT-2:     vyre.tile.copy
// CHECK:             vyre.kernel.continue
// CHECK-COUNT-4:   vyre.tile.copy
// CHECK:           drain(%sums) later = 0
// CHECK:           await_stores()
// CHECK-NEXT:      vyre.tile.stage({{.*}}offset = #vyre<natural 98304>
// CHECK-NEXT:      vyre.tile.store({{.*}} in_flight
// CHECK:         await_stores()

// SMALL:     vyre.kernel.for %t
// SMALL:       alloc() slots = 2
// SMALL-NOT: await_stores

vyre.kernel.func "persistent"(
    %a: !vyre.kernel.buffer<ui16, read> as {dtype = "float16", aligned_rows = true, whole_rows = true},
    %b: !vyre.kernel.buffer<ui16, read> as {dtype = "float16", aligned_rows = true, whole_rows = true},
    %c: !vyre.kernel.buffer<ui16, read_write> as {dtype = "float16", aligned_rows = true, whole_rows = true},
    %n: ui32, %steps: ui32) workgroup(256) subnormals {
  %zero = vyre.kernel.constant 0 : ui32
  %one = vyre.kernel.constant 1 : ui32
  %depth = vyre.kernel.constant 64 : ui32
  %height = vyre.kernel.constant 128 : ui32
  %nought = vyre.kernel.constant 0.0 : f32
  vyre.kernel.for %t = %zero to %steps {
    %row = vyre.kernel.mul %t, %height : ui32
    %zeros = vyre.tile.full(%nought) : !vyre.tile.tile<128 x 256 x f32>
    %sums = vyre.kernel.for %i = %zero to %steps (%total = %zeros) {
      %k = vyre.kernel.mul %i, %depth : ui32
      %x = vyre.tile.load(%a[%row, %k] in [%n, %n] by [%n, %one] from %zero, %zero) axes = "rc" in_bounds : !vyre.tile.tile<128 x 64 x f16>
      %y = vyre.tile.load(%b[%k, %zero] in [%n, %n] by [%n, %one] from %zero, %zero) axes = "rc" in_bounds : !vyre.tile.tile<64 x 256 x f16>
      %next = vyre.tile.dot(%x, %y, %total) : !vyre.tile.tile<128 x 256 x f32>
      vyre.kernel.continue %next
    }
    %halves = vyre.tile.map(%sums) : !vyre.tile.tile<128 x 256 x f16> {
    ^bb0(%sum: f32):
      %half = vyre.kernel.to_f16 %sum : f32
      vyre.tile.yield(%half)
    }
    vyre.tile.store(%c[%row, %zero] in [%n, %n] by [%n, %one] from %zero, %halves) axes = "rc" in_bounds
    vyre.kernel.continue
  }
}
