builtin.module {
  vyre.kernel.func "wrapping_ids"(%a: !vyre.kernel.buffer<ui32, read>, %out: !vyre.kernel.buffer<ui32, read_write>, %length: ui32 as {name = "length_2", role = "length", of = "a"}, %length_1: ui32 as {name = "length_3", role = "length", of = "out"}) workgroup(8, 1, 1) {
    %0 = vyre.kernel.id workgroup 0
    %1 = vyre.kernel.id local 0
    %2 = vyre.kernel.constant 8 : ui32
    %3 = vyre.kernel.mul %0, %2 : ui32
    %i = vyre.kernel.add %3, %1 : ui32
    %4 = vyre.kernel.constant 1 : ui32
    %5 = vyre.kernel.constant 4294967295 : ui32
    %6 = vyre.kernel.add %i, %5 : ui32
    %7 = vyre.kernel.constant 0 : ui32
    %8 = vyre.kernel.eq %length, %7 : ui32
    %9 = vyre.kernel.select %8, %4, %length : ui32
    %10 = vyre.kernel.rem raw %6, %9 : ui32
    %11 = vyre.kernel.lt %10, %length : ui32
    %12 = vyre.kernel.load in_bounds %a[%10] if %11 : ui32
    %13 = vyre.kernel.constant 3 : ui32
    %14 = vyre.kernel.mul %i, %13 : ui32
    %15 = vyre.kernel.lt %14, %length_1 : ui32
    vyre.kernel.store in_bounds %out[%14], %12 if %15 : ui32
    %16 = vyre.kernel.constant 4294967293 : ui32
    %17 = vyre.kernel.add %i, %16 : ui32
    %18 = vyre.kernel.constant 2 : ui32
    %19 = vyre.kernel.shr raw %17, %4 : ui32
    %20 = vyre.kernel.constant 4294967287 : ui32
    %21 = vyre.kernel.add %length, %20 : ui32
    %22 = vyre.kernel.constant 7 : ui32
    %23 = vyre.kernel.div raw %21, %22 : ui32
    %24 = vyre.kernel.add %19, %23 : ui32
    %25 = vyre.kernel.add %14, %4 : ui32
    %26 = vyre.kernel.lt %25, %length_1 : ui32
    vyre.kernel.store in_bounds %out[%25], %24 if %26 : ui32
    %27 = vyre.kernel.constant 2654435761 : ui32
    %28 = vyre.kernel.mul %i, %27 : ui32
    %29 = vyre.kernel.shr raw %28, %22 : ui32
    %30 = vyre.kernel.constant 4294967294 : ui32
    %31 = vyre.kernel.add %i, %30 : ui32
    %32 = vyre.kernel.lt %31, %13 : ui32
    %33 = vyre.kernel.constant 1 : si32
    %34 = vyre.kernel.constant 0 : si32
    %35 = vyre.kernel.select %32, %33, %34 : si32
    %36 = vyre.kernel.to_u32 %35 : si32
    %37 = vyre.kernel.add %29, %36 : ui32
    %38 = vyre.kernel.add %14, %18 : ui32
    %39 = vyre.kernel.lt %38, %length_1 : ui32
    vyre.kernel.store in_bounds %out[%38], %37 if %39 : ui32
    vyre.kernel.return
  }
}

