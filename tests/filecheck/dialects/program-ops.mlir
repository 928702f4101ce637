// RUN: VYRE_ROUNDTRIP

vyre.program.function "pair"("a", "x") {
  %x = vyre.program.var "x"
  vyre.program.if %x {
    vyre.program.leave
  }
  %typed = vyre.program.typed %x : vector<2xf16>
  %untyped = vyre.program.untyped %typed : vector<2xf16>
  vyre.program.leave (%x, %x)
}
vyre.program.kernel "gr\C3\B6\C3\9Fe" workgroup(8, 8, 1) non_composable version 6 unwrapped subnormals threads exact widened {
  vyre.program.buffer "own" private count 3 : f64
  vyre.program.buffer "steps" constant count 2 contents "0x0100FFFF" : i16
  vyre.program.clear "own"
  vyre.program.buffer "a" read_only : u32
  vyre.program.buffer "b" read_write binding 1 count 64 output live_out bytes 0 to 16 kind persistent coalesce 0 align 16 locality random use affine bytes_extraction where and(at_least(4), not(affine_range(-1, 0, -9, 9))) : quantized(i4, 2, 32, 0, 0)
  vyre.program.parameter "n" : f32
  vyre.program.region "root" from "source" {
    %one = vyre.program.literal 1 : u32
    %nan = vyre.program.literal 0x7FC00001 : f32
    %i = vyre.program.id global 0
    %last = vyre.program.last_id 0
    vyre.program.check_index "xs"[%i] of 4
    %lane = vyre.program.subgroup_local_id
    %width = vyre.program.subgroup_size
    %x = vyre.program.load "a"[%i]
    %y = vyre.program.load "a"[%i] order acquire
    %n = vyre.program.length "a"
    %sum = vyre.program.apply add(%x, %y)
    %custom = vyre.program.apply 0x80000001(%x)
    %cast = vyre.program.cast %x to vec(f32, 4)
    %bits = vyre.program.bitcast %x to f32
    %old = vyre.program.atomic add "b"[%i], %one
    %seen = vyre.program.atomic compare_exchange "b"[%i] expecting %x, %one ordering relaxed
    %votes = vyre.program.subgroup_ballot %x
    %other = vyre.program.subgroup_shuffle %x from %one
    %total = vyre.program.subgroup_reduce xor %x
    %same = vyre.program.assume_uniform grid %x
    %whole = vyre.program.buffer_ref "a"
    %first, %second = vyre.program.call "pair"(%whole, %x) -> 2
    %opaque = vyre.program.opaque_expression "kind" "00ff"
    vyre.program.opaque_statement "kind" ""
    vyre.program.let "v" = %x
    vyre.program.assign "v" = %y
    vyre.program.store "b"[%i], %x order release
    vyre.program.for "k" = %one to %n {
      vyre.program.if %x {
      } else {
        vyre.program.continue
      }
    }
    vyre.program.while {
      vyre.program.condition %x
    } do {
      vyre.program.break
    }
    vyre.program.block {
      vyre.program.return
    }
    vyre.program.barrier grid_sync
    vyre.program.subgroup_barrier
    vyre.program.fence workgroup
    vyre.program.indirect_dispatch "a" at 8
    vyre.program.async_load "a" to "b" at %one size %n tag "t"
    vyre.program.async_store "a" to "b" at %one size %n tag "u"
    vyre.program.async_wait "t"
    vyre.program.collective broadcast "b" root 1
    vyre.program.collective reduce_scatter "a" to "b" by max group 2
    vyre.program.print "{} and {}"(%x, %y)
    vyre.program.resume "t"
    vyre.program.trap "t" %i
  }
}
