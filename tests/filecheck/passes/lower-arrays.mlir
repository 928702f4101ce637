// RUN: vyre-opt %s -p vyre-lower-arrays | filecheck %s
// RUN: vyre-opt %s -p 'vyre-lower-arrays{known="a:offset=0","a:stride1=1" aligned="a:stride0" alike="b=a" workgroup=32,8},vyre-simplify,vyre-dce' | filecheck %s --check-prefix=LAYOUT
// RUN: vyre-opt %s -p 'vyre-lower-arrays{collapse=true},vyre-dce' | filecheck %s --check-prefix=COLLAPSED

vyre.kernel.func "copy"(%a: !vyre.kernel.buffer<f32, read>, %b: !vyre.kernel.buffer<f32, read_write>) workgroup(16, 16) launch {threads = "exact"} {
  %o, %n, %m, %s, %t = vyre.kernel.strided_metadata %a : [?, ?]
  %bo, %bn, %bm, %bs, %bt = vyre.kernel.strided_metadata %b : [?, ?]
  %i, %j = vyre.kernel.index 2
  %from = vyre.kernel.linearize [%i, %j] in [%n, %m] by [%s, %t] from %o
  %x = vyre.kernel.load %a[%from] : f32
  %to = vyre.kernel.linearize [%i, %j] in [%bn, %bm] by [%bs, %bt] from %bo
  vyre.kernel.store %b[%to], %x : f32
}

// CHECK-LABEL: vyre.kernel.func "copy"
// CHECK-SAME:    as {shape = [-1, -1], is_elementwise = true}
// CHECK-SAME:    %stride_1: ui32 as {name = "a:stride1", role = "stride", of = "a", axis = 1}
// CHECK-SAME:    index_rank = 2
// CHECK-NEXT:  %i = vyre.kernel.id global 1
// CHECK-NEXT:  %j = vyre.kernel.id global 0
// CHECK-NEXT:  %[[ROW:.*]] = vyre.kernel.mul %i, %stride :
// CHECK-NEXT:  %[[START:.*]] = vyre.kernel.add %offset, %[[ROW]]
// CHECK-NEXT:  %[[COLUMN:.*]] = vyre.kernel.mul %j, %stride_1
// CHECK-NEXT:  %[[FLAT:.*]] = vyre.kernel.add %[[START]], %[[COLUMN]]
// CHECK-NEXT:  %[[I:.*]] = vyre.kernel.lt %i, %extent :
// CHECK-NEXT:  %[[J:.*]] = vyre.kernel.lt %j, %extent_1
// CHECK-NEXT:  %[[INSIDE:.*]] = vyre.kernel.and %[[I]], %[[J]]
// CHECK-NEXT:  %x = vyre.kernel.load in_bounds %a[%[[FLAT]]] if %[[INSIDE]]

// LAYOUT-LABEL: vyre.kernel.func "copy"
// LAYOUT-SAME:    name = "a:stride0", role = "stride", of = "a", multiple_of = 4
// LAYOUT-SAME:    workgroup(32, 8, 1)
// LAYOUT:       %[[FLAT:.*]] = vyre.kernel.add %{{.*}}, %j
// LAYOUT:       %x = vyre.kernel.load in_bounds %a[%[[FLAT]]] if %[[INSIDE:\S*]]
// LAYOUT-NEXT:  vyre.kernel.store in_bounds %b[%[[FLAT]]], %x if %[[INSIDE]]

// COLLAPSED-LABEL: vyre.kernel.func "copy"
// COLLAPSED-SAME:    workgroup(256, 1, 1) launch {threads = "exact", index_rank = 1}
// COLLAPSED-NEXT:  %from = vyre.kernel.id global 0
// COLLAPSED-NEXT:  %x = vyre.kernel.load %a[%from] : f32

// An array with other extents than its argument's keeps the flat check too. A neighbour is no
// elementwise access, and an index that no access takes directly is 2^32 - 1 outside its axis.
vyre.kernel.func "window"(%a: !vyre.kernel.buffer<ui32, read_write>, %width: ui32) workgroup(64) launch {threads = "exact"} {
  %o, %n, %four, %s, %t = vyre.kernel.strided_metadata %a : [?, 4]
  %i, %j = vyre.kernel.index 2
  %k = vyre.kernel.linearize [%i, %j] in [%n, %width] by [%s, %t] from %o
  %l = vyre.kernel.linearize [%j] in [%four] by [%t] from %o
  vyre.kernel.store %a[%k], %l : ui32
}

// CHECK-LABEL: vyre.kernel.func "window"
// CHECK-SAME:    as {shape = [-1, 4]}
// CHECK:       %[[OUTSIDE:.*]] = vyre.kernel.constant 4294967295
// CHECK-NEXT:  %l = vyre.kernel.select %{{.*}}, %{{.*}}, %[[OUTSIDE]]
// CHECK-NEXT:  vyre.kernel.store %a[%{{.*}}], %l if

// COLLAPSED-LABEL: vyre.kernel.func "window"
// COLLAPSED-SAME:    index_rank = 2
