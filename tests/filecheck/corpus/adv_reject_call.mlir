// adv_reject_call, of the family RejectCall: a call that nothing resolves is refused.
// RUN: not vyre-opt %s -p vyre-convert-to-ptx 2>&1 | filecheck %s
// RUN: not vyre-opt %s -p vyre-convert-to-wgsl 2>&1 | filecheck %s
// RUN: not vyre-opt %s -p vyre-convert-to-spirv 2>&1 | filecheck %s

vyre.kernel.func "adv_reject_call"() workgroup(1) {
  vyre.kernel.call "vyre.primitives.unknown"() : () -> ()
}

// CHECK: adv_reject_call.mlir:7:3: error[E-CALL]: {{.*}} cannot emit a call that was not inlined: 'vyre.primitives.unknown'
// CHECK: Fix:
