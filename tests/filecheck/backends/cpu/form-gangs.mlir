// RUN: vyre-opt %s --split-input-file -p vyre-cpu-form-gangs | filecheck %s

// A float takes two registers of 256 bits.
// CHECK: func "arithmetic"{{.*}}vyre.gang = 16
vyre.kernel.func "arithmetic"(%a: !vyre.kernel.buffer<f32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %x = vyre.kernel.load %a[%i] : f32
  %y = vyre.kernel.mul %x, %x : f32
  vyre.kernel.store %a[%i], %y : f32
}

// -----

// CHECK: func "doubles"{{.*}}vyre.gang = 8
vyre.kernel.func "doubles"(%a: !vyre.kernel.buffer<f64, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %x = vyre.kernel.load %a[%i] : f64
  vyre.kernel.store %a[%i], %x : f64
}

// -----

// A gang stays within a row.
// CHECK: func "narrow_rows"{{.*}}vyre.gang = 4
vyre.kernel.func "narrow_rows"(%a: !vyre.kernel.buffer<ui32, read_write>) workgroup(4, 16) {
  %i = vyre.kernel.id global 0
  vyre.kernel.store %a[%i], %i : ui32
}

// -----

// The last gang has threads that do not exist.
// CHECK: func "ragged"{{.*}}vyre.gang = 16
// CHECK: vyre.kernel.id linear 0
// CHECK: vyre.kernel.constant 40
// CHECK: vyre.kernel.if
// CHECK-NEXT: vyre.kernel.return
vyre.kernel.func "ragged"(%a: !vyre.kernel.buffer<ui32, read_write>) workgroup(40) {
  %i = vyre.kernel.id global 0
  vyre.kernel.store %a[%i], %i : ui32
}

// -----

// A walk through memory gains nothing from vectors.
// CHECK: func "walk"{{.*}}vyre.gang = 1 :
vyre.kernel.func "walk"(%next: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %root = vyre.kernel.loop (%node = %i) {
    %above = vyre.kernel.load %next[%node] : ui32
    %is_root = vyre.kernel.eq %above, %node : ui32
    vyre.kernel.if %is_root {
      vyre.kernel.break %node
    }
    vyre.kernel.store %next[%node], %i : ui32
    vyre.kernel.continue %above
  }
}

// -----

// A ballot needs the whole subgroup, so only the walk is scalar.
// CHECK: func "walk_and_vote"{{.*}}vyre.gang = 32
// CHECK: vyre.kernel.if {{.*}}vyre.serial
// CHECK-NEXT: vyre.kernel.loop
vyre.kernel.func "walk_and_vote"(%next: !vyre.kernel.buffer<ui32, read_write>) workgroup(64) {
  %i = vyre.kernel.id global 0
  %root = vyre.kernel.loop (%node = %i) {
    %above = vyre.kernel.load %next[%node] : ui32
    %is_root = vyre.kernel.eq %above, %node : ui32
    vyre.kernel.if %is_root {
      vyre.kernel.break %node
    }
    vyre.kernel.store %next[%node], %i : ui32
    vyre.kernel.continue %above
  }
  %is_own = vyre.kernel.eq %root, %i : ui32
  %votes = vyre.kernel.subgroup_ballot %is_own
  vyre.kernel.store %next[%i], %votes : ui32
}
