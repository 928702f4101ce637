// RUN: VYRE_ROUNDTRIP

vyre.kernel.device_func "pair"(%x: ui32, %y: f32) -> (f32, ui32) {
  vyre.kernel.return %y, %x
}
vyre.kernel.func "gr\C3\B6\C3\9Fe"(%in: !vyre.kernel.buffer<ui32, read, 64>, %out: !vyre.kernel.buffer<ui32, read_write> as {name = "a b", role = "output", count = 4, byte_range = [0, 8]}, %k: f32) workgroup(8, 8, 1) launch {phases = 2} {
  %tile = vyre.kernel.alloc "tile" uninitialized : !vyre.kernel.buffer<ui32, workgroup, 64>
  %own = vyre.kernel.alloc "own" : !vyre.kernel.buffer<f64, private, 3>
  %steps = vyre.kernel.table "steps" "0x0100FFFF" : !vyre.kernel.buffer<si16, read, 2>
  vyre.kernel.clear %own
  %zero = vyre.kernel.constant 0 : ui32
  %minus = vyre.kernel.constant -7 : si64
  %small = vyre.kernel.constant 1.0e-30 : f32
  %negative_zero = vyre.kernel.constant -0.0 : f32
  %signalling = vyre.kernel.constant 0x7F800001 : f32
  %yes = vyre.kernel.constant true
  %i = vyre.kernel.id global 0
  %n = vyre.kernel.length %in
  %inside = vyre.kernel.lt %i, %n : ui32
  %quotient = vyre.kernel.div proven %i, %n : ui32
  %chosen = vyre.kernel.select %inside, %k, %small : f32
  %x = vyre.kernel.load %in[%i] : ui32
  %y = vyre.kernel.load acquire in_bounds %out[%i] if %inside : ui32
  vyre.kernel.store stale_ok %out[%i], %x if %inside : ui32
  %first, %second = vyre.kernel.load_vector %in[%zero] : 2 x ui32
  vyre.kernel.store_vector in_bounds %tile[%zero], %first, %second : ui32
  %old = vyre.kernel.atomic max %out[%i], %x : ui32
  %seen = vyre.kernel.compare_exchange %out[%i], %x, %y if %inside : ui32
  vyre.kernel.barrier
  vyre.kernel.barrier workgroup_only
  vyre.kernel.grid_sync
  vyre.kernel.fence grid
  vyre.kernel.subgroup_barrier
  %votes = vyre.kernel.subgroup_ballot %inside if %yes
  %other = vyre.kernel.subgroup_shuffle all_threads %x from %zero : ui32
  %total = vyre.kernel.subgroup_reduce add %k : f32
  %same = vyre.kernel.assume_uniform workgroup %y : ui32
  %shared = vyre.kernel.uniform_load %tile : !vyre.kernel.buffer<ui32, workgroup, 64>
  vyre.kernel.collective all_gather %in to %out by add root 0 group 1 : !vyre.kernel.buffer<ui32, read, 64>, !vyre.kernel.buffer<ui32, read_write>
  vyre.kernel.collective all_reduce %out to %out by or root 0 group 0 as "bool" : !vyre.kernel.buffer<ui32, read_write>, !vyre.kernel.buffer<ui32, read_write>
  vyre.kernel.print "x = {}"(%x : ui32)
  %called = vyre.kernel.call "f"(%x) : (ui32) -> f32
  %sum = vyre.kernel.for %j = %zero to %n (%partial = %zero) {
    %next = vyre.kernel.if %inside -> (ui32) {
      vyre.kernel.yield %j
    } else {
      vyre.kernel.break %partial
    }
    vyre.kernel.continue %next
  }
  vyre.kernel.loop {
    vyre.kernel.if %inside {
      vyre.kernel.barrier
    }
    vyre.kernel.if %yes {
      vyre.kernel.trap "late" %i device_limit
    }
    vyre.kernel.break
  }
  vyre.kernel.return
}
vyre.kernel.func "arrays"(%a: !vyre.kernel.buffer<f32, read>) workgroup(64, 1, 1) {
  %offset, %n, %four, %s, %t = vyre.kernel.strided_metadata %a : [?, 4]
  %i, %j = vyre.kernel.index 2
  %k = vyre.kernel.linearize [%i, %j] in [%n, %four] by [%s, %t] from %offset
  %only = vyre.kernel.linearize [] in [] by [] from %offset
  vyre.kernel.return
}
vyre.kernel.binary "wgsl" <{name = "k", arguments = [{name = "a", role = "input"}]}> "fn main() {}\0A"
