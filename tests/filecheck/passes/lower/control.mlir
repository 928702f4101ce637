// RUN: vyre-opt %s -p vyre-lower --split-input-file | filecheck %s

// Only what a branch or a loop assigns passes through it.
vyre.program.kernel "variables" workgroup(64) {
  vyre.program.buffer "out" write_only count 64 : u32
  vyre.program.parameter "n" : u32
  %i = vyre.program.id global 0
  vyre.program.let "fixed" = %i
  vyre.program.let "x" = %i
  %n = vyre.program.var "n"
  vyre.program.region "made by hand" {
    vyre.program.if %n {
      vyre.program.assign "x" = %n
    }
    vyre.program.for "k" = %i to %n {
      %k = vyre.program.var "k"
      vyre.program.assign "x" = %k
    }
  }
  %x = vyre.program.var "x"
  %fixed = vyre.program.var "fixed"
  vyre.program.store "out"[%fixed], %x
}
// CHECK:      vyre.kernel.func "variables"(%out: !vyre.kernel.buffer<ui32, read_write, 64> as {role = "output"}, %n: ui32) workgroup(64, 1, 1) {
// CHECK-NEXT:   %fixed = vyre.kernel.id global 0
// CHECK-NEXT:   %0 = vyre.kernel.to_bool %n : ui32
// CHECK-NEXT:   %x = vyre.kernel.if %0 -> (ui32) {
// CHECK-NEXT:     vyre.kernel.yield %n
// CHECK-NEXT:   } else {
// CHECK-NEXT:     vyre.kernel.yield %fixed
// CHECK-NEXT:   }
// CHECK-NEXT:   %x_1 = vyre.kernel.for %k = %fixed to %n (%x_2 = %x) {
// CHECK-NEXT:     vyre.kernel.continue %k
// CHECK-NEXT:   }
// CHECK-NEXT:   vyre.kernel.store %out[%fixed], %x_1 : ui32
// CHECK-NEXT:   vyre.kernel.return
// CHECK-NEXT: }

// -----

vyre.program.kernel "jumps" workgroup(64) {
  vyre.program.parameter "p" : bool
  vyre.program.parameter "q" : bool
  vyre.program.while {
    %p = vyre.program.var "p"
    vyre.program.condition %p
  } do {
    %q = vyre.program.var "q"
    vyre.program.assign "p" = %q
    vyre.program.if %q {
      vyre.program.return
    }
    vyre.program.if %q {
      vyre.program.continue
    } else {
      vyre.program.break
    }
  }
  %address = vyre.program.literal -1 : i32
  vyre.program.trap "late" %address
}
// CHECK:      vyre.kernel.func "jumps"(%p: i1, %q: i1) workgroup(64, 1, 1) {
// CHECK-NEXT:   %p_1 = vyre.kernel.loop (%p_2 = %p) {
// CHECK-NEXT:     %0 = vyre.kernel.not %p_2 : i1
// CHECK-NEXT:     vyre.kernel.if %0 {
// CHECK-NEXT:       vyre.kernel.break %p_2
// CHECK-NEXT:     }
// CHECK-NEXT:     vyre.kernel.if %q {
// CHECK-NEXT:       vyre.kernel.return
// CHECK-NEXT:     }
// CHECK-NEXT:     vyre.kernel.if %q {
// CHECK-NEXT:       vyre.kernel.continue %q
// CHECK-NEXT:     }
// CHECK-NEXT:     vyre.kernel.break %q
// CHECK-NEXT:   }
// CHECK-NEXT:   %1 = vyre.kernel.constant -1 : si32
// CHECK-NEXT:   %2 = vyre.kernel.to_u32 %1 : si32
// CHECK-NEXT:   vyre.kernel.trap "late" %2
// CHECK-NEXT: }

// -----

// A chain of early leaves becomes the other arms, without a flag.
vyre.program.function "clamp"("x", "low", "high") {
  %x = vyre.program.var "x"
  %low = vyre.program.var "low"
  %under = vyre.program.apply lt(%x, %low)
  vyre.program.if %under {
    vyre.program.leave (%low)
  }
  %high = vyre.program.var "high"
  %over = vyre.program.apply gt(%x, %high)
  vyre.program.if %over {
    vyre.program.leave (%high)
  }
  vyre.program.leave (%x)
}
vyre.program.kernel "chain" workgroup(64) {
  vyre.program.parameter "a" : f32
  vyre.program.parameter "b" : f32
  %a = vyre.program.var "a"
  %b = vyre.program.var "b"
  %clamped = vyre.program.call "clamp"(%a, %b, %b)
  vyre.program.print "{}"(%clamped)
}
// CHECK:      vyre.kernel.func "chain"(%a: f32, %b: f32) workgroup(64, 1, 1) {
// CHECK-NEXT:   %0 = vyre.kernel.lt %a, %b : f32
// CHECK-NEXT:   %result = vyre.kernel.if %0 -> (f32) {
// CHECK-NEXT:     vyre.kernel.yield %b
// CHECK-NEXT:   } else {
// CHECK-NEXT:     %1 = vyre.kernel.gt %a, %b : f32
// CHECK-NEXT:     %result_1 = vyre.kernel.if %1 -> (f32) {
// CHECK-NEXT:       vyre.kernel.yield %b
// CHECK-NEXT:     } else {
// CHECK-NEXT:       vyre.kernel.yield %a
// CHECK-NEXT:     }
// CHECK-NEXT:     vyre.kernel.yield %result_1
// CHECK-NEXT:   }
// CHECK-NEXT:   vyre.kernel.print "{}"(%result : f32)
// CHECK-NEXT:   vyre.kernel.return
// CHECK-NEXT: }

