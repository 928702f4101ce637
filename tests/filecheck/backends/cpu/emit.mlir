// RUN: vyre-opt %s -p 'vyre-convert-to-llvm{width=8}' -t llvm | filecheck %s

// CHECK: ; {"name": "shapes"
// CHECK: define void @vyre_main(

// A uniform index is a scalar load, a consecutive one a vector load, and any other a gather.
// CHECK: load i32, ptr %{{.*}}, align 4
// CHECK: load <8 x i32>, ptr %{{.*}}, align 4
// CHECK: @llvm.masked.gather.v8i32

// Two fields of a record are one load in each lane.
// CHECK: load <2 x i32>

// At the barrier the gang keeps its sum, and the next takes its turn.
// CHECK: store <8 x i32> %{{.*}}, align 1
// CHECK: resume{{[0-9]+}}:
// CHECK: load <8 x i32>, ptr %{{.*}}, align 1

// The gang adds up its values, and makes one update.
// CHECK: @llvm.vector.reduce.add.v8i32
// CHECK: atomicrmw add
vyre.kernel.func "shapes"(%a: !vyre.kernel.buffer<ui32, read>, %total: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %i = vyre.kernel.id global 0
  %one = vyre.kernel.constant 1 : ui32
  %uniform = vyre.kernel.load %a[%n] : ui32
  %row = vyre.kernel.add %i, %uniform : ui32
  %consecutive = vyre.kernel.load %a[%row] : ui32
  %gathered = vyre.kernel.load %a[%consecutive] : ui32
  %next = vyre.kernel.add %gathered, %one : ui32
  %first = vyre.kernel.load %a[%gathered] : ui32
  %second = vyre.kernel.load %a[%next] : ui32
  %sum = vyre.kernel.add %first, %second : ui32
  vyre.kernel.barrier
  %old = vyre.kernel.atomic add %total[%n], %sum : ui32
}
