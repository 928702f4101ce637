builtin.module {
  vyre.kernel.func "subnormals"(%x: !vyre.kernel.buffer<f32, read>, %out: !vyre.kernel.buffer<f32, read_write>) workgroup(8, 1, 1) {
    %i = vyre.kernel.id global 0
    %0 = vyre.kernel.load %x[%i] : f32
    %1 = vyre.kernel.constant 4 : ui32
    %2 = vyre.kernel.mul %1, %i : ui32
    vyre.kernel.store %out[%2], %0 : f32
    %3 = vyre.kernel.load %x[%i] : f32
    %4 = vyre.kernel.constant 0.5 : f32
    %5 = vyre.kernel.mul %3, %4 : f32
    %6 = vyre.kernel.constant 0.0 : f32
    %7 = vyre.kernel.add %5, %6 : f32
    %8 = vyre.kernel.constant 4 : ui32
    %9 = vyre.kernel.mul %8, %i : ui32
    %10 = vyre.kernel.constant 1 : ui32
    %11 = vyre.kernel.add %9, %10 : ui32
    vyre.kernel.store %out[%11], %7 : f32
    %12 = vyre.kernel.load %x[%i] : f32
    %13 = vyre.kernel.constant 0.0 : f32
    %14 = vyre.kernel.gt %12, %13 : f32
    %15 = vyre.kernel.constant 1.0 : f32
    %16 = vyre.kernel.constant 2.0 : f32
    %17 = vyre.kernel.select %14, %15, %16 : f32
    %18 = vyre.kernel.constant 4 : ui32
    %19 = vyre.kernel.mul %18, %i : ui32
    %20 = vyre.kernel.constant 2 : ui32
    %21 = vyre.kernel.add %19, %20 : ui32
    vyre.kernel.store %out[%21], %17 : f32
    %22 = vyre.kernel.load %x[%i] : f32
    %23 = vyre.kernel.abs %22 : f32
    %24 = vyre.kernel.sqrt %23 : f32
    %25 = vyre.kernel.constant 4 : ui32
    %26 = vyre.kernel.mul %25, %i : ui32
    %27 = vyre.kernel.constant 3 : ui32
    %28 = vyre.kernel.add %26, %27 : ui32
    vyre.kernel.store %out[%28], %24 : f32
    vyre.kernel.return
  }
}

