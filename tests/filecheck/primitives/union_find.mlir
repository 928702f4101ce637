// RUN: vyre-opt %S/../../../primitives/forest.py:union_find -t uniformity | filecheck %s --check-prefix=REPORT
// RUN: vyre-opt %S/../../../primitives/forest.py:union_find -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %S/../../../primitives/forest.py:union_find -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %S/../../../primitives/forest.py:union_find -t spirv | filecheck %s --check-prefix=SPIRV

// Each lane has its own edge, so no branch is uniform. The retry loop parts lanes by who won.
// REPORT:      kernel 'vyre-primitives::graph::union_find': 0 uniform, {{[0-9]+}} divergent, 0 unknown
// REPORT-NEXT: forest.py:{{.*}} W-BRANCH-DIVERGENT: `{{loop|for}}`
// REPORT-NEXT: note: each lane has its own global id
// REPORT:      note: so lanes load different elements here
// REPORT:      note: each lane gets its own old value

// Edges come through the read-only cache, and walks are plain loads and stores. The one
// read-modify-write of `parent` is the compare-exchange that hooks a root.
// PTX:      "union-find-edge-oob"
// PTX-SAME: "union-find-parent-oob"
// PTX:      .reqntid 256, 1, 1
// PTX:      ld.global.nc.u32
// PTX:      ld.global.u32
// PTX:      st.global.u32
// PTX:      atom.relaxed.gpu.global.cas.b32
// PTX-NOT:  {{atom|red}}.{{.*}}.{{or|min}}.
// PTX-NOT:  bar.sync

// WGSL:     var<storage, read_write> {{.*}}: array<atomic<u32>>;
// WGSL:     var<storage, read> {{.*}}: array<u32>;
// WGSL:     @workgroup_size(256, 1, 1)
// WGSL:     atomicCompareExchangeWeak
// WGSL-NOT: workgroupBarrier

// SPIRV:     LocalSize 256 1 1
// SPIRV:     OpLoopMerge
// SPIRV:     OpAtomicCompareExchange
// SPIRV-NOT: OpControlBarrier
