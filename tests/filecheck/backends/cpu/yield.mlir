// RUN: vyre-opt %s --split-input-file -p vyre-cpu-yield,vyre-cpu-form-gangs | filecheck %s

// CHECK: func "waits"{{.*}}vyre.gang = 1 :
// CHECK: vyre.kernel.fence subgroup {vyre.yield}
// CHECK-NEXT: vyre.kernel.continue
vyre.kernel.func "waits"(%flags: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  vyre.kernel.loop {
    %flag = vyre.kernel.load relaxed %flags[%i] : ui32
    %is_set = vyre.kernel.to_bool %flag : ui32
    vyre.kernel.if %is_set {
      vyre.kernel.break
    }
    vyre.kernel.continue
  }
}

// -----

// What an atomic gives only places a store here.
// CHECK: func "appends"
// CHECK-NOT: vyre.yield
vyre.kernel.func "appends"(%list: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %one = vyre.kernel.constant 1 : ui32
  %last = vyre.kernel.loop (%left = %i) {
    %is_done = vyre.kernel.lt %left, %one : ui32
    vyre.kernel.if %is_done {
      vyre.kernel.break %left
    }
    %place = vyre.kernel.atomic add %list[%one], %one : ui32
    vyre.kernel.store %list[%place], %left : ui32
    %less = vyre.kernel.sub %left, %one : ui32
    vyre.kernel.continue %less
  }
}

// -----

// CHECK: func "waits_in_lockstep"{{.*}}vyre.gang = 32
// CHECK: vyre.yield
// CHECK: vyre.kernel.trap "a thread waits for another of its subgroup{{.*}} device_limit
vyre.kernel.func "waits_in_lockstep"(%flags: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  vyre.kernel.subgroup_barrier
  vyre.kernel.loop {
    %flag = vyre.kernel.load relaxed %flags[%i] : ui32
    %is_set = vyre.kernel.to_bool %flag : ui32
    vyre.kernel.if %is_set {
      vyre.kernel.break
    }
    vyre.kernel.continue
  }
}
