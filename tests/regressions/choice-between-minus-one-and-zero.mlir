// > spirv at level 2: the emitter or the driver: out[31] is 2147483648 (0x80000000); expected 0 (0x0); 5 of 36 differ
// grid: 9 1 1
// input own: 00000040 6ff6e12b 516c1640 db0f49c0 00f07fc7 b2610141 00000040 b2610141 b2e804c1 000080ff
// input own: 0000803f d7010f41 4061b3c0 00000040 8219e414 710224c0 62a75ae5 b2e804c1 4061b3c0 31160f41
// input own: 2e80b1c0 1f1ee52c 710224c0 83dd4068 8de91cc8 710224c0 516c1640 000080cb 4061b3c0 00000040
// input own: 1f1ee52c
// parameter n: 0xe
builtin.module {
  vyre.program.kernel workgroup(4, 1, 1) {
    vyre.program.buffer "own" read_write binding 2 : f32
    vyre.program.buffer "out" write_only binding 3 count 36 : u32
    %0 = vyre.program.id global 0
    vyre.program.let "me" = %0
    %1 = vyre.program.literal 0 : u32
    vyre.program.let "sum" = %1
    %2 = vyre.program.literal 1.0 : f32
    vyre.program.let "v1" = %2
    %3 = vyre.program.var "me"
    %4 = vyre.program.literal 1.0 : f32
    %5 = vyre.program.apply neg(%4)
    vyre.program.store "own"[%3], %5
    %6 = vyre.program.var "me"
    %7 = vyre.program.load "own"[%6]
    vyre.program.assign "v1" = %7
    %8 = vyre.program.var "v1"
    %9 = vyre.program.apply bits(%8)
    vyre.program.assign "sum" = %9
    %10 = vyre.program.var "me"
    %11 = vyre.program.var "sum"
    vyre.program.store "out"[%10], %11
  }
}
