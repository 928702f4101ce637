// RUN: vyre-opt %s -p vyre-convert-upstream | filecheck %s

// Single ops of `arith`, `math` and `index` in a kernel. Casts lead to the signless types and back.
// A byte is held with its sign, wrapped after each op, and masked for an op that reads it unsigned.
// CHECK-LABEL: "integers"
// CHECK:       %[[BYTE:.*]] = vyre.kernel.shr
// CHECK-NEXT:  %[[SQUARE:.*]] = vyre.kernel.mul %[[BYTE]], %[[BYTE]] : si32
// CHECK-NEXT:  constant 24 : si32
// CHECK-NEXT:  shl %[[SQUARE]]
// CHECK:       constant 255 : ui32
// CHECK:       %below = vyre.kernel.lt {{.*}} : ui32
// CHECK-NOT:   unrealized
vyre.kernel.func "integers"(%a: ui32, %b: ui32) workgroup(1) {
  %x = builtin.unrealized_conversion_cast %a : ui32 to i32
  %y = builtin.unrealized_conversion_cast %b : ui32 to i32
  %byte = arith.trunci %x : i32 to i8
  %square = arith.muli %byte, %byte : i8
  %wide = arith.extui %square : i8 to i32
  %below = arith.cmpi ult, %wide, %y : i32
  vyre.kernel.print "{}"(%below : i1)
}

// CHECK-LABEL: "floats"
// CHECK:       %[[SUM:.*]] = vyre.kernel.add
// CHECK-NEXT:  to_f16 %[[SUM]]
// CHECK-NEXT:  %wide = vyre.kernel.from_f16
// CHECK-NEXT:  ge %wide, %b
// CHECK-NEXT:  %unordered = vyre.kernel.not
vyre.kernel.func "floats"(%a: f32, %b: f32) workgroup(1) {
  %half = arith.truncf %a : f32 to f16
  %sum = arith.addf %half, %half : f16
  %wide = arith.extf %sum : f16 to f32
  %unordered = arith.cmpf ult, %wide, %b : f32
  vyre.kernel.print "{}"(%unordered : i1)
}

// CHECK-LABEL: "math"
// CHECK:       %power = vyre.kernel.pow %a, %a
// CHECK-NEXT:  inverse_sqrt %power
// CHECK:       constant 65535
// CHECK:       clz
// CHECK-NEXT:  constant 16
// CHECK-NEXT:  sub
vyre.kernel.func "math"(%a: f32, %b: si32) workgroup(1) {
  %power = math.powf %a, %a : f32
  %root = math.rsqrt %power : f32
  %x = builtin.unrealized_conversion_cast %b : si32 to i16
  %zeros = math.ctlz %x : i16
  %count = builtin.unrealized_conversion_cast %zeros : i16 to si32
  vyre.kernel.print "{} {}"(%root, %count : f32, si32)
}

// CHECK-LABEL: "index"
// CHECK:       to_i64 %a
// CHECK:       div {{.*}} : ui64
// CHECK:       %less = vyre.kernel.lt {{.*}} : si64
vyre.kernel.func "index"(%a: ui32) workgroup(1) {
  %x = builtin.unrealized_conversion_cast %a : ui32 to index
  %three = index.constant 3
  %third = index.divu %x, %three
  %less = index.cmp slt(%third, %x)
  vyre.kernel.print "{}"(%less : i1)
}
