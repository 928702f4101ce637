// A program goes to a blob and to an envelope and comes back, through vyre-opt and xdsl-opt alike.
// RUN: vyre-opt %s -t vir -o %t.vir
// RUN: vyre-opt %t.vir -t vyre | vyre-opt | filecheck %s
// RUN: xdsl-opt %t.vir -p vyre-lower,canonicalize | filecheck %s --check-prefix LOWERED
// RUN: xdsl-opt %s -t 'vyre-ptx{opt_level=0}' | filecheck %s --check-prefix PTX

vyre.program.kernel "twice" workgroup(64) {
  vyre.program.buffer "a" read_write : u32
  %i = vyre.program.id global 0
  %x = vyre.program.load "a"[%i]
  %sum = vyre.program.apply add(%x, %x)
  vyre.program.store "a"[%i], %sum
}

// The statements get a root region, and the value with two users gets a variable.
// CHECK:      vyre.program.region "vyre.program.root" {
// CHECK-NEXT:   %0 = vyre.program.id global 0
// CHECK-NEXT:   %1 = vyre.program.load "a"[%0]
// CHECK-NEXT:   vyre.program.let "%0" = %1
// CHECK-NEXT:   %2 = vyre.program.id global 0
// CHECK-NEXT:   %3 = vyre.program.var "%0"
// CHECK-NEXT:   %4 = vyre.program.var "%0"
// CHECK-NEXT:   %5 = vyre.program.apply add(%3, %4)
// CHECK-NEXT:   vyre.program.store "a"[%2], %5

// LOWERED: vyre.kernel.func "twice"
// LOWERED: vyre.kernel.add

// PTX: .entry
// PTX: st.global
