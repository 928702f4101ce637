// RUN: vyre-opt %s --load %S/dual.py -p vyre-lower,vyre-optimize | filecheck %s --check-prefix=OPTIMISED
// RUN: vyre-opt %s --load %S/dual.py -p lower-dual | filecheck %s --check-prefix=LOWERED
// RUN: vyre-run %s --load %S/dual.py -p vyre-optimize,lower-dual,vyre-optimize \
// RUN:   --backend reference --grid 1 -i x=2 -i n=3 | filecheck %s --check-prefix=RESULT

// Starting from x, each iteration multiplies by x * x, and the first also adds it.
vyre.kernel.func "slope"(%out: !vyre.kernel.buffer<f32, read_write, 2> as {role = "output"}, %x: f32, %n: ui32) workgroup(1) {
  %first = vyre.kernel.constant 0 : ui32
  %second = vyre.kernel.constant 1 : ui32
  %one = vyre.kernel.constant 1.0 : f32
  %seed = dual.make %x, %one
  %y = vyre.kernel.for %i = %first to %n (%total = %seed) {
    %square = dual.mul %seed, %seed
    %product = dual.mul %total, %square
    %is_first = vyre.kernel.eq %i, %first : ui32
    %next = vyre.kernel.if %is_first -> (!dual.number) {
      %again = dual.mul %seed, %seed
      %sum = dual.add %product, %again
      vyre.kernel.yield %sum
    } else {
      vyre.kernel.yield %product
    }
    vyre.kernel.continue %next
  }
  %value, %derivative = dual.split %y
  vyre.kernel.store %out[%first], %value : f32
  vyre.kernel.store %out[%second], %derivative : f32
}

// The two squares have become one, before the loop.
// OPTIMISED:      %[[SQUARE:.*]] = dual.mul %seed, %seed
// OPTIMISED:      vyre.kernel.for
// OPTIMISED-NEXT: %product = dual.mul %total, %[[SQUARE]]
// OPTIMISED-NOT:  dual.mul
// OPTIMISED:      dual.add %product, %[[SQUARE]]

// LOWERED-NOT: dual.
// LOWERED:     vyre.kernel.for %i = %first to %n (%{{.*}} = %x, %{{.*}} = %one)
// LOWERED-NOT: dual.
// LOWERED:     vyre.kernel.if %is_first -> (f32, f32)
// LOWERED-NOT: dual.

// x^7 + x^6 is 192 at 2, and its derivative, 7 x^6 + 6 x^5, is 640.
// RESULT: out: float32[2] = [192., 640.]
