builtin.module {
  vyre.program.kernel "saxpy" workgroup(256, 1, 1) {
    vyre.program.parameter "a" : f32
    vyre.program.buffer "x" read_only : f32
    vyre.program.buffer "y" read_write binding 1 : f32
    vyre.program.region "saxpy" {
      %0 = vyre.program.id global 0
      vyre.program.let "i" = %0
      %1 = vyre.program.length "y"
      %2 = vyre.program.var "i"
      %3 = vyre.program.apply lt(%2, %1)
      vyre.program.if %3 {
        %4 = vyre.program.var "i"
        %5 = vyre.program.load "x"[%4]
        %6 = vyre.program.var "a"
        %7 = vyre.program.apply mul(%6, %5)
        %8 = vyre.program.var "i"
        %9 = vyre.program.load "y"[%8]
        %10 = vyre.program.apply add(%7, %9)
        %11 = vyre.program.var "i"
        vyre.program.store "y"[%11], %10
      }
    }
  }
}

