// RUN: vyre-opt %s -p vyre-merge-barriers,vyre-skip-zeroing | filecheck %s

// Barriers with only arithmetic between them are one, and a grid sync is never the one to go.
vyre.kernel.func "case 1"(%r: !vyre.kernel.buffer<ui32, read>, %a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  vyre.kernel.barrier
  %y = vyre.kernel.load %r[%x] : ui32
  vyre.kernel.barrier
  vyre.kernel.store %a[%x], %y : ui32
  vyre.kernel.barrier
  %z = vyre.kernel.load %a[%x] : ui32
  vyre.kernel.barrier
  vyre.kernel.grid_sync
  vyre.kernel.barrier
}

// CHECK-LABEL: "case 1"
// CHECK-NEXT: vyre.kernel.barrier
// CHECK-NEXT: %y =
// CHECK-NEXT: vyre.kernel.store
// CHECK-NEXT: vyre.kernel.barrier
// CHECK-NEXT: %z =
// CHECK-NEXT: vyre.kernel.grid_sync
// CHECK-NEXT: vyre.kernel.return

// Memory that the threads fill before they synchronise needs no zeros.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 64>
  %lane = vyre.kernel.id local 0
  vyre.kernel.store %tile[%lane], %x : ui32
  vyre.kernel.barrier
  %y = vyre.kernel.load %tile[%x] : ui32
}

// CHECK-LABEL: "case 2"
// CHECK: "tile" uninitialized

// Nor does memory that a loop fills in stripes.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 128>
  %lane = vyre.kernel.id local 0
  %zero = vyre.kernel.constant 0 : ui32
  %two = vyre.kernel.constant 2 : ui32
  %lanes = vyre.kernel.constant 64 : ui32
  vyre.kernel.for %k = %zero to %two {
    %start = vyre.kernel.mul %k, %lanes : ui32
    %index = vyre.kernel.add %start, %lane : ui32
    vyre.kernel.store %tile[%index], %x : ui32
    vyre.kernel.continue
  }
  vyre.kernel.barrier
  %y = vyre.kernel.load %tile[%x] : ui32
}

// CHECK-LABEL: "case 3"
// CHECK: "tile" uninitialized

// Zeros stay if a read comes before the barrier.
vyre.kernel.func "case 4"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 64>
  %lane = vyre.kernel.id local 0
  vyre.kernel.store %tile[%lane], %x : ui32
  %y = vyre.kernel.load %tile[%x] : ui32
  vyre.kernel.barrier
}

// CHECK-LABEL: "case 4"
// CHECK: "tile" :

// They stay if a thread may return first.
vyre.kernel.func "case 5"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 64>
  %lane = vyre.kernel.id local 0
  vyre.kernel.if %c {
    vyre.kernel.return
  }
  vyre.kernel.store %tile[%lane], %x : ui32
  vyre.kernel.barrier
  %y = vyre.kernel.load %tile[%x] : ui32
}

// CHECK-LABEL: "case 5"
// CHECK: "tile" :

// They stay if the store is conditional.
vyre.kernel.func "case 6"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 64>
  %lane = vyre.kernel.id local 0
  vyre.kernel.if %c {
    vyre.kernel.store %tile[%lane], %x : ui32
  }
  vyre.kernel.barrier
  %y = vyre.kernel.load %tile[%x] : ui32
}

// CHECK-LABEL: "case 6"
// CHECK: "tile" :

// They stay if there are more elements than threads.
vyre.kernel.func "case 7"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %c: i1) workgroup(64) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 65>
  %lane = vyre.kernel.id local 0
  vyre.kernel.store %tile[%lane], %x : ui32
  vyre.kernel.barrier
  %y = vyre.kernel.load %tile[%x] : ui32
}

// CHECK-LABEL: "case 7"
// CHECK: "tile" :

// The barrier that stays orders storage if any of them did.
vyre.kernel.func "mixed"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32) workgroup(64) {
  vyre.kernel.barrier workgroup_only
  vyre.kernel.barrier workgroup_only
  vyre.kernel.store %a[%x], %x : ui32
  vyre.kernel.barrier workgroup_only
  vyre.kernel.barrier
  %y = vyre.kernel.load %a[%x] : ui32
}

// CHECK-LABEL: "mixed"
// CHECK-NEXT: vyre.kernel.barrier workgroup_only
// CHECK-NEXT: vyre.kernel.store
// CHECK-NEXT: vyre.kernel.barrier{{$}}
// CHECK-NEXT: %y =
