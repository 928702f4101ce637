// RUN: vyre-opt %s -p vyre-emulate-wide-integers | filecheck %s
// RUN: vyre-opt %s -O0 -t spirv -o %t.spvasm
// RUN: spirv-as --target-env vulkan1.2 %t.spvasm -o %t.spv && spirv-val --target-env vulkan1.2 %t.spv

vyre.kernel.func "pairs"(%out: !vyre.kernel.buffer<f32, read_write>, %a: si32, %n: ui32) workgroup(1) {
  // CHECK: vyre.kernel.shr %a,
  %wide = vyre.kernel.to_i64 %a : si32
  // CHECK: vyre.kernel.constant 5 : ui32
  // CHECK-NEXT: vyre.kernel.constant 1 : si32
  %step = vyre.kernel.constant 4294967301 : si64
  %zero = vyre.kernel.constant 0 : ui32

  // CHECK: vyre.kernel.for %i = %zero to %n (%[[LOW:[0-9]+]] = %{{[0-9]+}}, %[[HIGH:[0-9]+]] = %{{[0-9]+}})
  %total = vyre.kernel.for %i = %zero to %n (%x = %wide) {
    // CHECK-NEXT: %[[SUM:[0-9]+]] = vyre.kernel.add %[[LOW]], %{{.*}} : ui32
    // CHECK-NEXT: vyre.kernel.add %[[HIGH]], %{{.*}} : si32
    // CHECK-NEXT: vyre.kernel.lt %[[SUM]], %[[LOW]]
    %next = vyre.kernel.add %x, %step : si64
    // CHECK: vyre.kernel.continue %[[SUM]], %{{[0-9]+}}
    vyre.kernel.continue %next
  }

  // Operands that fit in a word take one instruction, and others a loop.
  // CHECK: vyre.kernel.if
  // CHECK: vyre.kernel.div %{{.*}} : ui32
  // CHECK: } else {
  // CHECK: vyre.kernel.for
  %quotient = vyre.kernel.div %total, %wide : si64
  %float = vyre.kernel.to_f32 %quotient : si64
  vyre.kernel.store %out[%zero], %float : f32
}
