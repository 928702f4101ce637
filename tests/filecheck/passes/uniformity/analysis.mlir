// RUN: vyre-opt %s -p vyre-uniformity --split-input-file | filecheck %s

// CHECK-LABEL: "sources"
vyre.kernel.func "sources"(%table: !vyre.kernel.buffer<ui32, read>, %out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %five = vyre.kernel.constant 5 : ui32
  %lane = vyre.kernel.id local 0
  %group = vyre.kernel.id workgroup 0
  %flat = vyre.kernel.id local 1
  %subgroup = vyre.kernel.shr %lane, %five : ui32
  %read = vyre.kernel.load %table[%n] : ui32
  %old = vyre.kernel.atomic add %out[%n], %one : ui32
  %racing = vyre.kernel.load %out[%n] : ui32
  %promised = vyre.kernel.assume_uniform workgroup %racing : ui32
  %sum = vyre.kernel.subgroup_reduce add %lane : ui32
  %foreign = vyre.kernel.call "f"(%n) : (ui32) -> ui32
  // CHECK: to %lane attributes {uniformity = "Divergent"}
  vyre.kernel.for %a = %one to %lane { vyre.kernel.continue }
  // CHECK: to %group attributes {uniformity = "Uniform", uniform_in = #vyre<scope workgroup>}
  vyre.kernel.for %b = %one to %group { vyre.kernel.continue }
  // CHECK: to %flat attributes {uniformity = "Uniform", uniform_in = #vyre<scope grid>}
  vyre.kernel.for %c = %one to %flat { vyre.kernel.continue }
  // CHECK: to %subgroup attributes {uniformity = "Divergent", uniform_in = #vyre<scope subgroup>}
  vyre.kernel.for %d = %one to %subgroup { vyre.kernel.continue }
  // CHECK: to %read attributes {uniformity = "Uniform", uniform_in = #vyre<scope grid>}
  vyre.kernel.for %e = %one to %read { vyre.kernel.continue }
  // CHECK: to %old attributes {uniformity = "Divergent"}
  vyre.kernel.for %f = %one to %old { vyre.kernel.continue }
  // CHECK: to %racing attributes {uniformity = "Unknown"}
  vyre.kernel.for %g = %one to %racing { vyre.kernel.continue }
  // CHECK: to %promised attributes {uniformity = "Uniform", uniform_in = #vyre<scope workgroup>}
  vyre.kernel.for %h = %one to %promised { vyre.kernel.continue }
  // CHECK: to %sum attributes {uniformity = "Divergent", uniform_in = #vyre<scope subgroup>}
  vyre.kernel.for %i = %one to %sum { vyre.kernel.continue }
  // CHECK: to %foreign attributes {uniformity = "Unknown"}
  vyre.kernel.for %j = %one to %foreign { vyre.kernel.continue }
}

// -----

// CHECK-LABEL: "joins"
vyre.kernel.func "joins"(%n: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %lane = vyre.kernel.id local 0
  %low = vyre.kernel.lt %lane, %n : ui32
  %chosen, %same = vyre.kernel.if %low -> (ui32, ui32) {
    vyre.kernel.yield %one, %n
  } else {
    vyre.kernel.yield %n, %n
  }
  // CHECK: to %chosen attributes {uniformity = "Divergent"}
  vyre.kernel.for %a = %one to %chosen { vyre.kernel.continue }
  // CHECK: to %same attributes {uniformity = "Uniform"
  vyre.kernel.for %b = %one to %same { vyre.kernel.continue }
}

// -----

// CHECK-LABEL: "loops"
vyre.kernel.func "loops"(%n: ui32) workgroup(64) {
  %one = vyre.kernel.constant 1 : ui32
  %lane = vyre.kernel.id local 0
  // CHECK: loop {{.*}} attributes {uniformity = "Divergent"}
  %left, %unused = vyre.kernel.loop (%count = %one, %path = %one) {
    // CHECK: to %count attributes {uniformity = "Uniform"
    vyre.kernel.for %a = %one to %count { vyre.kernel.continue }
    // CHECK: to %path attributes {uniformity = "Divergent"}
    vyre.kernel.for %b = %one to %path { vyre.kernel.continue }
    %next = vyre.kernel.add %count, %one : ui32
    %below = vyre.kernel.lt %lane, %count : ui32
    %equal = vyre.kernel.eq %lane, %count : ui32
    vyre.kernel.if %below { vyre.kernel.break %count, %one }
    vyre.kernel.if %equal { vyre.kernel.continue %next, %n }
    vyre.kernel.continue %next, %one
  }
  // CHECK: to %left attributes {uniformity = "Divergent"}
  vyre.kernel.for %c = %one to %left { vyre.kernel.continue }
}

// -----

// CHECK-LABEL: "epochs"
vyre.kernel.func "epochs"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 64>
  %lane = vyre.kernel.id local 0
  vyre.kernel.store %tile[%lane], %lane : ui32
  vyre.kernel.store %out[%lane], %lane : ui32
  vyre.kernel.barrier
  %settled = vyre.kernel.load %tile[%n] : ui32
  %storage = vyre.kernel.load %out[%n] : ui32
  // CHECK: to %settled attributes {uniformity = "Uniform", uniform_in = #vyre<scope workgroup>}
  vyre.kernel.for %a = %n to %settled { vyre.kernel.continue }
  // CHECK: to %storage attributes {uniformity = "Unknown"}
  vyre.kernel.for %b = %n to %storage { vyre.kernel.continue }
  vyre.kernel.grid_sync
  %synced = vyre.kernel.load %out[%n] : ui32
  // CHECK: to %synced attributes {uniformity = "Uniform", uniform_in = #vyre<scope grid>}
  vyre.kernel.for %c = %n to %synced {
    %overtaken = vyre.kernel.load %tile[%n] : ui32
    // CHECK: to %overtaken attributes {uniformity = "Unknown"}
    vyre.kernel.for %d = %n to %overtaken { vyre.kernel.continue }
    vyre.kernel.barrier
    vyre.kernel.store %tile[%lane], %c : ui32
    vyre.kernel.continue
  }
}

// -----

// CHECK-LABEL: "one lane"
vyre.kernel.func "one lane"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(1) {
  %old = vyre.kernel.atomic add %out[%n], %n : ui32
  // CHECK: to %old attributes {uniformity = "Uniform", uniform_in = #vyre<scope workgroup>}
  vyre.kernel.for %a = %n to %old { vyre.kernel.continue }
}
