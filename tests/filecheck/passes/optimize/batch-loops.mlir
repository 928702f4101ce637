// RUN: vyre-opt %s -p vyre-batch-loops | filecheck %s

// One test stands for the checks, a batch loads before it stores, and the loop takes what is left.
vyre.kernel.func "case 1"(%r: !vyre.kernel.buffer<ui32, read>, %small: !vyre.kernel.buffer<ui32, read, 16>, %a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %value = vyre.kernel.load %r[%i] : ui32
    vyre.kernel.store %a[%value], %i : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 1"
// CHECK: vyre.kernel.length %r
// CHECK: [[BATCHES:%.*]] = vyre.kernel.select
// CHECK: vyre.kernel.for {{.*}} to [[BATCHES]]
// CHECK-COUNT-4: vyre.kernel.load in_bounds %r
// CHECK-COUNT-4: vyre.kernel.store %a
// CHECK: vyre.kernel.for %i = {{.*}} to %n
// CHECK-NEXT: %value = vyre.kernel.load %r[%i]

// A load of what the loop writes cannot go first.
vyre.kernel.func "case 2"(%r: !vyre.kernel.buffer<ui32, read>, %small: !vyre.kernel.buffer<ui32, read, 16>, %a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %value = vyre.kernel.load %a[%i] : ui32
    vyre.kernel.store %a[%value], %i : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 2"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n

// A stale load may be waiting.
vyre.kernel.func "case 3"(%r: !vyre.kernel.buffer<ui32, read>, %small: !vyre.kernel.buffer<ui32, read, 16>, %a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %value = vyre.kernel.load stale_ok %r[%i] : ui32
    vyre.kernel.store %a[%value], %i : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 3"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n

// A small buffer is not worth it.
vyre.kernel.func "case 4"(%r: !vyre.kernel.buffer<ui32, read>, %small: !vyre.kernel.buffer<ui32, read, 16>, %a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %n: ui32) workgroup(64) {
  vyre.kernel.for %i = %x to %n {
    %value = vyre.kernel.load %small[%i] : ui32
    vyre.kernel.store %a[%value], %i : ui32
    vyre.kernel.continue
  }
}

// CHECK-LABEL: "case 4"
// CHECK-NEXT: vyre.kernel.for %i = %x to %n

// A loop over a tile in workgroup memory is unrolled by a divisor of its count.
vyre.kernel.func "tile"(%out: !vyre.kernel.buffer<ui32, read_write>) workgroup(32) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 18>
  %zero = vyre.kernel.constant 0 : ui32
  %count = vyre.kernel.constant 18 : ui32
  %sum = vyre.kernel.for %k = %zero to %count (%total = %zero) {
    %x = vyre.kernel.load in_bounds %tile[%k] : ui32
    %more = vyre.kernel.add %total, %x : ui32
    vyre.kernel.continue %more
  }
  vyre.kernel.store %out[%zero], %sum : ui32
}

// CHECK-LABEL: vyre.kernel.func "tile"
// CHECK:       vyre.kernel.for
// CHECK:         vyre.kernel.load in_bounds %tile
// CHECK:         vyre.kernel.load in_bounds %tile
// CHECK-NOT:     vyre.kernel.load
// CHECK:         vyre.kernel.continue
