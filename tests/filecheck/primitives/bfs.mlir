// RUN: vyre-opt %S/../../../primitives/search/single.py:bfs_search -o %t.mlir
// RUN: vyre-opt %t.mlir -t uniformity | filecheck %s --check-prefix=REPORT
// RUN: vyre-opt %t.mlir -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %t.mlir -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %t.mlir -t spirv | filecheck %s --check-prefix=SPIRV

// The whole grid agrees on the loop of steps, so it may hold a grid sync. Lanes part within a step.
// REPORT:      kernel 'bfs_search': {{[0-9]+}} uniform, {{[0-9]+}} divergent, 0 unknown
// REPORT-NEXT: I-BRANCH-UNIFORM: `loop`; lanes agree in the grid
// REPORT:      W-BRANCH-DIVERGENT

// One launch, whose subgroups share edges by the hardware's shuffles. A node is claimed by its bit.
// PTX:     "cooperative": true
// PTX-DAG: shfl.sync.idx.b32
// PTX-DAG: atom.relaxed.gpu.global.or.b32
// PTX-DAG: fence.acq_rel.gpu

// The same kernel is split at its grid sync, and its subgroups go through workgroup memory.
// WGSL:     "role": "resume"
// WGSL:     workgroupBarrier
// WGSL-NOT: subgroupShuffle

// SPIRV:     "role": "resume"
// SPIRV-DAG: OpControlBarrier
// SPIRV-DAG: OpAtomicOr
