// RUN: vyre-opt %s --split-input-file -p vyre-narrow-barriers | filecheck %s

// Only a barrier with accesses to writable storage on both sides orders any, in whichever buffers.
// CHECK-LABEL: "straight"
// CHECK: vyre.kernel.barrier workgroup_only
// CHECK: vyre.kernel.store
// CHECK: vyre.kernel.barrier{{$}}
// CHECK: vyre.kernel.atomic
// CHECK: vyre.kernel.barrier workgroup_only
vyre.kernel.func "straight"(%given: !vyre.kernel.buffer<ui32, read>, %a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %n: ui32, %c: i1) workgroup(64) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 64>
  %x = vyre.kernel.load %given[%n] : ui32
  vyre.kernel.store %tile[%n], %x : ui32
  vyre.kernel.barrier
  vyre.kernel.if %c {
    vyre.kernel.store %a[%n], %x : ui32
  }
  vyre.kernel.if %c {
    vyre.kernel.barrier
  }
  %old = vyre.kernel.atomic add %b[%n], %x : ui32
  vyre.kernel.barrier
  %y = vyre.kernel.load %given[%old] : ui32
}

// -----

// An access in a loop comes both before and after each barrier in it, however deep.
// CHECK-LABEL: "looping"
// CHECK: vyre.kernel.barrier workgroup_only
// CHECK: vyre.kernel.barrier{{$}}
// CHECK: vyre.kernel.store
// CHECK: vyre.kernel.barrier{{$}}
// CHECK: vyre.kernel.barrier workgroup_only
vyre.kernel.func "looping"(%a: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.for %i = %zero to %n {
    vyre.kernel.barrier
    vyre.kernel.continue
  }
  vyre.kernel.for %j = %zero to %n {
    vyre.kernel.for %k = %zero to %n {
      vyre.kernel.barrier
      vyre.kernel.continue
    }
    vyre.kernel.store %a[%j], %n : ui32
    vyre.kernel.barrier
    vyre.kernel.continue
  }
  vyre.kernel.barrier
}

// -----

// Of barriers with no access between them, the first full one orders all.
// CHECK-LABEL: "repeated"
// CHECK: vyre.kernel.barrier workgroup_only
// CHECK-NEXT: vyre.kernel.barrier{{$}}
// CHECK-NEXT: vyre.kernel.barrier workgroup_only
// CHECK: vyre.kernel.store
// CHECK: vyre.kernel.barrier{{$}}
vyre.kernel.func "repeated"(%a: !vyre.kernel.buffer<ui32, read_write>, %n: ui32, %c: i1) workgroup(64) {
  vyre.kernel.store %a[%n], %n : ui32
  vyre.kernel.barrier workgroup_only
  vyre.kernel.barrier
  vyre.kernel.barrier
  vyre.kernel.if %c {
    vyre.kernel.store %a[%n], %n : ui32
  }
  vyre.kernel.barrier
  %x = vyre.kernel.load %a[%n] : ui32
}
