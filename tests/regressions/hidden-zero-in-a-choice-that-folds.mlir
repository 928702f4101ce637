// > spirv at level 2: the emitter or the driver: out[1] is 0 (0x0); expected 2147483648 (0x80000000); 1 of 2 differ
// grid: 1 1 1
// parameter n: 0x13
builtin.module {
  vyre.program.kernel workgroup(1, 1, 1) {
    vyre.program.buffer "out" write_only binding 3 count 2 : u32
    vyre.program.buffer "tile" workgroup binding 4 count 1 : f32
    %0 = vyre.program.id linear 0
    vyre.program.let "lane" = %0
    %1 = vyre.program.literal 0 : u32
    vyre.program.let "sum" = %1
    %2 = vyre.program.var "lane"
    %3 = vyre.program.literal 1 : u32
    %4 = vyre.program.apply add(%3, %2)
    %5 = vyre.program.literal 8.690022 : f32
    vyre.program.store "tile"[%4], %5
    %6 = vyre.program.literal 1 : u32
    %7 = vyre.program.load "tile"[%6]
    %8 = vyre.program.literal -1.9161468 : f32
    %9 = vyre.program.apply mul(%7, %8)
    vyre.program.let "v2" = %9
    %10 = vyre.program.var "v2"
    %11 = vyre.program.apply bits(%10)
    vyre.program.assign "sum" = %11
    %12 = vyre.program.literal 1 : u32
    %13 = vyre.program.var "sum"
    vyre.program.store "out"[%12], %13
  }
}
