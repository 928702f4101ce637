builtin.module {
  vyre.kernel.func "wrapping_ids"(%a: !vyre.kernel.buffer<ui32, read>, %out: !vyre.kernel.buffer<ui32, read_write>, %base: ui32 as {name = "base_2", role = "base"}, %length: ui32 as {name = "length_3", role = "length", of = "a"}, %length_1: ui32 as {name = "length_4", role = "length", of = "out"}) workgroup(8, 1, 1) {
    %0 = vyre.kernel.id workgroup 0
    %1 = vyre.kernel.add %0, %base : ui32
    %2 = vyre.kernel.id local 0
    %3 = vyre.kernel.constant 8 : ui32
    %4 = vyre.kernel.mul %1, %3 : ui32
    %i = vyre.kernel.add %4, %2 : ui32
    %5 = vyre.kernel.constant 1 : ui32
    %6 = vyre.kernel.constant 4294967295 : ui32
    %7 = vyre.kernel.add %i, %6 : ui32
    %8 = vyre.kernel.constant 0 : ui32
    %9 = vyre.kernel.eq %length, %8 : ui32
    %10 = vyre.kernel.select %9, %5, %length : ui32
    %11 = vyre.kernel.rem raw %7, %10 : ui32
    %12 = vyre.kernel.lt %11, %length : ui32
    %13 = vyre.kernel.if %12 -> (ui32) {
      %14 = vyre.kernel.load in_bounds %a[%11] : ui32
      vyre.kernel.yield %14
    } else {
      %15 = vyre.kernel.constant 0 : ui32
      vyre.kernel.yield %15
    }
    %16 = vyre.kernel.constant 3 : ui32
    %17 = vyre.kernel.mul %i, %16 : ui32
    %18 = vyre.kernel.lt %17, %length_1 : ui32
    vyre.kernel.if %18 {
      vyre.kernel.store in_bounds %out[%17], %13 : ui32
    }
    %19 = vyre.kernel.constant 4294967293 : ui32
    %20 = vyre.kernel.add %i, %19 : ui32
    %21 = vyre.kernel.constant 2 : ui32
    %22 = vyre.kernel.shr raw %20, %5 : ui32
    %23 = vyre.kernel.constant 4294967287 : ui32
    %24 = vyre.kernel.add %length, %23 : ui32
    %25 = vyre.kernel.constant 7 : ui32
    %26 = vyre.kernel.div raw %24, %25 : ui32
    %27 = vyre.kernel.add %22, %26 : ui32
    %28 = vyre.kernel.add %17, %5 : ui32
    %29 = vyre.kernel.lt %28, %length_1 : ui32
    vyre.kernel.if %29 {
      vyre.kernel.store in_bounds %out[%28], %27 : ui32
    }
    %30 = vyre.kernel.constant 2654435761 : ui32
    %31 = vyre.kernel.mul %i, %30 : ui32
    %32 = vyre.kernel.shr raw %31, %25 : ui32
    %33 = vyre.kernel.constant 4294967294 : ui32
    %34 = vyre.kernel.add %i, %33 : ui32
    %35 = vyre.kernel.lt %34, %16 : ui32
    %36 = vyre.kernel.constant 1 : si32
    %37 = vyre.kernel.constant 0 : si32
    %38 = vyre.kernel.select %35, %36, %37 : si32
    %39 = vyre.kernel.to_u32 %38 : si32
    %40 = vyre.kernel.add %32, %39 : ui32
    %41 = vyre.kernel.add %17, %21 : ui32
    %42 = vyre.kernel.lt %41, %length_1 : ui32
    vyre.kernel.if %42 {
      vyre.kernel.store in_bounds %out[%41], %40 : ui32
    }
    vyre.kernel.return
  }
}

