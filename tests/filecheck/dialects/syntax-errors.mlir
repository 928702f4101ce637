// RUN: vyre-opt %s --split-input-file --parsing-diagnostics | filecheck %s
// What the ops' own syntax refuses.

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:3: error[E-SYNTAX]: there is no op `vyre.program.retrun`; is it `vyre.program.return`?
  vyre.program.retrun
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:26: error[E-SYNTAX]: %absent is not defined here
  vyre.program.let "x" = %absent
}

// -----

vyre.program.kernel workgroup(1) {
  %0 = vyre.program.literal 1 : u32
  // CHECK: :[[# @LINE + 1]]:3: error[E-SYNTAX]: SSA value %0 is already defined
  %0 = vyre.program.literal 1 : u32
}

// -----

// CHECK: :[[# @LINE + 1]]:30: error[E-SYNTAX]: expected one to three extents, each below 2^32
vyre.program.kernel workgroup(1, 1, 1, 1) {
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:29: error[E-SYNTAX]: this is not a value of u32
  %0 = vyre.program.literal -1 : u32
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:29: error[E-SYNTAX]: this is not a value of i32
  %0 = vyre.program.literal 1.5 : i32
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:23: error[E-SYNTAX]: this string is not UTF-8
  vyre.program.resume "\FF"
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:32: error[E-SYNTAX]: these are not the parameters of `vec`
  vyre.program.parameter "n" : vec(f32)
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:41: error[E-SYNTAX]: expected a number below 2^64
  vyre.program.indirect_dispatch "a" at 18446744073709551616
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:40: error[E-SYNTAX]: expected pairs of hexadecimal digits
  vyre.program.opaque_statement "kind" "0"
}

// -----

vyre.program.kernel workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:27: error[E-SYNTAX]: a call has at most 4,096 results
  vyre.program.call "f"() -> 4097
}

// -----

vyre.kernel.func "k"() workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:33: error[E-SYNTAX]: expected one of i1, ui32, si32, ui64, si64, f32, f64
  %0 = vyre.kernel.constant 1 : i32
}

// -----

vyre.kernel.func "k"(%r: !vyre.kernel.buffer<ui32, read>, %i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:34: error[E-SYNTAX]: the buffer needs ui32
  %0 = vyre.kernel.load %r[%i] : f32
}

// -----

vyre.kernel.func "k"(%r: !vyre.kernel.buffer<ui32, read>, %i: ui32) workgroup(1) {
  // CHECK: :[[# @LINE + 1]]:43: error[E-SYNTAX]: a vector has two or four elements
  %0:3 = vyre.kernel.load_vector %r[%i] : 3 x ui32
}

// -----

// CHECK: :[[# @LINE + 1]]:46: error[E-SYNTAX]: a buffer holds fewer than 2^32 elements
vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read, 4294967296>) workgroup(1) {
}

// -----

// CHECK: :[[# @LINE + 1]]:46: error[E-SYNTAX]: expected one of ui8, si8, ui16, si16, ui32, si32, ui64, si64, f32, f64
vyre.kernel.func "k"(%a: !vyre.kernel.buffer<i1, read>) workgroup(1) {
}

// -----

// CHECK: :[[# @LINE + 1]]:18: error[E-SYNTAX]: this is not a launch interface: `speed` is none of name, workgroup, arguments, traps, prints, exchanges,
vyre.kernel.func "k"() workgroup(1) launch {speed = 9} {
}

// -----

// CHECK: :[[# @LINE + 1]]:44: error[E-SYNTAX]: expected `{field = value, …}`
vyre.kernel.func "k"() workgroup(1) launch 9 {
}

// -----

// CHECK: :[[# @LINE + 1]]:58: error[E-SYNTAX]: this number cannot be negative
vyre.kernel.func "k"() workgroup(1) launch {workgroup = [-1, -1, 1]} {
}

// -----

// CHECK: :[[# @LINE + 1]]:18: error[E-SYNTAX]: this is not a launch interface: the record of 'n' does not suit its role, `length`
vyre.kernel.func "k"(%n: ui32 as {role = "length"}) workgroup(1) {
}

// -----

// CHECK: :[[# @LINE + 1]]:18: error[E-SYNTAX]: this is not a launch interface: the record of 'n' does not suit its role, `extent`
vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read>, %n: ui32 as {role = "extent", of = "a"}) workgroup(1) {
}

// -----

// CHECK: :[[# @LINE + 1]]:18: error[E-SYNTAX]: this is not a launch interface: the record of 'n' does not suit its role, `table`
vyre.kernel.func "k"(%n: !vyre.kernel.buffer<ui32, read> as {role = "table", contents = "00"}) workgroup(1) {
}

// -----

// CHECK: :[[# @LINE + 1]]:18: error[E-SYNTAX]: this is not a launch interface: the record of 'n' does not suit its role, `tensor_map`
vyre.kernel.func "k"(%n: !vyre.kernel.buffer<ui32, read> as {role = "tensor_map"}) workgroup(1) {
}

// -----

// CHECK: :[[# @LINE + 1]]:18: error[E-SYNTAX]: this is not a launch interface: an exchange names a buffer
vyre.kernel.func "k"() workgroup(1) launch {exchanges = [{phase = 1, kind = "broadcast", source = "a", destination = "a"}]} {
}

// -----

// CHECK: :[[# @LINE + 1]]:18: error[E-SYNTAX]: this is not a launch interface: a print takes values of
vyre.kernel.func "k"() workgroup(1) launch {prints = [{template = "{}", scalars = ["u7"]}]} {
}

// -----

// CHECK: :[[# @LINE + 1]]:18: error[E-SYNTAX]: this is not a launch interface: the declared workgroup is empty
vyre.kernel.func "k"() workgroup(1) launch {declared_workgroup = [0, 1, 1]} {
}

// -----

vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read>, %n: ui32) workgroup(32) {
  // CHECK: :[[# @LINE + 1]]:23: error[E-SYNTAX]: expected an origin, an extent and a stride for each axis
  %t = vyre.tile.load(%a[%n] in [%n, %n, %n] by [%n, %n] from %n, %n) axes = "rc" : !vyre.tile.tile<8 x 8 x u32>
}
