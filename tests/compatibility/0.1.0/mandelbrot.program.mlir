builtin.module {
  vyre.program.function "escape_time"("real", "imaginary") {
    %0 = vyre.program.literal 0.0 : f32
    vyre.program.let "x.1" = %0
    %1 = vyre.program.literal 0.0 : f32
    vyre.program.let "y.1" = %1
    %2 = vyre.program.literal 0 : u32
    %3 = vyre.program.literal 255 : u32
    vyre.program.for "step" = %2 to %3 {
      %4 = vyre.program.var "step"
      vyre.program.let "step.1" = %4
      %5 = vyre.program.var "x.1"
      %6 = vyre.program.var "x.1"
      %7 = vyre.program.apply mul(%5, %6)
      %8 = vyre.program.var "y.1"
      %9 = vyre.program.var "y.1"
      %10 = vyre.program.apply mul(%8, %9)
      %11 = vyre.program.apply add(%7, %10)
      %12 = vyre.program.literal 4.0 : f32
      %13 = vyre.program.apply gt(%11, %12)
      vyre.program.if %13 {
        %14 = vyre.program.var "step.1"
        %15 = vyre.program.cast %14 to i32
        vyre.program.leave (%15)
      }
      %16 = vyre.program.var "x.1"
      %17 = vyre.program.var "x.1"
      %18 = vyre.program.apply mul(%16, %17)
      %19 = vyre.program.var "y.1"
      %20 = vyre.program.var "y.1"
      %21 = vyre.program.apply mul(%19, %20)
      %22 = vyre.program.apply sub(%18, %21)
      %23 = vyre.program.var "real"
      %24 = vyre.program.apply add(%22, %23)
      %25 = vyre.program.literal 2.0 : f32
      %26 = vyre.program.var "x.1"
      %27 = vyre.program.apply mul(%25, %26)
      %28 = vyre.program.var "y.1"
      %29 = vyre.program.apply mul(%27, %28)
      %30 = vyre.program.var "imaginary"
      %31 = vyre.program.apply add(%29, %30)
      vyre.program.let "x.2" = %24
      vyre.program.let "y.2" = %31
      %32 = vyre.program.var "x.2"
      vyre.program.assign "x.1" = %32
      %33 = vyre.program.var "y.2"
      vyre.program.assign "y.1" = %33
    }
    %34 = vyre.program.literal 255 : i32
    vyre.program.leave (%34)
  }
  vyre.program.kernel "mandelbrot" workgroup(16, 16, 1) {
    vyre.program.buffer "picture" read_write : u8
    vyre.program.parameter "width" : u32
    vyre.program.parameter "height" : u32
    vyre.program.region "mandelbrot" {
      %0 = vyre.program.id global 0
      %1 = vyre.program.id global 1
      vyre.program.let "x" = %0
      vyre.program.let "y" = %1
      %2 = vyre.program.var "x"
      %3 = vyre.program.var "width"
      %4 = vyre.program.apply lt(%2, %3)
      %5 = vyre.program.var "y"
      %6 = vyre.program.var "height"
      %7 = vyre.program.apply lt(%5, %6)
      %8 = vyre.program.apply logical_and(%4, %7)
      vyre.program.if %8 {
        %9 = vyre.program.literal 3 : u32
        %10 = vyre.program.var "x"
        %11 = vyre.program.apply mul(%9, %10)
        %12 = vyre.program.cast %11 to f32
        %13 = vyre.program.var "width"
        %14 = vyre.program.cast %13 to f32
        %15 = vyre.program.apply div(%12, %14)
        %16 = vyre.program.literal 2.25 : f32
        %17 = vyre.program.apply sub(%15, %16)
        %18 = vyre.program.literal 2 : u32
        %19 = vyre.program.var "y"
        %20 = vyre.program.apply mul(%18, %19)
        %21 = vyre.program.cast %20 to f32
        %22 = vyre.program.var "height"
        %23 = vyre.program.cast %22 to f32
        %24 = vyre.program.apply div(%21, %23)
        %25 = vyre.program.literal 1.0 : f32
        %26 = vyre.program.apply sub(%24, %25)
        %27 = vyre.program.call "escape_time"(%17, %26)
        %28 = vyre.program.literal 255 : i32
        %29 = vyre.program.apply sub(%28, %27)
        %30 = vyre.program.var "y"
        %31 = vyre.program.var "width"
        %32 = vyre.program.apply mul(%30, %31)
        %33 = vyre.program.var "x"
        %34 = vyre.program.apply add(%32, %33)
        %35 = vyre.program.cast %29 to u32
        vyre.program.store "picture"[%34], %35
      }
    }
  }
}

