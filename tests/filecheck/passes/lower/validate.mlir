// RUN: vyre-opt %s -p vyre-validate --split-input-file --verify-diagnostics | filecheck %s

// Names and scopes. A fault is reported once, and not again where its result is used.
vyre.program.kernel workgroup(1) {
  vyre.program.buffer "values" read_only : u32
  %one = vyre.program.literal 1 : u32
  %half = vyre.program.literal 0.5 : f32
  vyre.program.let "total" = %one
  // CHECK: validate.mlir:[[# @LINE + 4]]:3: error[V032]: the variable 'total' is already declared
  // CHECK-NEXT: let "total"
  // CHECK-NEXT: ^
  // CHECK-NEXT: Fix: choose another name, or assign to the variable that exists.
  vyre.program.let "total" = %one
  vyre.program.for "i" = %one to %one {
    // CHECK: error[V008]: the variable 'total' is already declared
    vyre.program.let "total" = %one
    // CHECK: error[V011]: the loop variable 'i' cannot be assigned
    vyre.program.assign "i" = %one
  }
  // CHECK: error[V045]: 'total' is u32, and the value is f32
  vyre.program.assign "total" = %half
  // CHECK: error[E-UNDECLARED]: there is no variable 'totl' here
  // CHECK: Fix: write 'total' if that is meant, or declare it first.
  %unknown = vyre.program.var "totl"
  vyre.program.let "echo" = %unknown
  vyre.program.assign "echo" = %half
  vyre.program.if %unknown {
    // CHECK-NEXT: error[E-UNDECLARED]: there is no variable 'i' here
    %gone = vyre.program.var "i"
  }
  // CHECK: error[E-UNDECLARED]: there is no buffer 'value' here
  %length = vyre.program.length "value"
  // CHECK: error[E-AXIS]: there is no axis 3
  %id = vyre.program.id global 3
  // CHECK: error[E-JUMP]: `break` stands outside a loop
  vyre.program.break
  // CHECK: error[E-JUMP]: `leave` stands outside a function
  vyre.program.leave
  // CHECK: error[E-UNREACHABLE]: statements follow this `return` in its list
  vyre.program.return
  // CHECK: error[V043]: a barrier cannot be `relaxed`
  vyre.program.barrier relaxed
}

// -----

// Types.
vyre.program.kernel workgroup(1) {
  %u = vyre.program.literal 1 : u32
  %i = vyre.program.literal -1 : i32
  %f = vyre.program.literal -0.0 : f32
  %b = vyre.program.literal true
  // CHECK: error[E-TYPE]: `add` takes operands of one type (u32, i32, u64, i64, f32 or f64), not u32 and i32
  %mixed = vyre.program.apply add(%u, %i)
  // CHECK: error[E-TYPE]: `sin` takes f32 or f64, not u32
  %sine = vyre.program.apply sin(%u)
  // CHECK: error[E-TYPE]: `wrapping_add` takes integers, not f32
  %wrapped = vyre.program.apply wrapping_add(%f, %f)
  // CHECK: error[E-TYPE]: `logical_and` takes bool or u32, not f32
  %both = vyre.program.apply logical_and(%b, %f)
  // CHECK: error[E-TYPE]: `ballot` is not valid as an operator
  %votes = vyre.program.apply ballot(%u, %u)
  %half = vyre.program.cast %f to f16
  // CHECK: error[E-TYPE]: `neg` cannot take f16
  // CHECK: Fix: cast it to f32 first.
  %negated = vyre.program.apply neg(%half)
  // CHECK: error[V028]: `fma` takes f32, not f32 and u32 and f32
  %fused = vyre.program.apply fma(%f, %u, %f)
  // CHECK: error[V029]: the arms of `select` are u32 and f32
  %chosen = vyre.program.apply select(%b, %u, %f)
  %zero = vyre.program.cast %f to u32
  // CHECK: error[V044]: the divisor is a literal zero
  %rest = vyre.program.apply rem(%u, %zero)
  // CHECK: error[V012]: f32 cannot be cast to vec2u32
  %pair = vyre.program.cast %f to vec2u32
  // CHECK: error[V012]: the bits of f32 cannot be read as u64
  %wide = vyre.program.bitcast %f to u64
  // CHECK: error[V023]: u32 cannot be cast to bytes
  %bytes = vyre.program.cast %u to bytes
  // CHECK: error[V047]: a subgroup cannot reduce f32 by `xor`
  %parity = vyre.program.subgroup_reduce xor %f
  // CHECK: error[E-TYPE]: `if` takes bool or u32, not i32
  vyre.program.if %i {
  }
  // CHECK: error[E-TYPE]: a loop's bounds are u32, not i32
  vyre.program.for "k" = %i to %u {
  }
  // CHECK: error[V030]: the opaque kind '' is not registered
  %opaque = vyre.program.opaque_expression "" ""
  // CHECK: error[V031]: the opaque kind 'acme.prefetch' is not registered
  vyre.program.opaque_statement "acme.prefetch" ""
}

