builtin.module {
  vyre.program.kernel "wrapping_ids" workgroup(8, 1, 1) {
    vyre.program.buffer "a" read_only : u32
    vyre.program.buffer "out" read_write binding 1 : u32
    vyre.program.region "wrapping_ids" {
      %0 = vyre.program.id global 0
      vyre.program.let "i" = %0
      %1 = vyre.program.var "i"
      %2 = vyre.program.literal 1 : u32
      %3 = vyre.program.apply sub(%1, %2)
      %4 = vyre.program.length "a"
      %5 = vyre.program.apply rem(%3, %4)
      %6 = vyre.program.load "a"[%5]
      %7 = vyre.program.literal 3 : u32
      %8 = vyre.program.var "i"
      %9 = vyre.program.apply mul(%7, %8)
      vyre.program.store "out"[%9], %6
      %10 = vyre.program.var "i"
      %11 = vyre.program.literal 3 : u32
      %12 = vyre.program.apply sub(%10, %11)
      %13 = vyre.program.literal 2 : u32
      %14 = vyre.program.apply div(%12, %13)
      %15 = vyre.program.length "a"
      %16 = vyre.program.literal 9 : u32
      %17 = vyre.program.apply sub(%15, %16)
      %18 = vyre.program.literal 7 : u32
      %19 = vyre.program.apply div(%17, %18)
      %20 = vyre.program.apply add(%14, %19)
      %21 = vyre.program.literal 3 : u32
      %22 = vyre.program.var "i"
      %23 = vyre.program.apply mul(%21, %22)
      %24 = vyre.program.literal 1 : u32
      %25 = vyre.program.apply add(%23, %24)
      vyre.program.store "out"[%25], %20
      %26 = vyre.program.var "i"
      %27 = vyre.program.literal 2654435761 : u32
      %28 = vyre.program.apply mul(%26, %27)
      %29 = vyre.program.literal 7 : u32
      %30 = vyre.program.apply shr(%28, %29)
      %31 = vyre.program.var "i"
      %32 = vyre.program.literal 2 : u32
      %33 = vyre.program.apply sub(%31, %32)
      %34 = vyre.program.literal 3 : u32
      %35 = vyre.program.apply lt(%33, %34)
      %36 = vyre.program.literal 1 : i32
      %37 = vyre.program.literal 0 : i32
      %38 = vyre.program.apply select(%35, %36, %37)
      %39 = vyre.program.cast %38 to u32
      %40 = vyre.program.apply add(%30, %39)
      %41 = vyre.program.literal 3 : u32
      %42 = vyre.program.var "i"
      %43 = vyre.program.apply mul(%41, %42)
      %44 = vyre.program.literal 2 : u32
      %45 = vyre.program.apply add(%43, %44)
      vyre.program.store "out"[%45], %40
    }
  }
}

