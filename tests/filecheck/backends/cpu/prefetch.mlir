// RUN: vyre-opt %s -p vyre-cpu-prefetch | filecheck %s

// The start of a later row's list is loaded ahead. That list is too short to look ahead in.
// CHECK: vyre.kernel.for %row
// CHECK-NEXT: %[[DISTANCE:.*]] = vyre.kernel.constant 16
// CHECK-NEXT: %[[LATER:.*]] = vyre.kernel.add %row, %[[DISTANCE]]
// CHECK-NEXT: %[[BEGIN:.*]] = vyre.kernel.load %offsets[%[[LATER]]]
// CHECK-NEXT: vyre.kernel.load %targets[%[[BEGIN]]]
// CHECK-NEXT: %begin = vyre.kernel.load
// CHECK: vyre.kernel.for %edge
// CHECK-NEXT: %target = vyre.kernel.load
vyre.kernel.func "degrees"(%offsets: !vyre.kernel.buffer<ui32, read>, %targets: !vyre.kernel.buffer<ui32, read>, %degrees: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(1) {
  %one = vyre.kernel.constant 1 : ui32
  vyre.kernel.for %row = %one to %n {
    %begin = vyre.kernel.load %offsets[%row] : ui32
    %next = vyre.kernel.add %row, %one : ui32
    %end = vyre.kernel.load %offsets[%next] : ui32
    vyre.kernel.for %edge = %begin to %end {
      %target = vyre.kernel.load %targets[%edge] : ui32
      %old = vyre.kernel.atomic add %degrees[%target], %one : ui32
      vyre.kernel.continue
    }
    vyre.kernel.continue
  }
}
