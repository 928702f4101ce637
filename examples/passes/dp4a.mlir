// RUN: vyre-opt %s --load %S/dp4a.py -p vyre-simplify | filecheck %s
// RUN: vyre-opt %s --load %S/dp4a.py -t ptx -o %t.ptx && filecheck %s --check-prefix=PTX --input-file %t.ptx
// RUN: ptxas -arch=sm_80 %t.ptx -o %t.cubin
// RUN: vyre-opt %s --load %S/dp4a.py -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: %python -B %S/dp4a.py reference wgsl spirv | filecheck %s --check-prefix=RUNS

vyre.kernel.func "dot"(%a: ui32, %b: ui32, %out: !vyre.kernel.buffer<si32, read_write>) workgroup(32) {
  %bytes = vyre.kernel.constant 0x0102FF80 : ui32
  %ten = vyre.kernel.constant 10 : si32
  %start = vyre.kernel.dp4a %bytes, %bytes, %ten : si32
  %sum = vyre.kernel.dp4a %a, %b, %start : si32
  %i = vyre.kernel.id local 0
  vyre.kernel.store %out[%i], %sum : si32
}

// 1 + 4 + 1 + 16384 + 10:
// CHECK:      %start = vyre.kernel.constant 16400 : si32
// CHECK-NEXT: %sum = vyre.kernel.dp4a %a, %b, %start : si32

// PTX-NOT:    mul.lo.s32
// PTX:        dp4a.s32.s32
// PTX-NOT:    {{dp4a|mul.lo.s32}}

// WGSL:       >> 24u

// RUNS:       reference agrees with NumPy: True
// RUNS-NEXT:  wgsl agrees with NumPy: True
// RUNS-NEXT:  spirv agrees with NumPy: True
