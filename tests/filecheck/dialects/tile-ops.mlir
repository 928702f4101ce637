// RUN: VYRE_ROUNDTRIP

vyre.kernel.func "tiles"(%a: !vyre.kernel.buffer<f32, read_write>, %n: ui32, %x: f32, %c: i1) workgroup(32, 1, 1) {
  %loaded = vyre.tile.load(%a[%n, %n] in [%n, %n] by [%n, %n] from %n, %x) axes = "rc" : !vyre.tile.tile<16 x 16 x f32>
  %full = vyre.tile.full(%x) : !vyre.tile.tile<16 x 16 x f32>
  %columns = vyre.tile.arange() : !vyre.tile.tile<1 x 16 x i32>
  %scaled = vyre.tile.map(%loaded, %x) : !vyre.tile.tile<16 x 16 x f32> {
  ^bb0(%element: f32, %factor: f32):
    %product = vyre.kernel.mul %element, %factor : f32
    vyre.tile.yield(%product)
  }
  %turned = vyre.tile.transpose(%scaled) : !vyre.tile.tile<16 x 16 x f32>
  %sums = vyre.tile.dot(%loaded, %turned, %full) : !vyre.tile.tile<16 x 16 x f32>
  %rows = vyre.tile.reduce(%sums) by = "add" axis = 1 : !vyre.tile.tile<16 x 1 x f32>
  %most = vyre.tile.reduce(%rows) by = "max" axis = 0 : !vyre.tile.tile<1 x 1 x f32>
  %item = vyre.tile.item(%most) : f32
  %spread = vyre.tile.convert(%sums) : !vyre.tile.tile<16 x 16 x f32, threads<c2, c4, r1, r2, 0>>
  %staged = vyre.tile.stage(%spread) : !vyre.tile.tile<16 x 16 x f32, swizzled<c>>
  %ring = vyre.tile.alloc() slots = 2 by = "thread" : !vyre.tile.tile<16 x 16 x f32, swizzled<c>>
  vyre.tile.copy(%a[%n, %n] in [%n, %n] by [%n, %n] from %n, %ring, %n, %c) axes = "cr" in_bounds
  %arrived = vyre.tile.await(%ring, %n, %n) later = 1 : !vyre.tile.tile<16 x 16 x f32, swizzled<c>>
  vyre.tile.free(%ring)
  vyre.tile.drain() later = 1
  vyre.tile.store(%a[%n, %n] in [%n, %n] by [%n, %n] from %n, %staged) axes = "rc" in_flight
  vyre.tile.await_stores()
  vyre.tile.store(%a[%n, %n, %n] in [%n, %n, %n] by [%n, %n, %n] from %n, %sums) axes = "-rc"
  vyre.kernel.return
}
vyre.kernel.func "hardware"(%a: !vyre.kernel.buffer<ui32, read_write>, %map: !vyre.kernel.buffer<ui32, read>, %n: ui32, %i: si32, %d: ui64, %x: f32, %c: i1) workgroup(128, 1, 1) {
  %shared = vyre.kernel.alloc "tiles" : !vyre.kernel.buffer<ui32, workgroup, 1024>
  %packed = vyre.ptx.pack(%x, %x) element = "bf16" any_nan : ui32
  %greater = vyre.ptx.extremum(%x, %x) by = "max" : f32
  %w0, %w1 = vyre.ptx.load_words(%a, %n, %c) : 2 of ui32
  vyre.ptx.store_words(%a, %n, %c, %w0, %w1)
  vyre.ptx.cp_async(%shared, %n, %a, %n, %n)
  vyre.ptx.commit() queue = "cp_async"
  vyre.ptx.wait() queue = "cp_async" later = 0
  %m0, %m1, %m2, %m3 = vyre.ptx.ldmatrix(%shared, %n) trans : 4 of ui32
  %s0, %s1, %s2, %s3 = vyre.ptx.mma(%m0, %m1, %m2, %m3, %w0, %w1, %x, %x, %x, %x) element = "f16" : 4 of f32
  %address = vyre.ptx.address(%shared) : ui32
  %leads = vyre.ptx.elect() : i1
  vyre.ptx.proxy_fence()
  vyre.ptx.mbarrier(%shared, %n, %n) do = "init"
  vyre.ptx.tensor_load(%shared, %n, %map, %a, %i, %i, %n)
  vyre.ptx.tensor_store(%shared, %n, %map, %a, %i, %i)
  %f0, %f1, %f2, %f3 = vyre.ptx.wgmma_fence(%s0, %s1, %s2, %s3) : 4 of f32
  %t0, %t1, %t2, %t3 = vyre.ptx.wgmma(%shared, %d, %d, %f0, %f1, %f2, %f3) element = "f16" trans_b : 4 of f32
  vyre.kernel.return
}
