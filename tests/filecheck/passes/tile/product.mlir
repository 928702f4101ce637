vyre.kernel.func "product"(
    %a: !vyre.kernel.buffer<ui16, read> as {dtype = "float16", aligned_rows = true, whole_rows = true},
    %b: !vyre.kernel.buffer<ui16, read> as {dtype = "float16", aligned_rows = true, whole_rows = true},
    %c: !vyre.kernel.buffer<f32, read_write> as {aligned_rows = true, whole_rows = true},
    %n: ui32, %steps: ui32) workgroup(256) subnormals {
  %zero = vyre.kernel.constant 0 : ui32
  %one = vyre.kernel.constant 1 : ui32
  %depth = vyre.kernel.constant 64 : ui32
  %nought = vyre.kernel.constant 0.0 : f32
  %zeros = vyre.tile.full(%nought) : !vyre.tile.tile<128 x 256 x f32>
  %sums = vyre.kernel.for %i = %zero to %steps (%total = %zeros) {
    %k = vyre.kernel.mul %i, %depth : ui32
    %x = vyre.tile.load(%a[%zero, %k] in [%n, %n] by [%n, %one] from %zero, %zero) axes = "rc" in_bounds : !vyre.tile.tile<128 x 64 x f16>
    %y = vyre.tile.load(%b[%k, %zero] in [%n, %n] by [%n, %one] from %zero, %zero) axes = "rc" in_bounds : !vyre.tile.tile<64 x 256 x f16>
    %next = vyre.tile.dot(%x, %y, %total) : !vyre.tile.tile<128 x 256 x f32>
    vyre.kernel.continue %next
  }
  vyre.tile.store(%c[%zero, %zero] in [%n, %n] by [%n, %one] from %zero, %sums) axes = "rc" in_bounds
}