// -----

// Accesses.
vyre.program.kernel workgroup(1) {
  vyre.program.buffer "in" read_only : u32
  vyre.program.buffer "words" read_write binding 1 count 4 : u32
  vyre.program.buffer "floats" read_write binding 2 : f32
  vyre.program.buffer "text" read_only binding 3 : bytes
  vyre.program.buffer "tile" workgroup count 4 : u32
  %u = vyre.program.literal 4 : u32
  %f = vyre.program.literal 1.0 : f32
  // CHECK: error[E-READ-ONLY]: 'in' is read_only
  vyre.program.store "in"[%u], %u
  // CHECK: error[V036]: index 4 is outside 'words', which has 4 elements
  // CHECK: error[E-TYPE]: 'words' holds u32, and the value is f32
  vyre.program.store "words"[%u], %f
  // CHECK: error[V013]: 'text' holds bytes, and is not declared for their extraction
  %text = vyre.program.load "text"[%u]
  // CHECK: error[E-ORDER]: this access cannot have the order `release`
  %released = vyre.program.load "words"[%u] order release
  // CHECK: error[E-ORDER]: 'floats' holds f32, which is not accessed atomically
  %acquired = vyre.program.load "floats"[%u] order acquire
  // CHECK: error[V009]: an atomic needs to read and write 'in': read_only
  %a = vyre.program.atomic add "in"[%u], %u
  // CHECK: error[V014]: 'floats' holds f32, which is not accessed atomically
  %b = vyre.program.atomic add "floats"[%u], %f
  // CHECK: error[V027]: the index is f32, not an integer
  %c = vyre.program.atomic add "words"[%f], %u
  // CHECK: error[V042]: an atomic cannot have the ordering `grid_sync`
  %d = vyre.program.atomic add "tile"[%u], %u ordering grid_sync
  // CHECK: error[E-EXPECTED]: the atomic `compare_exchange` needs an expected value
  %e = vyre.program.atomic compare_exchange "words"[%u], %u
  // CHECK: error[V046]: a collective needs a storage buffer, and 'tile' is none
  vyre.program.collective all_reduce "tile"
  // CHECK: error[V046]: `all_gather` cannot move u32 into f32
  vyre.program.collective all_gather "in" to "floats"
  // CHECK: error[E-INDIRECT]: the grid's offset, 2, is not a multiple of 4
  vyre.program.indirect_dispatch "in" at 2
  // CHECK: error[E-INDIRECT]: the program already takes its grid from elsewhere
  vyre.program.indirect_dispatch "words" at 0
}

// -----

