// > A driver pads a workgroup with lanes of its own, which must not keep a loop going.
// grid: 1 1 1
// input own: ecbbdbf4 cdca3bae 00000000 08000000 559c26a7 15a989c2 02000000 ffff0000 08000000 01010000
// input own: 15a989c2 05000000 04000000 00000000 cdca3bae 7f000000 08000000 01010000 559c26a7 21000000
// input own: 05000000 02000000 04000000 00000100 08000000 ffffff00 bad03e89 02000000 00000100 d5304edc
// input own: 3f000000 99cc9fa2 00000000 02000000 01000000 99cc9fa2 08000000 02000000 00000000 0b000000
// input own: 10000000 02000000 08000000 00000000 28acd9c2 02000000 00000000 00000000 cdca3bae 09000000
// input own: 04000000 80000000 15a989c2 11000000 05000000 08000000 ffffff00 7f000000 80000000 28acd9c2
// input own: 559c26a7 0b000000 7f000000 ffffff00 ffff0000
// parameter n: 0x10
builtin.module {
  vyre.program.kernel workgroup(33, 1, 1) {
    vyre.program.buffer "own" read_write binding 2 count 65 : u32
    vyre.program.buffer "out" write_only binding 3 count 33 : u32
    %0 = vyre.program.id global 0
    vyre.program.let "me" = %0
    %1 = vyre.program.var "me"
    %2 = vyre.program.literal 0 : u32
    vyre.program.for "i11" = %2 to %1 {
      %3 = vyre.program.var "me"
      %4 = vyre.program.literal 1 : u32
      %5 = vyre.program.subgroup_ballot %4
      vyre.program.store "own"[%3], %5
    }
    %6 = vyre.program.var "me"
    %7 = vyre.program.literal 1 : u32
    vyre.program.store "out"[%6], %7
  }
}
