// RUN: vyre-opt %s -p vyre-convert-to-spirv -t spirv -o %t.spvasm
// RUN: filecheck %s --input-file %t.spvasm
// RUN: spirv-as --target-env vulkan1.2 %t.spvasm -o %t.spv && spirv-val --target-env vulkan1.2 %t.spv

// CHECK: {"name": "k", "workgroup": [64, 1, 1]
// CHECK: OpExecutionMode %main LocalSize 64 1 1
// CHECK: OpDecorate %buffer1 Coherent
// CHECK: OpDecorate [[SUM:%v[0-9]+]] NoContraction
// CHECK: OpAtomicCompareExchange %u32
// CHECK: OpPhi %u32
// CHECK: OpLoopMerge

// 328 is acquire and release, on storage and workgroup memory.
// CHECK: OpControlBarrier %u32_2 %u32_2 %u32_328
// CHECK: [[SUM]] = OpFAdd %f32
vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<f32, read_write>, %n: ui32, %x: f32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  %one = vyre.kernel.constant 1 : ui32
  %wrapped = vyre.kernel.sub %zero, %one : ui32
  %old = vyre.kernel.compare_exchange in_bounds %a[%zero], %n, %wrapped : ui32
  %p, %q = vyre.kernel.for %i = %zero to %n (%first = %old, %second = %one) {
    vyre.kernel.continue %second, %first
  }
  vyre.kernel.store in_bounds %a[%one], %p : ui32
  vyre.kernel.barrier
  %y = vyre.kernel.add %x, %x : f32
  vyre.kernel.store in_bounds %b[%q], %y : f32
}
