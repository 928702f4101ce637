builtin.module {
  vyre.kernel.func "grid_stride"(%a: !vyre.kernel.buffer<si32, read> as {sizes_grid = true}, %total: !vyre.kernel.buffer<ui32, read_write>, %grid: ui32 as {name = "grid_2", role = "grid"}, %length: ui32 as {name = "length_3", role = "length", of = "a"}, %length_1: ui32 as {name = "length_4", role = "length", of = "total"}) workgroup(8, 1, 1) {
    %0 = vyre.kernel.id workgroup 0
    %1 = vyre.kernel.id local 0
    %2 = vyre.kernel.constant 8 : ui32
    %3 = vyre.kernel.mul %0, %2 : ui32
    %start = vyre.kernel.add %3, %1 : ui32
    %4 = vyre.kernel.constant 3 : ui32
    %step = vyre.kernel.shl raw %grid, %4 : ui32
    %5 = vyre.kernel.constant 4294967295 : ui32
    %6 = vyre.kernel.sub %5, %step : ui32
    %7 = vyre.kernel.constant 3 : si32
    %8 = vyre.kernel.constant 0 : si32
    %9 = vyre.kernel.constant 1 : ui32
    %10 = vyre.kernel.add %1, %9 : ui32
    %11 = vyre.kernel.constant 7 : ui32
    %i = vyre.kernel.loop (%i_1 = %start) {
      %12 = vyre.kernel.ge %i_1, %length : ui32
      vyre.kernel.if %12 {
        vyre.kernel.break %i_1
      }
      %13 = vyre.kernel.min %i_1, %6 : ui32
      %i_2 = vyre.kernel.add %13, %step : ui32
      %14 = vyre.kernel.load in_bounds %a[%i_1] : si32
      %15 = vyre.kernel.rem raw %14, %7 : si32
      %16 = vyre.kernel.lt %15, %8 : si32
      %17 = vyre.kernel.add %15, %7 : si32
      %18 = vyre.kernel.select %16, %17, %15 : si32
      %19 = vyre.kernel.ne %18, %8 : si32
      vyre.kernel.if %19 {
        %20 = vyre.kernel.rem raw %i_1, %10 : ui32
        %21 = vyre.kernel.to_u32 %14 : si32
        %22 = vyre.kernel.and %i_1, %11 : ui32
        %23 = vyre.kernel.shl raw %21, %22 : ui32
        %24 = vyre.kernel.lt %20, %length_1 : ui32
        %_ = vyre.kernel.atomic add in_bounds %total[%20], %23 if %24 : ui32
      }
      vyre.kernel.continue %i_2
    }
    vyre.kernel.return
  }
}

