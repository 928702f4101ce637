// RUN: vyre-opt %s | vyre-opt --print-op-generic | vyre-opt | filecheck %s
// RUN: vyre-opt %s | filecheck %s

// The `raw` of stored IR is read as the flag that it stood for, in both syntaxes.
vyre.kernel.func "migrated"(%n: ui32, %w: ui64, %x: f32, %c: i1) workgroup(32, 1, 1) {
  // CHECK: div proven %n, %n
  %quotient = vyre.kernel.div raw %n, %n : ui32
  // CHECK-NEXT: to_u32 proven %x
  %whole = vyre.kernel.to_u32 raw %x : f32
  // CHECK-NEXT: add no_wrap %n, %n
  %index = vyre.kernel.add raw %n, %n : ui32
  // CHECK-NEXT: add native %w, %w
  %wide = vyre.kernel.add raw %w, %w : ui64
  // CHECK-NEXT: sqrt fast %x
  %root = vyre.kernel.sqrt raw %x : f32
  // CHECK-NEXT: bits any_nan %x
  %word = vyre.kernel.bits raw %x : f32
  // CHECK-NEXT: mul native no_contract %x, %x : f32
  %square = vyre.kernel.mul raw %x, %x {exact} : f32
  // CHECK-NEXT: subgroup_ballot all_threads %c
  %votes = vyre.kernel.subgroup_ballot raw %c
  // CHECK-NEXT: shl proven %n, %n
  %shifted = "vyre.kernel.shl"(%n, %n) <{raw}> : (ui32, ui32) -> ui32
  // CHECK-NEXT: add native no_contract %x, %x : f32
  %twice = "vyre.kernel.add"(%x, %x) <{raw}> {exact} : (f32, f32) -> f32
  // CHECK-NEXT: subgroup_barrier all_threads
  "vyre.kernel.subgroup_barrier"() <{raw}> : () -> ()
  vyre.kernel.return
}
