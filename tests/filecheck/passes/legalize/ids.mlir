// RUN: vyre-opt %s -p vyre-lower-ids,vyre-lower-ids | filecheck %s

vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui8, read>) workgroup(8, 4) {
  %global = vyre.kernel.id global 1
  %flat = vyre.kernel.id local 2
  %linear = vyre.kernel.id linear 0
  %count = vyre.kernel.id workgroup_count 0
  %n = vyre.kernel.length %a
  vyre.kernel.print "{} {}"(%count, %n : ui32, ui32)
}

// CHECK:      %base: ui32 as {name = "base_1", role = "base", axis = 1}
// CHECK-SAME: %grid: ui32 as {name = "grid_2", role = "grid"}
// CHECK-SAME: %length: ui32 as {name = "length_3", role = "length", bits = 8, of = "a"}
// CHECK-NEXT: [[OWN:%.*]] = vyre.kernel.id workgroup 1
// CHECK-NEXT: vyre.kernel.add [[OWN]], %base
// CHECK-NEXT: vyre.kernel.id local 1
// CHECK:      %global = vyre.kernel.add
// CHECK:      %flat = vyre.kernel.constant 0
// CHECK:      vyre.kernel.constant 8
// CHECK:      %linear = vyre.kernel.add
// CHECK-NEXT: vyre.kernel.print "{} {}"(%grid, %length
