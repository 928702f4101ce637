// RUN: python %S/generated.py | filecheck %s

// CHECK: error[V018]: statements nest more than 64 deep
// CHECK: a valid program
// CHECK: error[V019]: the program has more than 100,000 statements, once its calls are inlined
// CHECK: error[V021]: 'x' of 'opaque' is tensor, which has no values
// CHECK: error[V022]: 'x' of 'float' is f32, and the argument is u32
