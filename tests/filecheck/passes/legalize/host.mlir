// RUN: vyre-opt %s -p vyre-lower-prints,vyre-lower-traps | filecheck %s

vyre.kernel.func "k"(%x: ui64, %i: ui32) workgroup(1) {
  vyre.kernel.print "x = {}"(%x : ui64)
  vyre.kernel.trap "late" %i
}

// CHECK:      launch {traps = [{tag = "late", place = {file = {{.*}}, line = 5, column = 3}}], prints = [{template = "x = {}", scalars = ["u64"]}]}
// CHECK:      vyre.kernel.atomic add %log
// CHECK-COUNT-3: vyre.kernel.store %log
// CHECK:      vyre.kernel.compare_exchange in_bounds %status
// CHECK:      vyre.kernel.store in_bounds %status[{{.*}}], %i if
// CHECK-NEXT: vyre.kernel.return
