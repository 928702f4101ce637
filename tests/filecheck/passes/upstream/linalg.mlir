// RUN: vyre-opt %s -p vyre-generalize,vyre-bufferize,vyre-fuse-elementwise | filecheck %s --check-prefix FUSED
// RUN: vyre-opt %s -p vyre-convert-upstream,'vyre-lower-arrays,vyre-optimize{gpu=true vectors=true}' | filecheck %s

// FUSED-LABEL: @chain(%x: memref<1024x1024xf32>) -> memref<1024x1024xf32>
// FUSED:       linalg.generic
// FUSED:       negf
// FUSED-NEXT:  absf
// FUSED-NEXT:  mulf
// FUSED-NOT:   linalg.generic
// CHECK-LABEL: func "chain"
// CHECK:       load_vector in_bounds %x
// CHECK:       store_vector in_bounds
func.func @chain(%x: tensor<1024x1024xf32>) -> tensor<1024x1024xf32> {
  %e = tensor.empty() : tensor<1024x1024xf32>
  %0 = linalg.negf ins(%x : tensor<1024x1024xf32>) outs(%e : tensor<1024x1024xf32>) -> tensor<1024x1024xf32>
  %1 = math.absf %0 : tensor<1024x1024xf32>
  %2 = arith.mulf %0, %1 : tensor<1024x1024xf32>
  return %2 : tensor<1024x1024xf32>
}

// The fill becomes the first value of the second stage.
// FUSED-LABEL: @total
// FUSED:       ["reduction", "reduction"]} ins(%x :
// CHECK-LABEL: func "total_0"
// CHECK-SAME:  most_workgroups = [1, 1024, 1]
// CHECK:       load_vector in_bounds %x
// CHECK-NOT:   {{atomic|si64}}
// CHECK-LABEL: func "total_1"
// CHECK-NOT:   load {{.*}}%e[
func.func @total(%x: tensor<8192x8192xf32>) -> tensor<f32> {
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty() : tensor<f32>
  %z = linalg.fill ins(%zero : f32) outs(%e : tensor<f32>) -> tensor<f32>
  %squares = arith.mulf %x, %x : tensor<8192x8192xf32>
  %s = linalg.reduce { arith.addf } ins(%squares : tensor<8192x8192xf32>) outs(%z : tensor<f32>) dimensions = [0, 1]
  return %s : tensor<f32>
}

// Fusing would compute each exponential 64 times.
// FUSED-LABEL: @product
// FUSED:       math.exp
// FUSED-NEXT:  linalg.yield
// CHECK-LABEL: func "product_0"
// CHECK-LABEL: func "product_1"
func.func @product(%a: memref<64x64xf32>, %c: memref<64x64xf32>) {
  %t = memref.alloc() : memref<64x64xf32>
  linalg.exp ins(%a : memref<64x64xf32>) outs(%t : memref<64x64xf32>)
  linalg.matmul ins(%t, %a : memref<64x64xf32>, memref<64x64xf32>) outs(%c : memref<64x64xf32>)
  return
}
