// RUN: vyre-opt %s --split-input-file --load %S/melding.py -p meld-branches | filecheck %s
// RUN: %python -B %S/melding_gain.py | filecheck %s --check-prefix=GAIN

// GAIN:      same results: True
// GAIN-NEXT: instructions saved: {{[34][0-9]}}%
// GAIN-NEXT: efficiency: {{[4-6][0-9]}}% -> {{9[0-9]|100}}%

vyre.kernel.func "divergent"(%a: !vyre.kernel.buffer<ui32, read_write>, %p: ui32, %q: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  %c = vyre.kernel.lt %i, %p : ui32
  vyre.kernel.if %c {
    %x = vyre.kernel.load %a[%i] : ui32
    %scaled = vyre.kernel.mul %x, %p : ui32
    vyre.kernel.store %a[%i], %scaled : ui32
  } else {
    %y = vyre.kernel.load %a[%i] : ui32
    %extra = vyre.kernel.xor %y, %q : ui32
    %product = vyre.kernel.mul %y, %extra : ui32
    vyre.kernel.store %a[%i], %product : ui32
  }
}

// CHECK-LABEL: "divergent"
// CHECK:       %c = vyre.kernel.lt
// CHECK-NEXT:  %x = vyre.kernel.load %a[%i]
// CHECK-NEXT:  %extra = vyre.kernel.xor %x, %q
// CHECK-NEXT:  %[[FACTOR:.*]] = vyre.kernel.select %c, %p, %extra
// CHECK-NEXT:  %scaled = vyre.kernel.mul %x, %[[FACTOR]]
// CHECK-NEXT:  vyre.kernel.store %a[%i], %scaled
// CHECK-NEXT:  vyre.kernel.return

// -----

// A subgroup issues only one arm of this branch, so there is nothing to gain.
vyre.kernel.func "uniform"(%a: !vyre.kernel.buffer<ui32, read_write>, %p: ui32, %q: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  %c = vyre.kernel.lt %q, %p : ui32
  vyre.kernel.if %c {
    vyre.kernel.store %a[%i], %p : ui32
  } else {
    vyre.kernel.store %a[%i], %q : ui32
  }
}

// CHECK-LABEL: "uniform"
// CHECK:       vyre.kernel.if %c

// -----

// The second store has no match, and only some threads may run it.
vyre.kernel.func "unmatched"(%a: !vyre.kernel.buffer<ui32, read_write>, %p: ui32, %q: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  %c = vyre.kernel.lt %i, %p : ui32
  vyre.kernel.if %c {
    vyre.kernel.store %a[%i], %p : ui32
  } else {
    vyre.kernel.store %a[%i], %p : ui32
    vyre.kernel.store %a[%i], %q : ui32
  }
}

// CHECK-LABEL: "unmatched"
// CHECK:       vyre.kernel.if %c
