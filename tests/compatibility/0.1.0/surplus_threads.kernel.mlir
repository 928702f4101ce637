builtin.module {
  vyre.kernel.func "surplus_threads"(%out: !vyre.kernel.buffer<ui32, read_write>) workgroup(8, 1, 1) {
    %0 = vyre.kernel.id global 0
    %1 = vyre.kernel.load %out[%0] : ui32
    %2 = vyre.kernel.id global 0
    %3 = vyre.kernel.constant 1 : ui32
    %4 = vyre.kernel.add %2, %3 : ui32
    %5 = vyre.kernel.add %1, %4 : ui32
    vyre.kernel.store %out[%0], %5 : ui32
    vyre.kernel.return
  }
}