// Declarations.
// CHECK: error[E-WORKGROUP]: a workgroup of (8, 0, 1) has no lanes
vyre.program.kernel workgroup(8, 0, 1) {
  vyre.program.buffer "a" read_write count 1 output : u32
  // CHECK: error[E-DUPLICATE]: two declarations have the name 'a'
  vyre.program.parameter "a" : u32
  // CHECK: error[E-DUPLICATE]: two buffers have binding 0
  vyre.program.buffer "b" read_only : u32
  // CHECK: error[V022]: more than one buffer is the `output`
  // CHECK: error[E-BUFFER]: the output 'c' cannot hold tensor
  vyre.program.buffer "c" read_write binding 1 count 1 output : tensor
  // CHECK: error[E-BUFFER]: the workgroup buffer 'd' has no count
  vyre.program.buffer "d" workgroup : u32
  // CHECK: error[E-BUFFER]: the count of 'e', 6, is not and(at_least(4), multiple_of(4))
  vyre.program.buffer "e" read_only binding 2 count 6 where and(at_least(4), multiple_of(4)) : u32
  // CHECK: error[E-LINEARITY]: 'f' is to be used exactly once, and is used 0 times
  vyre.program.buffer "f" read_only binding 3 use linear : u32
  vyre.program.region "scan#self-exclusive" {
  }
  // CHECK: error[E-DUPLICATE]: two regions come from 'scan#self-exclusive'
  vyre.program.region "scan#self-exclusive" {
  }
}

// -----

// Async tags.
// CHECK: error[E-ASYNC-TAG]: nothing waits for the copy 'twice'
vyre.program.kernel workgroup(1) {
  vyre.program.buffer "a" read_only : u32
  vyre.program.buffer "b" read_write binding 1 : u32
  %n = vyre.program.literal 4 : u32
  // CHECK: error[E-ASYNC-TAG]: no copy 'never' is pending
  vyre.program.async_wait "never"
  // CHECK: error[E-ASYNC-TAG]: the async tag is empty
  vyre.program.async_wait ""
  // CHECK: error[E-ASYNC-TAG]: the paths that meet here disagree about the copy 'sometimes'
  vyre.program.if %n {
    vyre.program.async_load "a" to "b" at %n size %n tag "sometimes"
  }
  // CHECK: error[E-ASYNC-TAG]: the paths that meet here disagree about the copy 'each trip'
  vyre.program.for "i" = %n to %n {
    vyre.program.async_load "a" to "b" at %n size %n tag "each trip"
  }
  vyre.program.async_load "a" to "b" at %n size %n tag "twice"
  // CHECK: error[E-ASYNC-TAG]: the copy 'twice' is still pending
  vyre.program.async_store "a" to "b" at %n size %n tag "twice"
}

// -----

// Calls.
vyre.program.function "again"() {
  // CHECK: error[E-RECURSION]: 'again' calls itself, so it cannot be inlined
  vyre.program.call "again"() -> 0
}
vyre.program.function "root"("x") {
  %x = vyre.program.var "x"
  // CHECK: error[E-TYPE]: `sqrt` takes f32 or f64, not u32
  // CHECK: note: in this call of 'root'
  %root = vyre.program.apply sqrt(%x)
  vyre.program.leave (%root)
}
vyre.program.function "silent"() {
}
vyre.program.kernel workgroup(1) {
  %one = vyre.program.literal 1 : u32
  vyre.program.call "again"() -> 0
  %a = vyre.program.call "root"(%one)
  %twice = vyre.program.call "root"(%one)
  // CHECK-NOT: call of 'root'
  // CHECK: error[V016]: there is no function 'missing'
  %b = vyre.program.call "missing"()
  // CHECK: error[V020]: 'root' takes 1 arguments, not 2
  %c = vyre.program.call "root"(%one, %one)
  // CHECK: error[E-CALL]: 'silent' can reach its end without giving a result
  %d = vyre.program.call "silent"()
}

// -----

// A warning, and what is valid although it cannot run, leave the program as it was.
vyre.program.kernel workgroup(1) {
  vyre.program.buffer "t" read_only : tensor
  %wide = vyre.program.literal 300 : u32
  // CHECK-NOT: E-UNSUPPORTED
  // CHECK: warning[V035]: the cast from u32 to u8 drops bits
  %narrow = vyre.program.cast %wide to u8
  %element = vyre.program.load "t"[%wide]
  // CHECK-NOT: E-UNSUPPORTED
  // CHECK: vyre.program.resume "later"
  vyre.program.resume "later"
}
