// RUN: vyre-opt %s -p vyre-convert-upstream | filecheck %s

// CHECK-LABEL: "counted"
// CHECK:       %sum = vyre.kernel.for {{.*}} (%s = %a)
// CHECK:       continue %t
vyre.kernel.func "counted"(%a: f32) workgroup(1) {
  %sum = affine.for %i = 0 to 8 iter_args(%s = %a) -> f32 {
    %t = arith.addf %s, %s : f32
    affine.yield %t : f32
  }
  vyre.kernel.print "{}"(%sum : f32)
}

// Its trips may not fit a u32.
// CHECK-LABEL: "wide"
// CHECK:       loop (%[[I:.*]] = %a)
// CHECK-NEXT:  ge %[[I]], %a : si64
// CHECK:       print "{:d}"(%[[I]] : si64)
vyre.kernel.func "wide"(%a: si64) workgroup(1) {
  %n = builtin.unrealized_conversion_cast %a : si64 to index
  scf.for %i = %n to %n step %n {
    gpu.printf "%ld\n", %i : index
  }
}

// CHECK-LABEL: "while"
// CHECK-NEXT:  %last = vyre.kernel.loop (%x = %a)
// CHECK:       break %x
// CHECK:       %y = vyre.kernel.add %x, %x
// CHECK-NEXT:  continue %y
// CHECK-NOT:   @twice
vyre.kernel.func "while"(%a: f32, %b: f32) workgroup(1) {
  %last = scf.while (%x = %a) : (f32) -> f32 {
    %small = arith.cmpf olt, %x, %b : f32
    scf.condition(%small) %x : f32
  } do {
  ^bb0(%y: f32):
    %next = func.call @twice(%y) : (f32) -> f32
    scf.yield %next : f32
  }
  vyre.kernel.print "{}"(%last : f32)
}
func.func @twice(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  return %y : f32
}

// CHECK-LABEL: "switch"
// CHECK:       barrier
// CHECK-NEXT:  else
// CHECK:       trap "seven"
vyre.kernel.func "switch"(%a: si64, %c: i1) workgroup(1) {
  %n = builtin.unrealized_conversion_cast %a : si64 to index
  scf.index_switch %n
  case 7 { cf.assert %c, "seven" }
  default { gpu.barrier }
}
