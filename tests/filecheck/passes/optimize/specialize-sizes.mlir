// RUN: vyre-opt %s -p vyre-specialize-sizes | filecheck %s --check-prefix=GENERAL
// RUN: vyre-opt %s -p 'vyre-specialize-sizes{sizes=13,1,1,13,7},vyre-narrow-integers,vyre-simplify,vyre-dce' | filecheck %s

// GENERAL:   launch {narrows = true}
// CHECK:     %width: si32 as {bounds = [1, {{[0-9]+}}]}
// CHECK-SAME: most_workgroups = [
// CHECK-NOT: i64
vyre.kernel.func "thirds"(%a: !vyre.kernel.buffer<ui32, read_write>, %width: si32) workgroup(64) {
  %id = vyre.kernel.id global 0
  %row = vyre.kernel.to_i64 %id : ui32
  %wide = vyre.kernel.to_i64 %width : si32
  %start = vyre.kernel.mul %row, %wide : si64
  %three = vyre.kernel.constant 3 : si64
  %third = vyre.kernel.div %start, %three : si64
  %low = vyre.kernel.to_u32 %third : si64
  vyre.kernel.store %a[%id], %low : ui32
}