// -----

// A leave in the function's last loop is a break that carries the result.
vyre.program.function "find"("parent", "x") {
  vyre.program.while {
    %always = vyre.program.literal true
    vyre.program.condition %always
  } do {
    %x = vyre.program.var "x"
    %up = vyre.program.load "parent"[%x] order stale_ok
    %is_root = vyre.program.apply eq(%up, %x)
    vyre.program.if %is_root {
      vyre.program.leave (%x)
    }
    vyre.program.assign "x" = %up
  }
}
vyre.program.kernel "loop" workgroup(64) {
  vyre.program.buffer "forest" read_write : u32
  %i = vyre.program.id global 0
  %forest = vyre.program.buffer_ref "forest"
  %root = vyre.program.call "find"(%forest, %i)
  vyre.program.store "forest"[%i], %root
}
// CHECK:      vyre.kernel.func "loop"(%forest: !vyre.kernel.buffer<ui32, read_write>) workgroup(64, 1, 1) {
// CHECK-NEXT:   %x = vyre.kernel.id global 0
// CHECK-NEXT:   %0 = vyre.kernel.constant 0 : ui32
// CHECK-NEXT:   %x_1, %result = vyre.kernel.loop (%x_2 = %x, %1 = %0) {
// CHECK-NEXT:     %2 = vyre.kernel.constant true
// CHECK-NEXT:     %x_3 = vyre.kernel.load stale_ok %forest[%x_2] : ui32
// CHECK-NEXT:     %3 = vyre.kernel.eq %x_3, %x_2 : ui32
// CHECK-NEXT:     vyre.kernel.if %3 {
// CHECK-NEXT:       vyre.kernel.break %x_2, %x_2
// CHECK-NEXT:     }
// CHECK-NEXT:     vyre.kernel.continue %x_3, %0
// CHECK-NEXT:   }
// CHECK-NEXT:   vyre.kernel.store %forest[%x], %result : ui32
// CHECK-NEXT:   vyre.kernel.return
// CHECK-NEXT: }

// -----

// Elsewhere a flag guards the rest, and is as uniform as the decision to leave.
vyre.program.function "meet"("p", "q") {
  %p = vyre.program.var "p"
  vyre.program.if %p {
    %q = vyre.program.var "q"
    vyre.program.if %q {
      vyre.program.leave
    }
  }
  vyre.program.barrier seq_cst
}
vyre.program.kernel "flag" workgroup(64) {
  vyre.program.parameter "p" : bool
  vyre.program.parameter "q" : bool
  %p = vyre.program.var "p"
  %q = vyre.program.var "q"
  vyre.program.call "meet"(%p, %q) -> 0
}
// CHECK:      vyre.kernel.func "flag"(%p: i1, %q: i1) workgroup(64, 1, 1) {
// CHECK-NEXT:   %left = vyre.kernel.if %p -> (i1) {
// CHECK-NEXT:     %left_1 = vyre.kernel.if %q -> (i1) {
// CHECK-NEXT:       %0 = vyre.kernel.constant true
// CHECK-NEXT:       vyre.kernel.yield %0
// CHECK-NEXT:     } else {
// CHECK-NEXT:       %1 = vyre.kernel.constant false
// CHECK-NEXT:       vyre.kernel.yield %1
// CHECK-NEXT:     }
// CHECK-NEXT:     vyre.kernel.yield %left_1
// CHECK-NEXT:   } else {
// CHECK-NEXT:     %2 = vyre.kernel.constant false
// CHECK-NEXT:     vyre.kernel.yield %2
// CHECK-NEXT:   }
// CHECK-NEXT:   %3 = vyre.kernel.not %left : i1
// CHECK-NEXT:   vyre.kernel.if %3 {
// CHECK-NEXT:     vyre.kernel.barrier
// CHECK-NEXT:   }
// CHECK-NEXT:   vyre.kernel.return
// CHECK-NEXT: }
