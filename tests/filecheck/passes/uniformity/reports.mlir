// RUN: vyre-opt %s -t uniformity | filecheck %s
// RUN: vyre-opt %s -t memory | filecheck %s --check-prefix MEMORY

vyre.kernel.func "k"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  %even = vyre.kernel.add %i, %i : ui32
  %inside = vyre.kernel.lt %i, %n : ui32
  vyre.kernel.if %inside {
    vyre.kernel.store %out[%even], %i : ui32
  }
}

// CHECK:      kernel 'k': 0 uniform, 1 divergent, 0 unknown
// CHECK-NEXT: reports.mlir:8:3: W-BRANCH-DIVERGENT: `if`
// CHECK-NEXT: reports.mlir:5:3: note: each lane has its own global id
// CHECK-NEXT: reports.mlir:8:3: note: so lanes take different arms here
// CHECK-NEXT: Fix: op 3, condition 4:

// MEMORY:      reports.mlir:9:5: store of 'out' in storage memory: strided by 2 elements
// MEMORY-NEXT: Fix: let neighbouring lanes
