// RUN: vyre-opt %s | vyre-opt --print-op-generic | vyre-opt -p vyre-inline | filecheck %s
// RUN: vyre-opt %s -p canonicalize,cse,dce,vyre-inline | filecheck %s --check-prefix=MODE

vyre.kernel.device_func "square"(%x: f32) -> (f32) {
  %y = vyre.kernel.mul %x, %x : f32
  vyre.kernel.return %y
}

vyre.kernel.device_func "find"(%keys: !vyre.kernel.buffer<ui32, read>, %key: ui32) -> (ui32) {
  %zero = vyre.kernel.constant 0 : ui32
  %n = vyre.kernel.length %keys
  vyre.kernel.for %i = %zero to %n {
    %there = vyre.kernel.load %keys[%i] : ui32
    %same = vyre.kernel.eq %there, %key : ui32
    vyre.kernel.if %same {
      vyre.kernel.return %i
    }
    vyre.kernel.continue
  }
  vyre.kernel.return %n
}

// CHECK-NOT:   device_func
// CHECK-LABEL: vyre.kernel.func "straight"
// CHECK:         %[[Y:.*]] = vyre.kernel.mul %x, %x
// CHECK-NEXT:    %[[Z:.*]] = vyre.kernel.mul %[[Y]], %[[Y]]
// CHECK-NEXT:    vyre.kernel.call "elsewhere"(%[[Z]])
vyre.kernel.func "straight"(%x: f32) workgroup(1) {
  %y = vyre.kernel.call "square"(%x) : (f32) -> f32
  %z = vyre.kernel.call "square"(%y) : (f32) -> f32
  vyre.kernel.call "elsewhere"(%z) : (f32) -> ()
}

// An early return leaves a loop that runs once, by way of a flag.
// CHECK-LABEL: vyre.kernel.func "early"
// CHECK:         %at = vyre.kernel.loop
// CHECK:           %[[FOUND:.*]], %[[INDEX:.*]] = vyre.kernel.for %[[I:[^ ]*]] =
// CHECK:               vyre.kernel.break %{{.*}}, %[[I]]
// CHECK:           vyre.kernel.if %[[FOUND]] {
// CHECK-NEXT:        vyre.kernel.break %[[INDEX]]
// CHECK:         vyre.kernel.store %out[%at]
vyre.kernel.func "early"(%keys: !vyre.kernel.buffer<ui32, read>, %out: !vyre.kernel.buffer<ui32, read_write>, %key: ui32) workgroup(1) {
  %at = vyre.kernel.call "find"(%keys, %key) : (!vyre.kernel.buffer<ui32, read>, ui32) -> ui32
  vyre.kernel.store %out[%at], %key : ui32
}

// A function keeps or flushes subnormals as its caller does, so it is not folded before.
vyre.kernel.device_func "tiny"() -> (f32) {
  %small = vyre.kernel.constant 1.0e-20 : f32
  %tiny = vyre.kernel.mul %small, %small : f32
  vyre.kernel.return %tiny
}

// MODE-LABEL: vyre.kernel.func "keeps"
// MODE:         vyre.kernel.mul
vyre.kernel.func "keeps"(%out: !vyre.kernel.buffer<f32, read_write>, %i: ui32) workgroup(1) subnormals {
  %x = vyre.kernel.call "tiny"() : () -> f32
  vyre.kernel.store %out[%i], %x : f32
}
