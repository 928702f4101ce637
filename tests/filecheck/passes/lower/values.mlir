// RUN: vyre-opt %s -p 'vyre-lower{distributed=true}' --split-input-file | filecheck %s

// Nothing folds, and only a literal's NaN or subnormal changes.
vyre.program.kernel "operators" workgroup(64) {
  %two = vyre.program.literal 2 : u32
  %wide = vyre.program.literal -2 : i64
  %sum = vyre.program.apply wrapping_add(%two, %two)
  %shifted = vyre.program.apply shr(%wide, %two)
  %no = vyre.program.apply logical_not(%two)
  %byte = vyre.program.cast %two to i8
  %tiny = vyre.program.literal 0x80000001 : f32
  %nan = vyre.program.literal 0xFFC00001 : f32
  %half = vyre.program.cast %nan to f16
  %bits = vyre.program.bitcast %tiny to u32
}
// CHECK:      vyre.kernel.func "operators"() workgroup(64, 1, 1) {
// CHECK-NEXT:   %0 = vyre.kernel.constant 2 : ui32
// CHECK-NEXT:   %1 = vyre.kernel.constant -2 : si64
// CHECK-NEXT:   %2 = vyre.kernel.add %0, %0 : ui32
// CHECK-NEXT:   %3 = vyre.kernel.to_i64 %0 : ui32
// CHECK-NEXT:   %4 = vyre.kernel.shr %1, %3 : si64
// CHECK-NEXT:   %5 = vyre.kernel.to_bool %0 : ui32
// CHECK-NEXT:   %6 = vyre.kernel.not %5 : i1
// CHECK-NEXT:   %7 = vyre.kernel.to_i32 %0 : ui32
// CHECK-NEXT:   %8 = vyre.kernel.constant 24 : si32
// CHECK-NEXT:   %9 = vyre.kernel.shl %7, %8 : si32
// CHECK-NEXT:   %10 = vyre.kernel.constant 24 : si32
// CHECK-NEXT:   %11 = vyre.kernel.shr %9, %10 : si32
// CHECK-NEXT:   %12 = vyre.kernel.constant -0.0 : f32
// CHECK-NEXT:   %13 = vyre.kernel.constant 0x7FC00000 : f32
// CHECK-NEXT:   %14 = vyre.kernel.to_f16 %13 : f32
// CHECK-NEXT:   %15 = vyre.kernel.bits %12 : f32
// CHECK-NEXT:   vyre.kernel.return
// CHECK-NEXT: }

// -----

vyre.program.kernel "elements" workgroup(64) {
  vyre.program.buffer "flags" read_write : bool
  vyre.program.buffer "pairs" read_only binding 1 count 3 : vec2u32
  vyre.program.buffer "tile" workgroup count 8 : i32
  vyre.program.parameter "i" : u32
  vyre.program.parameter "signed" : i32
  %i = vyre.program.var "i"
  %signed = vyre.program.var "signed"
  %flag = vyre.program.load "flags"[%signed]
  vyre.program.store "flags"[%i], %flag
  %pair = vyre.program.load "pairs"[%i]
  %newest = vyre.program.atomic lru_update "tile"[%i], %signed
  %seen = vyre.program.atomic compare_exchange_weak "tile"[%i] expecting %newest, %signed ordering acq_rel
  vyre.program.store "tile"[%i], %seen order release
}
// CHECK:      vyre.kernel.func "elements"(%flags: !vyre.kernel.buffer<ui32, read_write> as {is_bool = true}, %pairs: !vyre.kernel.buffer<ui32, read, 6> as {bits = 64, count = 3, sizes_grid = true}, %i: ui32, %signed: si32) workgroup(64, 1, 1) {
// CHECK-NEXT:   %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<si32, workgroup, 8>
// CHECK-NEXT:   %0 = vyre.kernel.constant 31 : si32
// CHECK-NEXT:   %1 = vyre.kernel.shr %signed, %0 : si32
// CHECK-NEXT:   %2 = vyre.kernel.or %signed, %1 : si32
// CHECK-NEXT:   %3 = vyre.kernel.to_u32 %2 : si32
// CHECK-NEXT:   %4 = vyre.kernel.load %flags[%3] : ui32
// CHECK-NEXT:   %5 = vyre.kernel.to_bool %4 : ui32
// CHECK-NEXT:   %6 = vyre.kernel.to_u32 %5 : i1
// CHECK-NEXT:   vyre.kernel.store %flags[%i], %6 : ui32
// CHECK-NEXT:   %7 = vyre.kernel.length %pairs
// CHECK-NEXT:   %8 = vyre.kernel.constant 2 : ui32
// CHECK-NEXT:   %9 = vyre.kernel.div %7, %8 : ui32
// CHECK-NEXT:   %10 = vyre.kernel.lt %i, %9 : ui32
// CHECK-NEXT:   %11 = vyre.kernel.constant 2 : ui32
// CHECK-NEXT:   %12 = vyre.kernel.mul %i, %11 : ui32
// CHECK-NEXT:   %13 = vyre.kernel.constant 1 : ui32
// CHECK-NEXT:   %14 = vyre.kernel.add %12, %13 : ui32
// CHECK-NEXT:   %15 = vyre.kernel.load %pairs[%12] if %10 : ui32
// CHECK-NEXT:   %16 = vyre.kernel.load %pairs[%14] if %10 : ui32
// CHECK-NEXT:   %17 = vyre.kernel.atomic max %tile[%i], %signed : si32
// CHECK-NEXT:   %18 = vyre.kernel.compare_exchange %tile[%i], %17, %signed : si32
// CHECK-NEXT:   vyre.kernel.store release %tile[%i], %18 : si32
// CHECK-NEXT:   vyre.kernel.return
// CHECK-NEXT: }

