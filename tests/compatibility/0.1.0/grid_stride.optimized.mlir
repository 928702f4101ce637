builtin.module {
  vyre.kernel.func "grid_stride"(%a: !vyre.kernel.buffer<si32, read> as {sizes_grid = true}, %total: !vyre.kernel.buffer<ui32, read_write>) workgroup(8, 1, 1) {
    %start = vyre.kernel.id global 0
    %stop = vyre.kernel.length %a
    %0 = vyre.kernel.id workgroup_count 0
    %1 = vyre.kernel.constant 3 : ui32
    %step = vyre.kernel.shl raw %0, %1 : ui32
    %2 = vyre.kernel.constant 4294967295 : ui32
    %3 = vyre.kernel.sub %2, %step : ui32
    %4 = vyre.kernel.constant 3 : si32
    %5 = vyre.kernel.constant 0 : si32
    %6 = vyre.kernel.id local 0
    %7 = vyre.kernel.constant 1 : ui32
    %8 = vyre.kernel.add %6, %7 : ui32
    %9 = vyre.kernel.constant 7 : ui32
    %i = vyre.kernel.loop (%i_1 = %start) {
      %10 = vyre.kernel.ge %i_1, %stop : ui32
      vyre.kernel.if %10 {
        vyre.kernel.break %i_1
      }
      %11 = vyre.kernel.min %i_1, %3 : ui32
      %i_2 = vyre.kernel.add %11, %step : ui32
      %12 = vyre.kernel.load in_bounds %a[%i_1] : si32
      %13 = vyre.kernel.rem %12, %4 : si32
      %14 = vyre.kernel.lt %13, %5 : si32
      %15 = vyre.kernel.add %13, %4 : si32
      %16 = vyre.kernel.select %14, %15, %13 : si32
      %17 = vyre.kernel.ne %16, %5 : si32
      vyre.kernel.if %17 {
        %18 = vyre.kernel.rem raw %i_1, %8 : ui32
        %19 = vyre.kernel.to_u32 %12 : si32
        %20 = vyre.kernel.and %i_1, %9 : ui32
        %21 = vyre.kernel.shl raw %19, %20 : ui32
        %_ = vyre.kernel.atomic add %total[%18], %21 : ui32
      }
      vyre.kernel.continue %i_2
    }
    vyre.kernel.return
  }
}

