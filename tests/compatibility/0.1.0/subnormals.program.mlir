builtin.module {
  vyre.program.kernel "subnormals" workgroup(8, 1, 1) {
    vyre.program.buffer "x" read_only : f32
    vyre.program.buffer "out" read_write binding 1 : f32
    vyre.program.region "subnormals" {
      %0 = vyre.program.id global 0
      vyre.program.let "i" = %0
      %1 = vyre.program.var "i"
      %2 = vyre.program.load "x"[%1]
      %3 = vyre.program.literal 4 : u32
      %4 = vyre.program.var "i"
      %5 = vyre.program.apply mul(%3, %4)
      vyre.program.store "out"[%5], %2
      %6 = vyre.program.var "i"
      %7 = vyre.program.load "x"[%6]
      %8 = vyre.program.literal 0.5 : f32
      %9 = vyre.program.apply mul(%7, %8)
      %10 = vyre.program.literal 1.0e-40 : f32
      %11 = vyre.program.apply add(%9, %10)
      %12 = vyre.program.literal 4 : u32
      %13 = vyre.program.var "i"
      %14 = vyre.program.apply mul(%12, %13)
      %15 = vyre.program.literal 1 : u32
      %16 = vyre.program.apply add(%14, %15)
      vyre.program.store "out"[%16], %11
      %17 = vyre.program.var "i"
      %18 = vyre.program.load "x"[%17]
      %19 = vyre.program.literal 0.0 : f32
      %20 = vyre.program.apply gt(%18, %19)
      %21 = vyre.program.literal 1.0 : f32
      %22 = vyre.program.literal 2.0 : f32
      %23 = vyre.program.apply select(%20, %21, %22)
      %24 = vyre.program.literal 4 : u32
      %25 = vyre.program.var "i"
      %26 = vyre.program.apply mul(%24, %25)
      %27 = vyre.program.literal 2 : u32
      %28 = vyre.program.apply add(%26, %27)
      vyre.program.store "out"[%28], %23
      %29 = vyre.program.var "i"
      %30 = vyre.program.load "x"[%29]
      %31 = vyre.program.apply abs(%30)
      %32 = vyre.program.apply sqrt(%31)
      %33 = vyre.program.literal 4 : u32
      %34 = vyre.program.var "i"
      %35 = vyre.program.apply mul(%33, %34)
      %36 = vyre.program.literal 3 : u32
      %37 = vyre.program.apply add(%35, %36)
      vyre.program.store "out"[%37], %32
    }
  }
}

