// RUN: vyre-opt %s --load %S/contention.py -p find-contention | filecheck %s

vyre.kernel.func "count"(%counts: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %workgroup = vyre.kernel.id workgroup 0
  %thread = vyre.kernel.id local 0
  %queued = vyre.kernel.atomic add %counts[%workgroup], %one : ui32
  %spread = vyre.kernel.atomic add %counts[%thread], %one : ui32
}

// CHECK:      %queued = vyre.kernel.atomic add %counts[%workgroup], %one {contended} : ui32
// CHECK-NEXT: %spread = vyre.kernel.atomic add %counts[%thread], %one : ui32
