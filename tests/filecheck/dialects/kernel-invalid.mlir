// RUN: vyre-opt %s --split-input-file --verify-diagnostics | filecheck %s
// What the verifiers of `vyre.kernel` refuse.

// CHECK: :[[# @LINE + 1]]:1: error[E-INVALID-IR]: `vyre.kernel.func` is invalid: the workgroup size, phases and coarsening are at least 1
vyre.kernel.func "k"() workgroup(0) {
}

// -----

// CHECK: :[[# @LINE + 1]]:1: error[E-INVALID-IR]: `vyre.kernel.func` is invalid: each extent of the workgroup is below 2^32
vyre.kernel.func "k"() workgroup(1) launch {workgroup = [1, 4294967296, 1]} {
}

// -----

// CHECK: :[[# @LINE + 1]]:1: error[E-INVALID-IR]: `vyre.kernel.func` is invalid: each argument needs one record, with a name of its own
vyre.kernel.func "k"(%a: ui32, %b: ui32 as {name = "a"}) workgroup(1) {
}

// -----

// CHECK: :[[# @LINE + 1]]:1: error[E-INVALID-IR]: `vyre.kernel.func` is invalid: the record of 'a' does not fit ui32
vyre.kernel.func "k"(%a: ui32 as {role = "output"}) workgroup(1) {
}

// -----

// CHECK: :[[# @LINE + 1]]:1: error[E-INVALID-IR]: `vyre.kernel.func` is invalid: the grid is to come from a buffer that is not an argument
vyre.kernel.func "k"() workgroup(1) launch {indirect = {buffer = "absent"}} {
}

// -----

vyre.kernel.func "k"() workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.subgroup_ballot` is invalid: it uses a value that is not defined before it, in scope
  %0 = vyre.kernel.subgroup_ballot %later
  %later = vyre.kernel.constant true
}

// -----

vyre.kernel.func "k"(%c: i1) workgroup(1) {
  vyre.kernel.if %c {
    // CHECK: :[[# @LINE + 1]]:5: error[E-INVALID-IR]: `vyre.kernel.alloc` is invalid: it must stand directly in the function's body
    %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 4>
  }
}

// -----

vyre.kernel.func "k"() workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.alloc` is invalid: it makes workgroup or private memory of at least one element
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, read, 4>
}

// -----

vyre.kernel.func "k"(%w: !vyre.kernel.buffer<ui32, read_write>) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.loop` is invalid: only `alloc` and `table` give a buffer
  %0 = vyre.kernel.loop (%x = %w) {
    vyre.kernel.break %x
  }
}

// -----

vyre.kernel.func "k"(%c: i1) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.if` is invalid: its arms take no arguments
  "vyre.kernel.if"(%c) ({
  ^bb0(%x: ui32):
    vyre.kernel.yield
  }, {
    vyre.kernel.yield
  }) : (i1) -> ()
}

// -----

vyre.kernel.func "k"() workgroup(1) {
  vyre.kernel.loop {
    // CHECK: :[[# @LINE + 1]]:5: error[E-INVALID-IR]: `vyre.kernel.barrier` is invalid: Operation vyre.kernel.barrier terminates block in single-block region but is not a terminator
    vyre.kernel.barrier
  }
}

// -----

vyre.kernel.func "k"() workgroup(1) {
  vyre.kernel.loop {
    // CHECK: :[[# @LINE + 1]]:5: error[E-INVALID-IR]: `vyre.kernel.yield` is invalid: it must end an arm of an `if`
    vyre.kernel.yield
  }
}

// -----

vyre.kernel.func "k"() workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.break` is invalid: it must end a block inside a loop
  vyre.kernel.break
}

// -----

vyre.kernel.func "k"(%i: ui32, %f: f32, %c: i1) workgroup(1) {
  %0 = vyre.kernel.if %c -> (ui32) {
    // CHECK: :[[# @LINE + 1]]:5: error[E-INVALID-IR]: `vyre.kernel.yield` is invalid: `vyre.kernel.if` takes (ui32), not (f32)
    vyre.kernel.yield %f
  } else {
    vyre.kernel.yield %i
  }
}

// -----

vyre.kernel.func "k"(%i: ui32) workgroup(1) {
  %0 = vyre.kernel.loop (%x = %i) {
    // CHECK: :[[# @LINE + 1]]:5: error[E-INVALID-IR]: `vyre.kernel.continue` is invalid: `vyre.kernel.loop` takes (ui32), not ()
    vyre.kernel.continue
  }
}

// -----

vyre.kernel.func "k"(%i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.loop` is invalid: the results must have the types of the initial values
  %0 = "vyre.kernel.loop"(%i) ({
    vyre.kernel.return
  }) : (ui32) -> f32
}

// -----

vyre.kernel.func "k"(%i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.loop` is invalid: the body's arguments must have the types of the initial values
  %0 = "vyre.kernel.loop"(%i) ({
    vyre.kernel.return
  }) : (ui32) -> ui32
}

// -----

vyre.kernel.func "k"() workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.return` is invalid: 'vyre.kernel.return' must be the last operation in its parent block
  vyre.kernel.return
  vyre.kernel.barrier
}

// -----

vyre.kernel.func "k"(%r: !vyre.kernel.buffer<ui32, read>, %i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.store` is invalid: the buffer is read-only
  vyre.kernel.store %r[%i], %i : ui32
}

// -----

vyre.kernel.func "k"(%floats: !vyre.kernel.buffer<f32, read_write>, %i: ui32, %f: f32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.atomic` is invalid: atomics need 32-bit or 64-bit integers, not f32
  %0 = vyre.kernel.atomic add %floats[%i], %f : f32
}

// -----

