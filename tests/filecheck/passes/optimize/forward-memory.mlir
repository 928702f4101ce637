// RUN: vyre-opt %s -p vyre-forward-memory | filecheck %s

// Loads reuse a store and a load, past a neighbour and another buffer; an overwritten store goes.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %i: ui32, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %next = vyre.kernel.add %i, %one : ui32
  vyre.kernel.store in_bounds %a[%i], %x : ui32
  %first = vyre.kernel.load %a[%next] : ui32
  vyre.kernel.store %b[%i], %one : ui32
  %stored = vyre.kernel.load %a[%i] : ui32
  %second = vyre.kernel.load %a[%next] : ui32
  vyre.kernel.store %b[%i], %x : ui32
  vyre.kernel.store %b[%stored], %second : ui32
}

// CHECK-LABEL: "case 1"
// CHECK: %first = vyre.kernel.load
// CHECK-NEXT: vyre.kernel.store %b[%i], [[X:%[a-z]+]] :
// CHECK-NEXT: vyre.kernel.store %b{{\[}}[[X]]{{\]}}, %first

// Out of bounds, a store is not read back. A masked store takes over the one before it, and its index.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %i: ui32, %x: ui32, %c: i1) workgroup(64) {
  vyre.kernel.store %a[%i], %x : ui32
  %back = vyre.kernel.load %a[%i] : ui32
  %more = vyre.kernel.add %back, %i : ui32
  %zero = vyre.kernel.constant 0 : ui32
  %same = vyre.kernel.add no_wrap %i, %zero : ui32
  vyre.kernel.store %a[%same], %more if %c : ui32
}

// CHECK-LABEL: "case 2"
// CHECK-NEXT: [[LENGTH:%.*]] = vyre.kernel.length %a
// CHECK-NEXT: [[INSIDE:%.*]] = vyre.kernel.lt %i, [[LENGTH]]
// CHECK: %back = vyre.kernel.select [[INSIDE]], %x
// CHECK: [[VALUE:%.*]] = vyre.kernel.select %c, %more, %x
// CHECK-NEXT: vyre.kernel.store %a[%i], [[VALUE]] : ui32

// Nothing passes a barrier, an atomic, a store that may alias, or a loop. Stale loads all run.
vyre.kernel.func "case 3"(%a: !vyre.kernel.buffer<ui32, read_write>, %b: !vyre.kernel.buffer<ui32, read_write>, %i: ui32, %j: ui32) workgroup(64) {
  vyre.kernel.store %a[%i], %j : ui32
  vyre.kernel.barrier
  vyre.kernel.store %a[%i], %i : ui32
  vyre.kernel.store %a[%j], %j : ui32
  %aliased = vyre.kernel.load %a[%i] : ui32
  %ticket = vyre.kernel.atomic add %b[%i], %i : ui32
  %signalled = vyre.kernel.load %a[%i] : ui32
  vyre.kernel.loop {
    %polled = vyre.kernel.load %a[%i] : ui32
    %stale = vyre.kernel.load stale_ok %a[%i] : ui32
    %again = vyre.kernel.load stale_ok %a[%i] : ui32
    vyre.kernel.break
  }
}

// CHECK-LABEL: "case 3"
// CHECK-NEXT: vyre.kernel.store
// CHECK-NEXT: vyre.kernel.barrier
// CHECK-COUNT-2: vyre.kernel.store
// CHECK-NEXT: %aliased =
// CHECK: %signalled =
// CHECK: %polled =
// CHECK-NEXT: %stale =
// CHECK-NEXT: %again =

// A barrier leaves what is known of a private array, but a vector store to it does not.
vyre.kernel.func "case 4"(%out: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %y: ui32) workgroup(64) {
  %a = vyre.kernel.alloc "a" : !vyre.kernel.buffer<ui32, private, 4>
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.store in_bounds %a[%zero], %x : ui32
  vyre.kernel.barrier
  %kept = vyre.kernel.load %a[%zero] : ui32
  vyre.kernel.store_vector %a[%zero], %y, %y : ui32
  %new = vyre.kernel.load %a[%zero] : ui32
  vyre.kernel.store %out[%kept], %new : ui32
}

// CHECK-LABEL: "case 4"
// CHECK: vyre.kernel.store_vector
// CHECK-NEXT: %new = vyre.kernel.load
// CHECK-NEXT: vyre.kernel.store %out[%{{x(_[0-9]+)?}}], %new
