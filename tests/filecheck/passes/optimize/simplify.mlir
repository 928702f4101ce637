// RUN: vyre-opt %s -p vyre-simplify,vyre-dce | filecheck %s

// Constants fold at their own width, and products and quotients become shifts.
vyre.kernel.func "case 1"(%a: !vyre.kernel.buffer<ui32, read_write>, %f: !vyre.kernel.buffer<f32, read_write>, %x: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %most = vyre.kernel.constant 4294967295 : ui32
  %eight = vyre.kernel.constant 8 : ui32
  %wrapped = vyre.kernel.add %most, %one : ui32
  %same = vyre.kernel.add %wrapped, %x : ui32
  %scaled = vyre.kernel.mul %eight, %same : ui32
  %rest = vyre.kernel.rem %x, %eight : ui32
  vyre.kernel.store %a[%scaled], %rest : ui32
  %big = vyre.kernel.constant 16777216.0 : f32
  %unit = vyre.kernel.constant 1.0 : f32
  %once = vyre.kernel.add %big, %unit : f32
  %twice = vyre.kernel.add %once, %unit : f32
  vyre.kernel.store %f[%x], %twice : f32
}

// CHECK-LABEL: "case 1"
// CHECK: [[THREE:%.*]] = vyre.kernel.constant 3 : ui32
// CHECK-NEXT: %scaled = vyre.kernel.shl %x, [[THREE]]
// CHECK-NEXT: [[SEVEN:%.*]] = vyre.kernel.constant 7 : ui32
// CHECK-NEXT: %rest = vyre.kernel.and %x, [[SEVEN]]
// CHECK: %big = vyre.kernel.constant 1.6777216e+07
// CHECK-NEXT: vyre.kernel.store %f[%x], %big

// Decided branches, masks and loops go, with what an early return makes unreachable.
vyre.kernel.func "case 2"(%a: !vyre.kernel.buffer<ui32, read_write>, %x: ui32, %y: ui32) workgroup(64) {
  %yes = vyre.kernel.constant true
  %no = vyre.kernel.constant false
  vyre.kernel.store %a[%y], %y if %no : ui32
  %none = vyre.kernel.for %i = %y to %y (%v = %x) {
    vyre.kernel.continue %i
  }
  vyre.kernel.if %yes {
    vyre.kernel.store %a[%x], %none if %yes : ui32
    vyre.kernel.return
  }
  vyre.kernel.store %a[%y], %y : ui32
}

// CHECK-LABEL: "case 2"
// CHECK-NEXT: vyre.kernel.store %a{{\[}}[[X:%[a-z]+]]{{\]}}, [[X]] : ui32
// CHECK-NEXT: vyre.kernel.return
// CHECK-NEXT: }

// Inexact float algebra, a sum that may wrap and a signed quotient are left alone.
vyre.kernel.func "case 3"(%f: !vyre.kernel.buffer<f32, read_write>, %s: !vyre.kernel.buffer<si32, read_write>, %x: f32, %i: ui32, %n: si32) workgroup(64) {
  %zero = vyre.kernel.constant 0.0 : f32
  %plus = vyre.kernel.add %x, %zero : f32
  %times = vyre.kernel.mul %plus, %zero : f32
  %minus = vyre.kernel.sub %times, %times : f32
  %one = vyre.kernel.constant 1 : ui32
  %next = vyre.kernel.add %i, %one : ui32
  %grows = vyre.kernel.gt %next, %i : ui32
  vyre.kernel.store %f[%i], %minus if %grows : f32
  %two = vyre.kernel.constant 2 : si32
  %half = vyre.kernel.div %n, %two : si32
  vyre.kernel.store %s[%i], %half : si32
}

// CHECK-LABEL: "case 3"
// CHECK: %plus = vyre.kernel.add
// CHECK-NEXT: %times = vyre.kernel.mul
// CHECK-NEXT: %minus = vyre.kernel.sub
// CHECK: %grows = vyre.kernel.gt
// CHECK: %half = vyre.kernel.div
