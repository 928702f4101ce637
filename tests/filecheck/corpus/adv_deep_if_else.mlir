// adv_deep_if_else, of the family DeepIfElse: nested branches on literals.
// RUN: vyre-opt %s -O0 -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-opt %s -O0 -t wgsl | filecheck %s --check-prefix=WGSL
// RUN: vyre-opt %s -O0 -t spirv | filecheck %s --check-prefix=SPIRV

vyre.kernel.func "adv_deep_if_else"(%out: !vyre.kernel.buffer<ui32, read_write, 64>) workgroup(64) {
  %false = vyre.kernel.constant false
  %zero = vyre.kernel.constant 0 : ui32
  vyre.kernel.if %false {
    %true = vyre.kernel.constant true
    vyre.kernel.if %true {
      %seven = vyre.kernel.constant 7 : ui32
      vyre.kernel.store %out[%zero], %seven : ui32
    } else {
      %thirteen = vyre.kernel.constant 13 : ui32
      vyre.kernel.store %out[%zero], %thirteen : ui32
    }
  } else {
    %one = vyre.kernel.constant 1 : ui32
    %answer = vyre.kernel.constant 42 : ui32
    vyre.kernel.store %out[%one], %answer : ui32
  }
}

// PTX:         bra{{.*}} $if0_else;
// PTX:         bra{{.*}} $if1_else;
// PTX:         $if1_else:
// PTX:         $if0_else:
// WGSL-COUNT-2:  {{ if }}
// SPIRV-COUNT-2: OpBranchConditional
