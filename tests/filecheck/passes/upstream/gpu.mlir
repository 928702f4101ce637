// RUN: vyre-opt %s -p vyre-convert-upstream,vyre-simplify,vyre-dce | filecheck %s

gpu.module @kernels {
  // What a type leaves dynamic is an argument, and a view is arithmetic.
  // CHECK-LABEL: "views"(%a: !vyre.kernel.buffer<ui16, read> as {dtype = "float16"}, %a.extent0: ui32,
  // CHECK-SAME:  %b: !vyre.kernel.buffer<ui8, read_write>, %b.offset: ui32, %b.stride0: ui32) workgroup(4, 1, 1) subnormals
  // CHECK:       %[[AT:.*]] = vyre.kernel.linearize
  // CHECK-NEXT:  load %a[%[[AT]]]
  // CHECK-NEXT:  from_f16
  // CHECK:       by [%b.stride0] from %b.offset
  gpu.func @views(%a: memref<?x8xf16>, %b: memref<4xi1, strided<[?], offset: ?>>) kernel attributes {known_block_size = array<i32: 4, 1, 1>} {
    %t = gpu.thread_id x
    %column = memref.subview %a[%t, 2] [4, 1] [1, 1] : memref<?x8xf16> to memref<4xf16, strided<[8], offset: ?>>
    %x = memref.load %column[%t] : memref<4xf16, strided<[8], offset: ?>>
    %nan = math.isnan %x : f16
    memref.store %nan, %b[%t] : memref<4xi1, strided<[?], offset: ?>>
    gpu.return
  }

  // CHECK-LABEL: "memory"(%sum: !vyre.kernel.buffer<ui32, read_write, 1> as {dtype = "float32"})
  // CHECK-DAG:   alloc "own" : !vyre.kernel.buffer<f32, private, 2>
  // CHECK-DAG:   table "table" "0x0000803F00000040"
  // CHECK-DAG:   alloc "tile" : !vyre.kernel.buffer<f32, workgroup, 64>
  // CHECK:       atomic add_float %sum
  // CHECK:       loop
  // CHECK:       compare_exchange %sum
  memref.global constant @table : memref<2xf32> = dense<[1.0, 2.0]>
  gpu.func @memory(%sum: memref<f32>) workgroup(%tile : memref<2x32xf32, 3>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %table = memref.get_global @table : memref<2xf32>
    %own = memref.alloca() : memref<2xf32>
    %v = affine.vector_load %table[0] : memref<2xf32>, vector<2xf32>
    affine.vector_store %v, %own[0] : memref<2xf32>, vector<2xf32>
    %y = affine.load %own[1] : memref<2xf32>
    affine.store %y, %tile[1, 0] : memref<2x32xf32, 3>
    %x = affine.load %tile[1, 1] : memref<2x32xf32, 3>
    %0 = memref.atomic_rmw addf %x, %sum[] : (f32, memref<f32>) -> f32
    %1 = memref.atomic_rmw mulf %x, %sum[] : (f32, memref<f32>) -> f32
    gpu.return
  }

  // CHECK-LABEL: "subgroups"
  // CHECK:       alloc "partials" uninitialized : !vyre.kernel.buffer<f32, workgroup, 2>
  // CHECK:       %[[OTHER:.*]] = vyre.kernel.subgroup_shuffle %x
  // CHECK-NEXT:  %y = vyre.kernel.select %valid, %[[OTHER]], %x
  // CHECK-NEXT:  subgroup_reduce add %y
  // CHECK:       barrier
  // CHECK:       print "{:5.2f}\C2\B0"(%all : f32)
  gpu.func @subgroups(%x: f32, %n: i32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %y, %valid = gpu.shuffle xor %x, %n, %n : f32
    %z = gpu.subgroup_reduce add %y : (f32) -> f32
    %all = gpu.all_reduce maxnumf %z uniform {} : (f32) -> f32
    gpu.printf "%5.2f\C2\B0\n", %all : f32
    gpu.return
  }

  // CHECK-LABEL: "accumulator"
  // CHECK:       %s = vyre.kernel.load %sum
  // CHECK-NEXT:  %[[TOTAL:.*]] = vyre.kernel.for
  // CHECK-NOT:   %sum
  // CHECK:       continue %t
  // CHECK:       store %sum[{{.*}}], %[[TOTAL]]
  gpu.func @accumulator(%a: memref<64xf32>, %sum: memref<f32>) kernel attributes {known_block_size = array<i32: 1, 1, 1>} {
    affine.for %k = 0 to 64 {
      %x = affine.load %a[%k] : memref<64xf32>
      %s = affine.load %sum[] : memref<f32>
      %t = arith.addf %s, %x : f32
      affine.store %t, %sum[] : memref<f32>
    }
    gpu.return
  }
}
