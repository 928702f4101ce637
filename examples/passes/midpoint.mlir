// RUN: vyre-opt %s --load %S/midpoint.py -p SafeMidpoint | filecheck %s

vyre.kernel.func "search"(%low: ui32, %high: ui32) workgroup(1) {
  %two = vyre.kernel.constant 2 : ui32
  %sum = vyre.kernel.add %low, %high : ui32
  %middle = vyre.kernel.div %sum, %two : ui32
  %half = vyre.kernel.div %high, %two : ui32
}

// CHECK:      [[COMMON:%.*]] = vyre.kernel.and %low, %high
// CHECK:      [[REST:%.*]] = vyre.kernel.shr
// CHECK-NEXT: %middle = vyre.kernel.add [[COMMON]], [[REST]]
// CHECK-NEXT: %half = vyre.kernel.div %high, %two
