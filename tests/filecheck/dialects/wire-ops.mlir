// RUN: VYRE_ROUNDTRIP
// All that a blob can hold: each tag of a statement, an expression, a type and a predicate.

vyre.program.kernel "gr\C3\B6\C3\9Fe" workgroup(8, 4, 2) non_composable version 6 {
  vyre.program.buffer "a" read_only : u32
  vyre.program.buffer "b" read_write binding 1 count 64 output live_out bytes 4 to 16 kind persistent coalesce 1 align 16 locality random use affine bytes_extraction : quantized(i4, 2, 32, 2, 1)
  vyre.program.buffer "c" write_only binding 2 count 3 where and(or(at_least(4), at_most(2)), not(affine_range(-1, 0, -9, 9))) : array(12)
  vyre.program.buffer "d" workgroup count 8 where or(exactly(8), and(multiple_of(2), mod_equals(3, 1))) : handle(7)
  vyre.program.buffer "e" uniform binding 3 : opaque(2147483649)
  vyre.program.region "root" from "source" {
    %0 = vyre.program.literal -7 : i32
    vyre.program.let "x" = %0
    %1 = vyre.program.literal true
    vyre.program.let "x" = %1
    %2 = vyre.program.literal -0.0 : f32
    vyre.program.let "x" = %2
    %3 = vyre.program.literal 18446744073709551615 : u64
    vyre.program.let "x" = %3
    %4 = vyre.program.literal -9 : i64
    vyre.program.let "x" = %4
    %5 = vyre.program.literal 0.1 : f64
    vyre.program.let "x" = %5
    %6 = vyre.program.var "x"
    vyre.program.let "x" = %6
    %7 = vyre.program.length "a"
    vyre.program.let "x" = %7
    %8 = vyre.program.id global 0
    vyre.program.let "x" = %8
    %9 = vyre.program.id workgroup 1
    vyre.program.let "x" = %9
    %10 = vyre.program.id local 2
    vyre.program.let "x" = %10
    %11 = vyre.program.subgroup_local_id
    vyre.program.let "x" = %11
    %12 = vyre.program.subgroup_size
    vyre.program.let "x" = %12
    %13 = vyre.program.opaque_expression "kind" "00ff"
    vyre.program.let "x" = %13
    %14 = vyre.program.literal 1 : u32
    %15 = vyre.program.load "a"[%14]
    vyre.program.assign "x" = %15
    %16 = vyre.program.literal 1 : u32
    %17 = vyre.program.literal 1 : u32
    %18 = vyre.program.apply sub(%16, %17)
    vyre.program.assign "x" = %18
    %19 = vyre.program.literal 1 : u32
    %20 = vyre.program.apply logical_not(%19)
    vyre.program.assign "x" = %20
    %21 = vyre.program.literal 1 : u32
    %22 = vyre.program.apply 0x80000001(%21)
    vyre.program.assign "x" = %22
    %23 = vyre.program.literal 1 : u32
    %24 = vyre.program.literal 1 : u32
    %25 = vyre.program.literal 1 : u32
    %26 = vyre.program.apply select(%23, %24, %25)
    vyre.program.assign "x" = %26
    %27 = vyre.program.literal 1 : u32
    %28 = vyre.program.literal 1 : u32
    %29 = vyre.program.literal 1 : u32
    %30 = vyre.program.apply fma(%27, %28, %29)
    vyre.program.assign "x" = %30
    %31 = vyre.program.literal 1 : u32
    %32 = vyre.program.cast %31 to vec(tensor_shaped(f16, 2, 3), 4)
    vyre.program.assign "x" = %32
    %33 = vyre.program.literal 1 : u32
    %34 = vyre.program.cast %33 to sparse_bsr(sparse_coo(sparse_csr(nf4)), 2, 4)
    vyre.program.assign "x" = %34
    %35 = vyre.program.literal 1 : u32
    %36 = vyre.program.cast %35 to device_mesh(2, 2)
    vyre.program.assign "x" = %36
    %37 = vyre.program.literal 1 : u32
    %38 = vyre.program.cast %37 to quantized(u8, 1, 0, 3, 64)
    vyre.program.assign "x" = %38
    %39 = vyre.program.literal 1 : u32
    %40 = vyre.program.literal 1 : u32
    %41 = vyre.program.atomic lru_update "b"[%39], %40
    vyre.program.assign "x" = %41
    %42 = vyre.program.literal 1 : u32
    %43 = vyre.program.literal 1 : u32
    %44 = vyre.program.literal 1 : u32
    %45 = vyre.program.atomic compare_exchange "b"[%42] expecting %43, %44 ordering relaxed
    vyre.program.assign "x" = %45
    %46 = vyre.program.literal 1 : u32
    %47 = vyre.program.subgroup_reduce xor %46
    vyre.program.assign "x" = %47
    %48 = vyre.program.literal 1 : u32
    %49 = vyre.program.literal 1 : u32
    %50 = vyre.program.subgroup_shuffle %48 from %49
    vyre.program.assign "x" = %50
    %51 = vyre.program.literal 1 : u32
    %52 = vyre.program.subgroup_ballot %51
    vyre.program.assign "x" = %52
    %53 = vyre.program.buffer_ref "a"
    %54 = vyre.program.literal 1 : u32
    %55 = vyre.program.call "f"(%53, %54)
    %56 = vyre.program.literal 1 : u32
    vyre.program.store "b"[%55], %56
    %57 = vyre.program.literal 1 : u32
    %58 = vyre.program.literal 1 : u32
    vyre.program.for "i" = %57 to %58 {
      %59 = vyre.program.literal 1 : u32
      vyre.program.if %59 {
        vyre.program.return
      } else {
        vyre.program.block {
          vyre.program.barrier acq_rel
        }
      }
    }
    vyre.program.indirect_dispatch "a" at 8
    %60 = vyre.program.literal 1 : u32
    %61 = vyre.program.literal 1 : u32
    vyre.program.async_load "a" to "b" at %60 size %61 tag "t"
    %62 = vyre.program.literal 1 : u32
    %63 = vyre.program.literal 1 : u32
    vyre.program.async_store "b" to "c" at %62 size %63 tag "u"
    vyre.program.async_wait "t"
    %64 = vyre.program.literal 1 : u32
    vyre.program.trap "t" %64
    vyre.program.resume "t"
    vyre.program.collective all_reduce "b" by xor
    vyre.program.collective all_gather "a" to "b" group 1
    vyre.program.collective reduce_scatter "a" to "b" by max
    vyre.program.collective broadcast "b" root 1 group 2
    vyre.program.opaque_statement "kind" ""
  }
}
