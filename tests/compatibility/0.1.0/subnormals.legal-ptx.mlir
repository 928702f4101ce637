builtin.module {
  vyre.kernel.func "subnormals"(%x: !vyre.kernel.buffer<f32, read>, %out: !vyre.kernel.buffer<f32, read_write>, %length: ui32 as {name = "length_2", role = "length", of = "x"}, %length_1: ui32 as {name = "length_3", role = "length", of = "out"}) workgroup(8, 1, 1) {
    %0 = vyre.kernel.id workgroup 0
    %1 = vyre.kernel.id local 0
    %2 = vyre.kernel.constant 8 : ui32
    %3 = vyre.kernel.mul %0, %2 : ui32
    %i = vyre.kernel.add %3, %1 : ui32
    %4 = vyre.kernel.lt %i, %length : ui32
    %5 = vyre.kernel.load in_bounds %x[%i] if %4 : f32
    %6 = vyre.kernel.constant 2 : ui32
    %7 = vyre.kernel.shl raw %i, %6 : ui32
    %8 = vyre.kernel.lt %7, %length_1 : ui32
    %9 = vyre.kernel.bits %5 : f32
    %10 = vyre.kernel.from_bits %9 : ui32
    vyre.kernel.store in_bounds %out[%7], %10 if %8 : f32
    %11 = vyre.kernel.constant 0.5 : f32
    %12 = vyre.kernel.constant -0.0 : f32
    %13 = vyre.kernel.add %5, %12 : f32
    %14 = vyre.kernel.mul %13, %11 : f32
    %15 = vyre.kernel.constant 0.0 : f32
    %16 = vyre.kernel.add %14, %15 : f32
    %17 = vyre.kernel.constant 1 : ui32
    %18 = vyre.kernel.add %7, %17 : ui32
    %19 = vyre.kernel.lt %18, %length_1 : ui32
    %20 = vyre.kernel.bits %16 : f32
    %21 = vyre.kernel.from_bits %20 : ui32
    vyre.kernel.store in_bounds %out[%18], %21 if %19 : f32
    %22 = vyre.kernel.gt %5, %15 : f32
    %23 = vyre.kernel.constant 1.0 : f32
    %24 = vyre.kernel.constant 2.0 : f32
    %25 = vyre.kernel.select %22, %23, %24 : f32
    %26 = vyre.kernel.add %7, %6 : ui32
    %27 = vyre.kernel.lt %26, %length_1 : ui32
    %28 = vyre.kernel.bits %25 : f32
    %29 = vyre.kernel.from_bits %28 : ui32
    vyre.kernel.store in_bounds %out[%26], %29 if %27 : f32
    %30 = vyre.kernel.abs %5 : f32
    %31 = vyre.kernel.sqrt %30 : f32
    %32 = vyre.kernel.constant 3 : ui32
    %33 = vyre.kernel.add %7, %32 : ui32
    %34 = vyre.kernel.lt %33, %length_1 : ui32
    %35 = vyre.kernel.bits %31 : f32
    %36 = vyre.kernel.from_bits %35 : ui32
    vyre.kernel.store in_bounds %out[%33], %36 if %34 : f32
    vyre.kernel.return
  }
}

