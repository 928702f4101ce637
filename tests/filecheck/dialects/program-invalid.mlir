// RUN: vyre-opt %s --split-input-file --verify-diagnostics | filecheck %s
// What the verifiers of `vyre.program` refuse.

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.buffer` is invalid: its binding, count and alignment are below 2^32
  vyre.program.buffer "a" read_only binding 4294967296 : u32
}

// -----

// CHECK: :[[# @LINE + 1]]:1: error[E-INVALID-IR]: `vyre.program.kernel` is invalid: the version is 4 or 6
vyre.program.kernel workgroup(1) version 5 {
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.let` is invalid: it uses a value that is not defined before it, in scope
  vyre.program.let "x" = %0
  %0 = vyre.program.literal 1 : u32
}

// -----

vyre.program.kernel workgroup(1) {
  vyre.program.block {
    // CHECK: :[[# @LINE + 1]]:5: error[E-INVALID-IR]: `vyre.program.buffer` is invalid: it must stand directly in the kernel's body
    vyre.program.buffer "a" read_only : u32
  }
}

// -----

vyre.program.function "f"() {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.parameter` is invalid: it must stand directly in the kernel's body
  vyre.program.parameter "n" : u32
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.literal` is invalid: 2 is no literal of bool
  %0 = "vyre.program.literal"() <{bits = #vyre<natural 2>, data_type = #vyre<program.type bool>}> : () -> !vyre.program.expr
}

// -----

vyre.program.kernel workgroup(1) {
  %0 = vyre.program.literal 1 : u32
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.apply` is invalid: there is no operator `plus`
  %1 = vyre.program.apply plus(%0, %0)
}

// -----

vyre.program.kernel workgroup(1) {
  %0 = vyre.program.literal 1 : u32
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.apply` is invalid: `add` takes 2 operands, not 1
  %1 = vyre.program.apply add(%0)
}

// -----

vyre.program.kernel workgroup(1) {
  %0 = vyre.program.literal 1 : u32
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.atomic` is invalid: `sub` is none of add, or, and, xor, min, max, exchange, compare_exchange,
  %1 = vyre.program.atomic sub "a"[%0], %0
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.block` is invalid: its blocks take no arguments
  "vyre.program.block"() ({
  ^bb0(%x: !vyre.program.expr):
  }) : () -> ()
}

// -----

vyre.program.kernel workgroup(1) {
  %0 = vyre.program.literal 1 : u32
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.condition` is invalid: it must end the test of a `while`
  vyre.program.condition %0
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.while` is invalid: its test must end in `vyre.program.condition`
  vyre.program.while {
  } do {
  }
}

// -----

vyre.program.kernel workgroup(1) {
  %0 = vyre.program.literal 1 : u32
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.print` is invalid: the template needs 1 of `{}`, one for each value
  vyre.program.print "{} and {}"(%0)
}

// -----

vyre.program.kernel workgroup(1) {
  %0 = vyre.program.literal 1 : u32
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.print` is invalid: the template needs 1 of `{}`, one for each value
  vyre.program.print "{0.real}"(%0)
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.print` is invalid: the template is malformed: Single '{' encountered in format string
  vyre.program.print "{"
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.collective` is invalid: `all_reduce` takes no `to`
  vyre.program.collective all_reduce "a" to "b"
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.collective` is invalid: `all_gather` takes a `to`
  vyre.program.collective all_gather "a"
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.collective` is invalid: ranks combine by add, min, max, and, or, or xor
  vyre.program.collective all_reduce "a" by mul
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.program.resume` is invalid: property 'tag' expected in operation 'vyre.program.resume'
  "vyre.program.resume"() : () -> ()
}