// -----

vyre.program.kernel "cooperation" workgroup(8, 8, 1) {
  vyre.program.buffer "a" read_write : u32
  vyre.program.indirect_dispatch "a" at 4
  %lane = vyre.program.subgroup_local_id
  %width = vyre.program.subgroup_size
  %votes = vyre.program.subgroup_ballot %lane
  %other = vyre.program.subgroup_shuffle %votes from %lane
  %most = vyre.program.subgroup_reduce max %other
  %same = vyre.program.assume_uniform workgroup %most
  vyre.program.subgroup_barrier
  vyre.program.fence workgroup
  vyre.program.barrier acquire
  vyre.program.barrier grid_sync
  vyre.program.collective broadcast "a" root 1 group 2
}
// CHECK:      vyre.kernel.func "cooperation"(%a: !vyre.kernel.buffer<ui32, read_write>) workgroup(8, 8, 1) launch {indirect = {buffer = "a", offset = 4}} {
// CHECK-NEXT:   %0 = vyre.kernel.id linear 0
// CHECK-NEXT:   %1 = vyre.kernel.constant 31 : ui32
// CHECK-NEXT:   %2 = vyre.kernel.and %0, %1 : ui32
// CHECK-NEXT:   %3 = vyre.kernel.constant 32 : ui32
// CHECK-NEXT:   %4 = vyre.kernel.to_bool %2 : ui32
// CHECK-NEXT:   %5 = vyre.kernel.subgroup_ballot %4
// CHECK-NEXT:   %6 = vyre.kernel.subgroup_shuffle %5 from %2 : ui32
// CHECK-NEXT:   %7 = vyre.kernel.subgroup_reduce max %6 : ui32
// CHECK-NEXT:   %8 = vyre.kernel.assume_uniform workgroup %7 : ui32
// CHECK-NEXT:   vyre.kernel.subgroup_barrier
// CHECK-NEXT:   vyre.kernel.fence workgroup
// CHECK-NEXT:   vyre.kernel.barrier
// CHECK-NEXT:   vyre.kernel.grid_sync
// CHECK-NEXT:   vyre.kernel.collective broadcast %a to %a by add root 1 group 2 : !vyre.kernel.buffer<ui32, read_write>, !vyre.kernel.buffer<ui32, read_write>
// CHECK-NEXT:   vyre.kernel.return
// CHECK-NEXT: }

// -----

// A copy of floats moves their bits, at the wait.
vyre.program.kernel "copy" workgroup(1) {
  vyre.program.buffer "a" read_only : f32
  vyre.program.buffer "b" read_write binding 1 : f32
  %size = vyre.program.literal 16 : u32
  vyre.program.async_load "a" to "b" at %size size %size tag "t"
  vyre.program.fence grid
  vyre.program.async_wait "t"
}
// CHECK-LABEL: "copy"(%a: !vyre.kernel.buffer<ui32, read> as {dtype = "float32"}
// CHECK:      vyre.kernel.fence
// CHECK:      vyre.kernel.for
// CHECK:        %[[WORD:.*]] = vyre.kernel.load %a[
// CHECK:        vyre.kernel.store %b[%{{.*}}], %[[WORD]]
// CHECK-NEXT:   vyre.kernel.continue
