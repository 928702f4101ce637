// RUN: vyre-opt %s -p vyre-guard-threads,vyre-guard-threads | filecheck %s

// CHECK-LABEL: "exact"
// CHECK-SAME:  %[[THREADS:[a-z_0-9]*]]: ui32 as {{.*}}role = "zero", or_threads = true}
// CHECK:       %[[LAST:.*]] = vyre.kernel.sub %[[THREADS]],
// CHECK:       %[[WANTED:.*]] = vyre.kernel.le %{{.*}}, %[[LAST]]
// CHECK:       vyre.kernel.if {{.*}}vyre.guard
// CHECK-NOT:   vyre.kernel.if
// CHECK:         vyre.kernel.store
vyre.kernel.func "exact"(%a: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) launch {threads = "exact"} {
  %i = vyre.kernel.id global 0
  vyre.kernel.store %a[%i], %i : ui32
}

// CHECK-LABEL: "rounded"
// CHECK-NOT:   vyre.kernel.if
vyre.kernel.func "rounded"(%a: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) launch {threads = "rounded"} {
  %i = vyre.kernel.id local 0
  vyre.kernel.store %a[%i], %i : ui32
}
