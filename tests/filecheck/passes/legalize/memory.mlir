// RUN: vyre-opt %s -p vyre-zero-workgroup-memory,vyre-zero-workgroup-memory,vyre-split-vectors,vyre-expand-atomics | filecheck %s

vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write> as {alignment = 8}, %i: ui32) workgroup(64) {
  %written = vyre.kernel.alloc "written" uninitialized : !vyre.kernel.buffer<ui32, workgroup, 64>
  %small = vyre.kernel.alloc "small" : !vyre.kernel.buffer<ui32, workgroup, 70>
  %large = vyre.kernel.alloc "large" : !vyre.kernel.buffer<f32, workgroup, 4096>
  %x, %y = vyre.kernel.load_vector %a[%i] : 2 x ui32
  %old = vyre.kernel.atomic nand %a[%i], %x : ui32
}

// CHECK-NOT:  alignment
// CHECK:      %small = vyre.kernel.alloc "small" uninitialized
// CHECK:      vyre.kernel.store in_bounds %small[{{%[0-9]+}}], {{%[0-9]+}} : ui32
// CHECK:      vyre.kernel.store in_bounds %small[{{.*}}], {{.*}} if
// CHECK:      vyre.kernel.for
// CHECK:        vyre.kernel.store in_bounds %large
// CHECK:      vyre.kernel.barrier
// CHECK-NEXT: %written = vyre.kernel.alloc
// CHECK-NOT:  vyre.kernel.barrier
// CHECK:      %x = vyre.kernel.load %a[%i]
// CHECK-NEXT: %y = vyre.kernel.load %a
// CHECK:      vyre.kernel.load relaxed %a[%i]
// CHECK-NEXT: %old = vyre.kernel.loop
// CHECK:        vyre.kernel.compare_exchange %a[%i]
