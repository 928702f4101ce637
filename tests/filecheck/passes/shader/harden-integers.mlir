// RUN: vyre-opt %s -p vyre-harden-integers | filecheck %s

vyre.kernel.func "integers"(%x: ui64, %y: ui64, %a: si32, %b: si32) workgroup(1) {
  // CHECK: vyre.kernel.popcount %{{.*}} : ui32
  // CHECK-NEXT: vyre.kernel.popcount %{{.*}} : ui32
  %count = vyre.kernel.popcount %x : ui64

  // CHECK: %[[QUOTIENT:[0-9]+]] = vyre.kernel.div proven %a, %b
  // CHECK-NEXT: %[[WHOLE:[0-9]+]] = vyre.kernel.mul %[[QUOTIENT]], %b
  // CHECK-NEXT: %rest = vyre.kernel.sub %a, %[[WHOLE]]
  %rest = vyre.kernel.rem proven %a, %b : si32

  // CHECK: %[[ZERO:[0-9]+]] = vyre.kernel.to_u64 %zero
  // CHECK-NEXT: %[[Y:[0-9]+]] = vyre.kernel.xor %y, %[[ZERO]]
  // CHECK-NEXT: %[[SUM:[0-9]+]] = vyre.kernel.add native %x, %[[Y]]
  // CHECK-NEXT: %sum = vyre.kernel.xor %[[SUM]], %[[ZERO]]
  %sum = vyre.kernel.add %x, %y : ui64
}
