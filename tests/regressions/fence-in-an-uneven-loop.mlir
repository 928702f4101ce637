// > spirv at level 2: the emitter or the driver: out[8] is 0 (0x0); expected 1 (0x1); 56 of 384 differ
// grid: 1 1 1
// parameter n: 0x1
builtin.module {
  vyre.program.kernel workgroup(16, 2, 2) {
    vyre.program.buffer "out" write_only binding 3 count 384 : u32
    %0 = vyre.program.id linear 0
    %1 = vyre.program.id workgroup 0
    %2 = vyre.program.literal 64 : u32
    %3 = vyre.program.apply mul(%1, %2)
    %4 = vyre.program.apply add(%0, %3)
    %5 = vyre.program.id workgroup 1
    %6 = vyre.program.literal 192 : u32
    %7 = vyre.program.apply mul(%5, %6)
    %8 = vyre.program.apply add(%4, %7)
    vyre.program.let "me" = %8
    %9 = vyre.program.literal 0 : u32
    vyre.program.let "w0" = %9
    vyre.program.while {
      %10 = vyre.program.var "me"
      %11 = vyre.program.cast %10 to i32
      %12 = vyre.program.apply to_u32(%11)
      %13 = vyre.program.var "w0"
      %14 = vyre.program.apply lt(%13, %12)
      vyre.program.condition %14
    } do {
      %15 = vyre.program.var "w0"
      %16 = vyre.program.literal 1 : u32
      %17 = vyre.program.apply add(%15, %16)
      vyre.program.assign "w0" = %17
      vyre.program.fence grid
    }
    %18 = vyre.program.var "me"
    %19 = vyre.program.literal 1 : u32
    vyre.program.store "out"[%18], %19
  }
}
