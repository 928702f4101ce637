builtin.module {
  vyre.kernel.func "wrapping_ids"(%a: !vyre.kernel.buffer<ui32, read>, %out: !vyre.kernel.buffer<ui32, read_write>) workgroup(8, 1, 1) {
    %i = vyre.kernel.id global 0
    %0 = vyre.kernel.constant 1 : ui32
    %1 = vyre.kernel.constant 4294967295 : ui32
    %2 = vyre.kernel.add %i, %1 : ui32
    %3 = vyre.kernel.length %a
    %4 = vyre.kernel.rem %2, %3 : ui32
    %5 = vyre.kernel.load %a[%4] : ui32
    %6 = vyre.kernel.constant 3 : ui32
    %7 = vyre.kernel.mul %i, %6 : ui32
    vyre.kernel.store %out[%7], %5 : ui32
    %8 = vyre.kernel.constant 4294967293 : ui32
    %9 = vyre.kernel.add %i, %8 : ui32
    %10 = vyre.kernel.constant 2 : ui32
    %11 = vyre.kernel.shr raw %9, %0 : ui32
    %12 = vyre.kernel.constant 4294967287 : ui32
    %13 = vyre.kernel.add %3, %12 : ui32
    %14 = vyre.kernel.constant 7 : ui32
    %15 = vyre.kernel.div raw %13, %14 : ui32
    %16 = vyre.kernel.add %11, %15 : ui32
    %17 = vyre.kernel.add %7, %0 : ui32
    vyre.kernel.store %out[%17], %16 : ui32
    %18 = vyre.kernel.constant 2654435761 : ui32
    %19 = vyre.kernel.mul %i, %18 : ui32
    %20 = vyre.kernel.shr raw %19, %14 : ui32
    %21 = vyre.kernel.constant 4294967294 : ui32
    %22 = vyre.kernel.add %i, %21 : ui32
    %23 = vyre.kernel.lt %22, %6 : ui32
    %24 = vyre.kernel.constant 1 : si32
    %25 = vyre.kernel.constant 0 : si32
    %26 = vyre.kernel.select %23, %24, %25 : si32
    %27 = vyre.kernel.to_u32 %26 : si32
    %28 = vyre.kernel.add %20, %27 : ui32
    %29 = vyre.kernel.add %7, %10 : ui32
    vyre.kernel.store %out[%29], %28 : ui32
    vyre.kernel.return
  }
}