vyre.kernel.func "k"(%w: !vyre.kernel.buffer<ui32, read_write>, %i: ui32, %f: f32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.store` is invalid: the buffer needs ui32, not f32
  vyre.kernel.store %w[%i], %f : ui32
}

// -----

vyre.kernel.func "k"(%w: !vyre.kernel.buffer<ui32, read_write>, %i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.store` is invalid: only a load acquires, and only a store releases
  vyre.kernel.store acquire %w[%i], %i : ui32
}

// -----

vyre.kernel.func "k"(%wide: !vyre.kernel.buffer<ui64, read>, %i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.load_vector` is invalid: a vector is two or four 32-bit elements, or two of 64 bits
  %0:4 = vyre.kernel.load_vector %wide[%i] : 4 x ui64
}

// -----

vyre.kernel.func "k"(%w: !vyre.kernel.buffer<ui32, read_write>, %i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.load_vector` is invalid: a vector access is neither atomic nor masked
  %0:2 = vyre.kernel.load_vector relaxed %w[%i] : 2 x ui32
}

// -----

vyre.kernel.func "k"(%r: !vyre.kernel.buffer<ui32, read>, %f: f32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.load` is invalid: operand 'index' at position 1 does not verify:
  %0 = vyre.kernel.load %r[%f] : ui32
}

// -----

vyre.kernel.func "k"(%f: f32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.subgroup_reduce` is invalid: `xor` does not take f32
  %0 = vyre.kernel.subgroup_reduce xor %f : f32
}

// -----

vyre.kernel.func "k"(%r: !vyre.kernel.buffer<ui32, read>) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.uniform_load` is invalid: it reads workgroup memory of ui32
  %0 = vyre.kernel.uniform_load %r : !vyre.kernel.buffer<ui32, read>
}

// -----

vyre.kernel.func "k"(%i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.print` is invalid: the template needs 1 of `{}`, one for each value
  vyre.kernel.print "none"(%i : ui32)
}

// -----

vyre.kernel.func "k"() workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.constant` is invalid: 2 is not a bit pattern of i1
  %0 = "vyre.kernel.constant"() <{bits = #vyre<natural 2>}> : () -> i1
}

// -----

vyre.kernel.func "k"() workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.id` is invalid: the axis is 0, 1 or 2
  %0 = vyre.kernel.id global 3
}

// -----

vyre.kernel.func "k"(%i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.sqrt` is invalid: `sqrt` takes (f32) or (f64), not (u32)
  %0 = vyre.kernel.sqrt %i : ui32
}

// -----

vyre.kernel.func "k"(%i: ui32, %f: f32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.add` is invalid: `add` takes (u32, u32) or (i32, i32) or (u64, u64) or (i64, i64) or (f32, f32)
  %0 = "vyre.kernel.add"(%i, %f) : (ui32, f32) -> ui32
}

// -----

vyre.kernel.func "k"(%i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.lt` is invalid: the result is i1, not ui32
  %0 = "vyre.kernel.lt"(%i, %i) : (ui32, ui32) -> ui32
}

// -----

vyre.kernel.func "k"(%r: !vyre.kernel.buffer<ui32, read>) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.not` is invalid: !vyre.kernel.buffer<ui32, read> is not a type that computes
  %0 = "vyre.kernel.not"(%r) : (!vyre.kernel.buffer<ui32, read>) -> ui32
}

// -----

vyre.kernel.func "k"(%c: i1) workgroup(32) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.subgroup_ballot` is invalid: with `all_threads` it has no mask
  %r = vyre.kernel.subgroup_ballot all_threads %c if %c
}

// -----

vyre.kernel.func "k"(%x: ui64, %n: ui32) workgroup(32) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.subgroup_shuffle` is invalid: with `all_threads` it moves 32 bits
  %r = vyre.kernel.subgroup_shuffle all_threads %x from %n : ui64
}

// -----

vyre.kernel.func "k"(%x: ui32) workgroup(32) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.subgroup_reduce` is invalid: with `all_threads` it is of ui32 or si32
  %r = vyre.kernel.subgroup_reduce all_threads mul %x : ui32
}

// -----

vyre.kernel.func "k"() workgroup(32) {
  %w = vyre.kernel.alloc "w" : !vyre.kernel.buffer<ui32, workgroup, 4>
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.collective` is invalid: ranks exchange only buffers that are arguments
  vyre.kernel.collective all_reduce %w to %w by add root 0 group 0 : !vyre.kernel.buffer<ui32, workgroup, 4>, !vyre.kernel.buffer<ui32, workgroup, 4>
}

// -----

vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read>) workgroup(32) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.collective` is invalid: the destination is read-only
  vyre.kernel.collective all_reduce %a to %a by add root 0 group 0 : !vyre.kernel.buffer<ui32, read>, !vyre.kernel.buffer<ui32, read>
}

// -----

vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write>) workgroup(32) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.collective` is invalid: ranks combine by
  vyre.kernel.collective all_reduce %a to %a by mul root 0 group 0 : !vyre.kernel.buffer<ui32, read_write>, !vyre.kernel.buffer<ui32, read_write>
}

// -----

vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write>) workgroup(32) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.kernel.collective` is invalid: `as` takes
  vyre.kernel.collective all_reduce %a to %a by add root 0 group 0 as "f16" : !vyre.kernel.buffer<ui32, read_write>, !vyre.kernel.buffer<ui32, read_write>
}

// -----

vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read>, %n: ui32, %s: si64) workgroup(32) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-INVALID-IR]: `vyre.tile.load` is invalid: extents and strides are ui32
  %t = vyre.tile.load(%a[%n, %n] in [%n, %n] by [%s, %n] from %n, %n) axes = "rc" : !vyre.tile.tile<8 x 8 x u32>
}
