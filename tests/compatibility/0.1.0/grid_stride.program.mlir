builtin.module {
  vyre.program.kernel "grid_stride" workgroup(8, 1, 1) {
    vyre.program.buffer "a" read_only : i32
    vyre.program.buffer "total" read_write binding 1 : u32
    vyre.program.region "grid_stride" {
      %0 = vyre.program.id global 0
      %1 = vyre.program.length "a"
      %2 = vyre.program.id workgroup_count 0
      %3 = vyre.program.literal 8 : u32
      %4 = vyre.program.apply mul(%2, %3)
      vyre.program.let "start" = %0
      vyre.program.let "stop" = %1
      vyre.program.let "step" = %4
      %5 = vyre.program.var "stop"
      vyre.program.let "stop.1" = %5
      %6 = vyre.program.var "step"
      vyre.program.let "stride" = %6
      %7 = vyre.program.var "start"
      vyre.program.let "i" = %7
      vyre.program.while {
        %8 = vyre.program.var "i"
        %9 = vyre.program.var "stop.1"
        %10 = vyre.program.apply lt(%8, %9)
        vyre.program.condition %10
      } do {
        %11 = vyre.program.var "i"
        vyre.program.let "i.1" = %11
        %12 = vyre.program.literal 4294967295 : u32
        %13 = vyre.program.var "stride"
        %14 = vyre.program.apply sub(%12, %13)
        %15 = vyre.program.var "i.1"
        %16 = vyre.program.apply min(%15, %14)
        %17 = vyre.program.var "stride"
        %18 = vyre.program.apply add(%16, %17)
        vyre.program.assign "i" = %18
        %19 = vyre.program.var "i.1"
        vyre.program.let "i.2" = %19
        %20 = vyre.program.var "i.2"
        %21 = vyre.program.load "a"[%20]
        %22 = vyre.program.literal 3 : i32
        %23 = vyre.program.apply rem(%21, %22)
        %24 = vyre.program.literal 0 : i32
        %25 = vyre.program.apply lt(%23, %24)
        %26 = vyre.program.literal 3 : i32
        %27 = vyre.program.apply add(%23, %26)
        %28 = vyre.program.apply select(%25, %27, %23)
        %29 = vyre.program.literal 0 : i32
        %30 = vyre.program.apply ne(%28, %29)
        vyre.program.if %30 {
          %31 = vyre.program.id local 0
          %32 = vyre.program.literal 1 : u32
          %33 = vyre.program.apply add(%31, %32)
          %34 = vyre.program.var "i.2"
          %35 = vyre.program.apply rem(%34, %33)
          %36 = vyre.program.var "i.2"
          %37 = vyre.program.load "a"[%36]
          %38 = vyre.program.cast %37 to u32
          %39 = vyre.program.var "i.2"
          %40 = vyre.program.literal 7 : u32
          %41 = vyre.program.apply and(%39, %40)
          %42 = vyre.program.apply shl(%38, %41)
          %43 = vyre.program.atomic add "total"[%35], %42
          vyre.program.let "_" = %43
        }
      }
    }
  }
}

