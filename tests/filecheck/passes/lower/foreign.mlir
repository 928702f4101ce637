// RUN: vyre-opt %s -p vyre-lower --split-input-file --verify-diagnostics | filecheck %s

// A foreign type rides on a variable, a loop and a call.
vyre.program.function "same"("x") {
  %x = vyre.program.var "x"
  vyre.program.leave (%x)
}
vyre.program.kernel "carried" workgroup(1) {
  vyre.program.buffer "a" read_write : f32
  %i = vyre.program.id global 0
  %x = vyre.program.load "a"[%i]
  %t = vyre.program.typed %x : f32
  %half = arith.truncf %t : f32 to f16
  %h = vyre.program.untyped %half : f16
  vyre.program.let "sum" = %h
  vyre.program.for "k" = %i to %i {
    %old = vyre.program.var "sum"
    %s = builtin.unrealized_conversion_cast %old : !vyre.program.expr to f16
    %more = arith.addf %s, %half : f16
    %new = builtin.unrealized_conversion_cast %more : f16 to !vyre.program.expr
    %same = vyre.program.call "same"(%new)
    vyre.program.assign "sum" = %same
  }
  %sum = vyre.program.var "sum"
  %ref = vyre.program.buffer_ref "a"
  "test.op"(%ref, %sum) : (!vyre.program.expr, !vyre.program.expr) -> ()
}
// CHECK-LABEL: vyre.kernel.func "carried"
// CHECK:       %[[X:.*]] = vyre.kernel.load %a
// CHECK-NEXT:  %half = arith.truncf %[[X]] : f32 to f16
// CHECK-NEXT:  %sum = vyre.kernel.for %k = %0 to %0 (%sum_1 = %half) {
// CHECK-NEXT:    %more = arith.addf %sum_1, %half : f16
// CHECK-NEXT:    vyre.kernel.continue %more
// CHECK-NEXT:  }
// CHECK-NEXT:  "test.op"(%a, %sum) : (!vyre.kernel.buffer<f32, read_write>, f16) -> ()

// -----

// Every program of a module is lowered, and what is lowered stays.
vyre.program.kernel "first" workgroup(1) {}
vyre.program.kernel "second" workgroup(1) {}
vyre.kernel.func "lowered"() workgroup(1) {}
// CHECK-LABEL: vyre.kernel.func "first"
// CHECK:       vyre.kernel.func "second"
// CHECK:       vyre.kernel.func "lowered"

// -----

vyre.program.kernel workgroup(1) {
  vyre.program.buffer "a" read_only : f32
  %i = vyre.program.id global 0
  // CHECK: foreign.mlir:[[# @LINE + 1]]:3: error[E-TYPE]: the value is u32, not `i32`
  %signless = vyre.program.typed %i : i32
  %c = arith.constant 1 : i32
  %e = vyre.program.untyped %c : i32
  // CHECK: foreign.mlir:[[# @LINE + 1]]:3: error[E-TYPE]: `add` cannot take `i32`
  %sum = vyre.program.apply add(%e, %e)
  %ref = vyre.program.buffer_ref "a"
  // CHECK: error[E-TYPE]: 'a' is !vyre.kernel.buffer<f32, read>, not f32
  %element = vyre.program.typed %ref : f32
  // CHECK: error[E-READ-ONLY]: 'a' is read_only
  "test.op"(%ref) : (!vyre.program.expr) -> ()
  // CHECK: error[E-TYPE]: `test.op` defines a value of type `!vyre.program.expr`
  %untyped = "test.op"() : () -> !vyre.program.expr
  vyre.program.let "x" = %i
  // CHECK: error[E-UNSUPPORTED]: a region of `test.op` assigns 'x', which is declared outside it
  "test.op"() ({
    vyre.program.assign "x" = %i
    "test.termop"() : () -> ()
  }) : () -> ()
  vyre.program.block {
    // CHECK: error[E-UNSUPPORTED]: `vyre.kernel.return` cannot stand among the statements of `vyre.program.block`
    vyre.kernel.return
  }
}
// CHECK: error[E-DUPLICATE]: two kernels have the name 'main'
vyre.program.kernel workgroup(1) {}
