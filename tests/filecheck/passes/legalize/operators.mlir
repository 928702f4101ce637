// RUN: vyre-opt %s -p vyre-expand-operators,vyre-guard-operators,vyre-guard-operators | filecheck %s
// RUN: vyre-opt %s -p vyre-fast-math | filecheck %s --check-prefix=FAST

vyre.kernel.func "k"(%a: ui32, %b: ui32, %x: f32) workgroup(1) {
  %seven = vyre.kernel.constant 7 : ui32
  %safe = vyre.kernel.rem %a, %seven : ui32
  %quotient = vyre.kernel.div %a, %b : ui32
  %shifted = vyre.kernel.shl %a, %b : ui32
  %inverse = vyre.kernel.reciprocal %x : f32
  %whole = vyre.kernel.to_u32 %x : f32
}

// CHECK:      %safe = vyre.kernel.rem proven %a, %seven
// CHECK:      [[BY_ZERO:%.*]] = vyre.kernel.eq %b,
// CHECK:      [[DIVISOR:%.*]] = vyre.kernel.select [[BY_ZERO]], {{%.*}}, %b
// CHECK-NEXT: vyre.kernel.div proven %a, [[DIVISOR]]
// CHECK:      vyre.kernel.constant 4294967295
// CHECK-NEXT: %quotient = vyre.kernel.select
// CHECK-NEXT: vyre.kernel.constant 31
// CHECK-NEXT: [[COUNT:%.*]] = vyre.kernel.and %b,
// CHECK-NEXT: %shifted = vyre.kernel.shl proven %a, [[COUNT]]
// CHECK:      %inverse = vyre.kernel.div {{%.*}}, %x : f32
// CHECK:      vyre.kernel.to_u32 proven
// CHECK:      %whole = vyre.kernel.select

// FAST: %quotient = vyre.kernel.div %a, %b
// FAST: %inverse = vyre.kernel.reciprocal fast %x
// FAST: %whole = vyre.kernel.to_u32 %x
