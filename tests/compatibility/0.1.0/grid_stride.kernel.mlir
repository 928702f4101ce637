builtin.module {
  vyre.kernel.func "grid_stride"(%a: !vyre.kernel.buffer<si32, read> as {sizes_grid = true}, %total: !vyre.kernel.buffer<ui32, read_write>) workgroup(8, 1, 1) {
    %start = vyre.kernel.id global 0
    %stop = vyre.kernel.length %a
    %0 = vyre.kernel.id workgroup_count 0
    %1 = vyre.kernel.constant 8 : ui32
    %step = vyre.kernel.mul %0, %1 : ui32
    %i = vyre.kernel.loop (%i_1 = %start) {
      %2 = vyre.kernel.lt %i_1, %stop : ui32
      %3 = vyre.kernel.not %2 : i1
      vyre.kernel.if %3 {
        vyre.kernel.break %i_1
      }
      %4 = vyre.kernel.constant 4294967295 : ui32
      %5 = vyre.kernel.sub %4, %step : ui32
      %6 = vyre.kernel.min %i_1, %5 : ui32
      %i_2 = vyre.kernel.add %6, %step : ui32
      %7 = vyre.kernel.load %a[%i_1] : si32
      %8 = vyre.kernel.constant 3 : si32
      %9 = vyre.kernel.rem %7, %8 : si32
      %10 = vyre.kernel.constant 0 : si32
      %11 = vyre.kernel.lt %9, %10 : si32
      %12 = vyre.kernel.constant 3 : si32
      %13 = vyre.kernel.add %9, %12 : si32
      %14 = vyre.kernel.select %11, %13, %9 : si32
      %15 = vyre.kernel.constant 0 : si32
      %16 = vyre.kernel.ne %14, %15 : si32
      vyre.kernel.if %16 {
        %17 = vyre.kernel.id local 0
        %18 = vyre.kernel.constant 1 : ui32
        %19 = vyre.kernel.add %17, %18 : ui32
        %20 = vyre.kernel.rem %i_1, %19 : ui32
        %21 = vyre.kernel.load %a[%i_1] : si32
        %22 = vyre.kernel.to_u32 %21 : si32
        %23 = vyre.kernel.constant 7 : ui32
        %24 = vyre.kernel.and %i_1, %23 : ui32
        %25 = vyre.kernel.shl %22, %24 : ui32
        %_ = vyre.kernel.atomic add %total[%20], %25 : ui32
      }
      vyre.kernel.continue %i_2
    }
    vyre.kernel.return
  }
}

