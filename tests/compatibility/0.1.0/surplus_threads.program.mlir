builtin.module {
  vyre.program.kernel "surplus_threads" workgroup(8, 1, 1) {
    vyre.program.buffer "out" read_write : u32
    vyre.program.region "surplus_threads" {
      %0 = vyre.program.id global 0
      %1 = vyre.program.load "out"[%0]
      %2 = vyre.program.id global 0
      %3 = vyre.program.literal 1 : u32
      %4 = vyre.program.apply add(%2, %3)
      %5 = vyre.program.apply add(%1, %4)
      vyre.program.store "out"[%0], %5
    }
  }
}

