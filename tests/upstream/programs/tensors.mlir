// Tensors as front ends print them: named ops, shape ops, dynamic extents, and values used twice.
#id = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#column = affine_map<(i, j) -> (j)>
module @jit_model attributes {mhlo.num_partitions = 1 : i32, torch.debug_module_name = "Model"} {
  func.func private @printMemrefF32(tensor<*xf32> {bufferization.access = "read"})
  func.func private @printMemrefI64(tensor<*xi64> {bufferization.access = "read"})

  func.func private @show(%t: tensor<?x?xf32>) {
    %u = tensor.cast %t : tensor<?x?xf32> to tensor<*xf32>
    call @printMemrefF32(%u) : (tensor<*xf32>) -> ()
    return
  }

  func.func private @dense(%x: tensor<?x4xf32>, %bias: tensor<3xf32>) -> tensor<?x3xf32> {
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %w = arith.constant dense_resource<weights> : tensor<3x4xf32>
    %n = tensor.dim %x, %c0 : tensor<?x4xf32>
    %e = tensor.empty() : tensor<4x3xf32>
    %wt = linalg.transpose ins(%w : tensor<3x4xf32>) outs(%e : tensor<4x3xf32>) permutation = [1, 0]
    %out = tensor.empty(%n) : tensor<?x3xf32>
    %z = linalg.fill ins(%zero : f32) outs(%out : tensor<?x3xf32>) -> tensor<?x3xf32>
    %y = linalg.matmul ins(%x, %wt : tensor<?x4xf32>, tensor<4x3xf32>) outs(%z : tensor<?x3xf32>) -> tensor<?x3xf32>
    %b = linalg.broadcast ins(%bias : tensor<3xf32>) outs(%out : tensor<?x3xf32>) dimensions = [0]
    %s = linalg.add ins(%y, %b : tensor<?x3xf32>, tensor<?x3xf32>) outs(%out : tensor<?x3xf32>) -> tensor<?x3xf32>
    %r = linalg.max ins(%s, %z : tensor<?x3xf32>, tensor<?x3xf32>) outs(%out : tensor<?x3xf32>) -> tensor<?x3xf32>
    return %r : tensor<?x3xf32>
  }

  func.func public @main() {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c3 = arith.constant 3 : index
    %nine = arith.constant 9.0 : f32
    %x = tensor.generate %c2 {
    ^bb0(%i: index, %j: index):
      %k = affine.apply affine_map<(i, j) -> (i * 5 - j)>(%i, %j)
      %w = arith.index_cast %k : index to i32
      %f = arith.sitofp %w : i32 to f32
      tensor.yield %f : f32
    } : tensor<?x4xf32>
    %bias = arith.constant dense<[0.5, -100.0, 2.0]> : tensor<3xf32>
    %y = call @dense(%x, %bias) : (tensor<?x4xf32>, tensor<3xf32>) -> tensor<?x3xf32>
    %0 = tensor.cast %y : tensor<?x3xf32> to tensor<?x?xf32>
    call @show(%0) : (tensor<?x?xf32>) -> ()

    // Slices, padding and concatenation. The source of an insertion keeps its value.
    %padded = tensor.pad %0 low[%c1, 0] high[0, 2] {
    ^bb0(%i: index, %j: index):
      tensor.yield %nine : f32
    } : tensor<?x?xf32> to tensor<?x?xf32>
    %line = tensor.extract_slice %x[1, 0] [1, 2] [1, 2] : tensor<?x4xf32> to tensor<2xf32>
    %placed = tensor.insert_slice %line into %padded[%c1, 4] [2, 1] [1, 1] : tensor<2xf32> into tensor<?x?xf32>
    %element = tensor.extract %x[%c1, %c3] : tensor<?x4xf32>
    %poked = tensor.insert %element into %placed[%c0, %c0] : tensor<?x?xf32>
    %both = tensor.concat dim(0) %padded, %poked : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
    call @show(%both) : (tensor<?x?xf32>) -> ()

    // Elementwise ops on whole tensors, in a loop that swaps two of them.
    %a = arith.constant dense<[[1.0, -2.0, 3.0], [0xFF800000, 5.0, -6.0]]> : tensor<2x3xf32>
    %ones = tensor.splat %nine : tensor<2x3xf32>
    %p, %q = scf.for %k = %c0 to %c3 step %c1 iter_args(%u = %a, %v = %ones) -> (tensor<2x3xf32>, tensor<2x3xf32>) {
      %less = arith.cmpf olt, %u, %v : tensor<2x3xf32>
      %magnitude = math.absf %u : tensor<2x3xf32>
      %sum = arith.addf %u, %v : tensor<2x3xf32>
      %next = arith.select %less, %magnitude, %sum : tensor<2x3xi1>, tensor<2x3xf32>
      scf.yield %v, %next : tensor<2x3xf32>, tensor<2x3xf32>
    }
    %flat = tensor.collapse_shape %q [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
    %turned = tensor.expand_shape %flat [[0, 1]] output_shape [3, 2] : tensor<6xf32> into tensor<3x2xf32>
    %1 = tensor.cast %turned : tensor<3x2xf32> to tensor<?x?xf32>
    call @show(%1) : (tensor<?x?xf32>) -> ()

    // A loop that inserts into what it carries, whose first value is used again afterwards.
    %filled = scf.for %k = %c0 to %c3 step %c1 iter_args(%t = %q) -> tensor<2x3xf32> {
      %column = tensor.extract_slice %t[0, %k] [2, 1] [1, 1] : tensor<2x3xf32> to tensor<2xf32>
      %doubled = arith.addf %column, %column : tensor<2xf32>
      %to = arith.subi %c2, %k : index
      %u = tensor.insert_slice %doubled into %t[0, %to] [2, 1] [1, 1] : tensor<2xf32> into tensor<2x3xf32>
      scf.yield %u : tensor<2x3xf32>
    }
    %pair = tensor.concat dim(1) %filled, %q : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x6xf32>
    %4 = tensor.cast %pair : tensor<2x6xf32> to tensor<?x?xf32>
    call @show(%4) : (tensor<?x?xf32>) -> ()

    // A maximum with its index, and a gather by that index.
    %lowest = arith.constant dense<0xFF800000> : tensor<2xf32>
    %nowhere = arith.constant dense<0> : tensor<2xi64>
    %best:2 = linalg.generic {indexing_maps = [#id, #row, #row], iterator_types = ["parallel", "reduction"]}
        ins(%a : tensor<2x3xf32>) outs(%lowest, %nowhere : tensor<2xf32>, tensor<2xi64>) {
    ^bb0(%in: f32, %max: f32, %at: i64):
      %j = linalg.index 1 : index
      %here = arith.index_cast %j : index to i64
      %m = arith.maximumf %in, %max : f32
      %better = arith.cmpf ogt, %in, %max : f32
      %where = arith.select %better, %here, %at : i64
      linalg.yield %m, %where : f32, i64
    } -> (tensor<2xf32>, tensor<2xi64>)
    %2 = tensor.cast %best#1 : tensor<2xi64> to tensor<*xi64>
    call @printMemrefI64(%2) : (tensor<*xi64>) -> ()
    %gathered = linalg.map ins(%best#1 : tensor<2xi64>) outs(%lowest : tensor<2xf32>) (%at: i64, %old: f32) {
      %j = arith.index_cast %at : i64 to index
      %v = tensor.extract %bias[%j] : tensor<3xf32>
      linalg.yield %v : f32
    }
    %start = tensor.from_elements %nine : tensor<f32>
    %total = linalg.reduce { arith.addf } ins(%gathered : tensor<2xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %3 = tensor.cast %total : tensor<f32> to tensor<*xf32>
    call @printMemrefF32(%3) : (tensor<*xf32>) -> ()
    %tiled = scf.forall (%k) = (0) to (3) step (2) shared_outs(%shared = %bias) -> tensor<3xf32> {
      %tile = tensor.extract_slice %shared[%k] [1] [1] : tensor<3xf32> to tensor<1xf32>
      %sum = linalg.add ins(%tile, %tile : tensor<1xf32>, tensor<1xf32>) outs(%tile : tensor<1xf32>) -> tensor<1xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %sum into %shared[%k] [1] [1] : tensor<1xf32> into tensor<3xf32>
      }
    }
    %with_bias = tensor.concat dim(0) %tiled, %bias : (tensor<3xf32>, tensor<3xf32>) -> tensor<6xf32>
    %shown = tensor.cast %with_bias : tensor<6xf32> to tensor<*xf32>
    call @printMemrefF32(%shown) : (tensor<*xf32>) -> ()
    return
  }
}

{-#
  dialect_resources: {
    builtin: {
      weights: "0x040000000000803F0000004000004040000080400000A0400000C0400000E040000000410000104100002041000030410000C0BF"
    }
  }
#-}
