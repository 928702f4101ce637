// Views, globals, atomics and narrow elements, shared between the host and kernels.
#id = affine_map<(i, j) -> (i, j)>
memref.global "private" constant @table : memref<4xi16> = dense<[300, -2, 7, -32768]>
memref.global "private" @counts : memref<4xi32> = dense<1>
func.func private @printMemrefF32(memref<*xf32>)
func.func private @printMemrefI32(memref<*xi32>)

func.func @show(%m: memref<?x?xf32, strided<[?, ?], offset: ?>>) {
  %u = memref.cast %m : memref<?x?xf32, strided<[?, ?], offset: ?>> to memref<*xf32>
  call @printMemrefF32(%u) : (memref<*xf32>) -> ()
  return
}

func.func @double(%from: memref<?xf32, strided<[?], offset: ?>>, %to: memref<?xf32, strided<[?], offset: ?>>) {
  linalg.add ins(%from, %from : memref<?xf32, strided<[?], offset: ?>>, memref<?xf32, strided<[?], offset: ?>>) outs(%to : memref<?xf32, strided<[?], offset: ?>>)
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c6 = arith.constant 6 : index
  %m = memref.alloc(%c4, %c6) : memref<?x?xf32>
  linalg.generic {indexing_maps = [#id], iterator_types = ["parallel", "parallel"]} outs(%m : memref<?x?xf32>) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %k = affine.apply affine_map<(i, j) -> (i * 10 + j)>(%i, %j)
    %w = arith.index_castui %k : index to i8
    %f = arith.uitofp %w : i8 to f32
    linalg.yield %f : f32
  }
  %whole = memref.cast %m : memref<?x?xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>

  // Each column from the one before it: views of one allocation that do not overlap.
  scf.for %j = %c1 to %c4 step %c1 {
    %k = arith.subi %j, %c1 : index
    %from = memref.subview %whole[0, %k] [%c4, 1] [1, 1] : memref<?x?xf32, strided<[?, ?], offset: ?>> to memref<?xf32, strided<[?], offset: ?>>
    %to = memref.subview %whole[0, %j] [%c4, 1] [1, 1] : memref<?x?xf32, strided<[?, ?], offset: ?>> to memref<?xf32, strided<[?], offset: ?>>
    func.call @double(%from, %to) : (memref<?xf32, strided<[?], offset: ?>>, memref<?xf32, strided<[?], offset: ?>>) -> ()
    func.call @double(%to, %to) : (memref<?xf32, strided<[?], offset: ?>>, memref<?xf32, strided<[?], offset: ?>>) -> ()
  }
  %turned = memref.transpose %whole (i, j) -> (j, i) : memref<?x?xf32, strided<[?, ?], offset: ?>> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  call @show(%turned) : (memref<?x?xf32, strided<[?, ?], offset: ?>>) -> ()

  %back = arith.constant -2 : index
  %reversed = memref.reinterpret_cast %m to offset: [%c6], sizes: [%c2, %c4], strides: [%c6, %back] : memref<?x?xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  %copy = memref.alloc() : memref<2x4xf32>
  memref.copy %reversed, %copy : memref<?x?xf32, strided<[?, ?], offset: ?>> to memref<2x4xf32>
  %flat = memref.collapse_shape %copy [[0, 1]] : memref<2x4xf32> into memref<8xf32>
  %cube = memref.expand_shape %flat [[0, 1, 2]] output_shape [2, 2, 2] : memref<8xf32> into memref<2x2x2xf32>
  %0 = memref.cast %cube : memref<2x2x2xf32> to memref<*xf32>
  call @printMemrefF32(%0) : (memref<*xf32>) -> ()
  %rank = memref.rank %0 : memref<*xf32>
  vector.print %rank : index
  %meta:6 = memref.extract_strided_metadata %turned : memref<?x?xf32, strided<[?, ?], offset: ?>> -> memref<f32>, index, index, index, index, index
  vector.print %meta#5 : index

  // Two typed views of some bytes, updated atomically.
  %bytes = memref.alloc() : memref<64xi8>
  %c16 = arith.constant 16 : index
  %sums = memref.view %bytes[%c16][] : memref<64xi8> to memref<4xf32>
  %halves = memref.alloc() : memref<4x6xf16>
  %flags = memref.alloc() : memref<4x6xi1>
  %one = arith.constant 1.0 : f32
  linalg.fill ins(%one : f32) outs(%sums : memref<4xf32>)
  scf.parallel (%i, %j) = (%c0, %c0) to (%c4, %c6) step (%c1, %c1) {
    %table = memref.get_global @table : memref<4xi16>
    %counts = memref.get_global @counts : memref<4xi32>
    %x = memref.load %m[%i, %j] : memref<?x?xf32>
    %k = arith.remui %j, %c4 : index
    %t = memref.load %table[%k] : memref<4xi16>
    %wide = arith.extsi %t : i16 to i32
    %a = memref.atomic_rmw addf %x, %sums[%i] : (f32, memref<4xf32>) -> f32
    %b = memref.generic_atomic_rmw %counts[%k] : memref<4xi32> {
    ^bb0(%old: i32):
      %new = arith.subi %old, %wide : i32
      memref.atomic_yield %new : i32
    }
    %third = arith.constant 0.333 : f16
    %h = arith.truncf %x : f32 to f16
    %scaled = arith.mulf %h, %third : f16
    memref.store %scaled, %halves[%i, %j] : memref<4x6xf16>
    %odd = arith.trunci %t : i16 to i1
    memref.store %odd, %flags[%i, %j] : memref<4x6xi1>
  }
  %v = vector.load %sums[%c0] : memref<4xf32>, vector<4xf32>
  vector.print %v : vector<4xf32>
  %counts = memref.get_global @counts : memref<4xi32>
  %1 = memref.cast %counts : memref<4xi32> to memref<*xi32>
  call @printMemrefI32(%1) : (memref<*xi32>) -> ()
  %h = vector.load %halves[%c2, %c0] : memref<4x6xf16>, vector<6xf16>
  %wide = arith.extf %h : vector<6xf16> to vector<6xf32>
  %total = vector.reduction <add>, %wide, %one : vector<6xf32> into f32
  %put = vector.insert %total, %wide[%rank] : f32 into vector<6xf32>
  %even, %odd = vector.deinterleave %put : vector<6xf32> -> vector<3xf32>
  %swapped = vector.interleave %odd, %even : vector<3xf32> -> vector<6xf32>
  %rows = vector.shape_cast %swapped : vector<6xf32> to vector<2x3xf32>
  %columns = vector.transpose %rows, [1, 0] : vector<2x3xf32> to vector<3x2xf32>
  vector.print %columns : vector<3x2xf32>
  %mixed = vector.shuffle %put, %v [7, 3, 0] : vector<6xf32>, vector<4xf32>
  vector.print %mixed : vector<3xf32>
  %flag = memref.load %flags[%c1, %c2] : memref<4x6xi1>
  vector.print %flag : i1

  // The host swaps two buffers, and writes between launches.
  %other = memref.alloc(%c4, %c6) : memref<?x?xf32>
  %last:2 = scf.for %k = %c1 to %c4 step %c1 iter_args(%old = %m, %new = %other) -> (memref<?x?xf32>, memref<?x?xf32>) {
    memref.store %one, %old[%k, %k] : memref<?x?xf32>
    linalg.sqrt ins(%old : memref<?x?xf32>) outs(%new : memref<?x?xf32>)
    scf.yield %new, %old : memref<?x?xf32>, memref<?x?xf32>
  }
  %2 = memref.cast %last#0 : memref<?x?xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  call @show(%2) : (memref<?x?xf32, strided<[?, ?], offset: ?>>) -> ()
  vector.print str "done\n"
  memref.dealloc %other : memref<?x?xf32>
  return
}
