// RUN: vyre-opt %s -p vyre-narrow-integers,vyre-simplify,vyre-dce | filecheck %s

// Only the low word of the product is stored, so no step needs a high word.
// CHECK-LABEL: "by use"
// CHECK-NOT:   i64
// CHECK:       vyre.kernel.mul %{{.*}} : ui32
// CHECK-NOT:   i64
vyre.kernel.func "by use"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %y: ui32) workgroup(64) {
  %wide_x = vyre.kernel.to_i64 %x : ui32
  %wide_y = vyre.kernel.to_i64 %y : ui32
  %difference = vyre.kernel.sub %wide_x, %wide_y : si64
  %product = vyre.kernel.mul %difference, %wide_y : si64
  %low = vyre.kernel.to_u32 %product : si64
  vyre.kernel.store %a[%x], %low : ui32
}

// Both operands fit in a u32, so their quotient does.
// CHECK-LABEL: "by range"
// CHECK-NOT:   i64
// CHECK:       vyre.kernel.div %x, %{{.*}} : ui32
// CHECK-NOT:   i64
vyre.kernel.func "by range"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  %wide = vyre.kernel.to_i64 %x : ui32
  %seven = vyre.kernel.constant 7 : si64
  %quotient = vyre.kernel.div %wide, %seven : si64
  %low = vyre.kernel.to_u32 %quotient : si64
  vyre.kernel.store %a[%x], %low : ui32
}

// The low word of this quotient depends on the product's high word.
// CHECK-LABEL: "demanded"
// CHECK:       vyre.kernel.mul %{{.*}} : si64
// CHECK:       vyre.kernel.div {{.*}} : si64
vyre.kernel.func "demanded"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %y: si32) workgroup(64) {
  %wide_x = vyre.kernel.to_i64 %x : ui32
  %wide_y = vyre.kernel.to_i64 %y : si32
  %product = vyre.kernel.mul %wide_x, %wide_y : si64
  %seven = vyre.kernel.constant 7 : si64
  %quotient = vyre.kernel.div %product, %seven : si64
  %low = vyre.kernel.to_u32 %quotient : si64
  vyre.kernel.store %a[%x], %low : ui32
}
