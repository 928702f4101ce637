builtin.module {
  vyre.kernel.func "subnormals"(%x: !vyre.kernel.buffer<f32, read>, %out: !vyre.kernel.buffer<f32, read_write>) workgroup(8, 1, 1) {
    %i = vyre.kernel.id global 0
    %0 = vyre.kernel.load %x[%i] : f32
    %1 = vyre.kernel.constant 2 : ui32
    %2 = vyre.kernel.shl raw %i, %1 : ui32
    vyre.kernel.store %out[%2], %0 : f32
    %3 = vyre.kernel.constant 0.5 : f32
    %4 = vyre.kernel.mul %0, %3 : f32
    %5 = vyre.kernel.constant 0.0 : f32
    %6 = vyre.kernel.add %4, %5 : f32
    %7 = vyre.kernel.constant 1 : ui32
    %8 = vyre.kernel.add %2, %7 : ui32
    vyre.kernel.store %out[%8], %6 : f32
    %9 = vyre.kernel.gt %0, %5 : f32
    %10 = vyre.kernel.constant 1.0 : f32
    %11 = vyre.kernel.constant 2.0 : f32
    %12 = vyre.kernel.select %9, %10, %11 : f32
    %13 = vyre.kernel.add %2, %1 : ui32
    vyre.kernel.store %out[%13], %12 : f32
    %14 = vyre.kernel.abs %0 : f32
    %15 = vyre.kernel.sqrt %14 : f32
    %16 = vyre.kernel.constant 3 : ui32
    %17 = vyre.kernel.add %2, %16 : ui32
    vyre.kernel.store %out[%17], %15 : f32
    vyre.kernel.return
  }
}

