// RUN: vyre-opt %s -p vyre-lower --split-input-file --verify-diagnostics | filecheck %s

// What only describes is refused where it is computed on, by name.
vyre.program.kernel workgroup(1) {
  vyre.program.buffer "t" read_only : tensor
  vyre.program.buffer "h" read_write binding 1 : handle(7)
  %i = vyre.program.literal 300 : u32
  // CHECK-NOT: V035
  %narrow = vyre.program.cast %i to u8
  // CHECK: error[E-UNSUPPORTED]: 't' holds tensor, a type that only describes
  %element = vyre.program.load "t"[%i]
  %handle = vyre.program.load "h"[%i]
  // CHECK: error[E-UNSUPPORTED]: `eq` cannot take handle(7), which is only for copying
  %same = vyre.program.apply eq(%handle, %handle)
  // CHECK: error[E-UNSUPPORTED]: the operator 0x80000001 is an extension
  %custom = vyre.program.apply 0x80000001(%i)
  // CHECK: error[E-UNSUPPORTED]: `broadcast` with root 1 in group 0 needs more than one rank
  vyre.program.collective broadcast "h" root 1
  // CHECK: error[E-UNSUPPORTED]: `resume` 'later' needs a host that replays the launch
  vyre.program.resume "later"
}

// -----

// A copy of unknown size has no snapshot, so its source must stay as it is until the wait.
vyre.program.kernel workgroup(64) {
  vyre.program.buffer "a" read_write : u32
  vyre.program.buffer "b" read_write binding 1 : u32
  %n = vyre.program.length "a"
  vyre.program.async_load "a" to "b" at %n size %n tag "t"
  // CHECK: error[E-UNSUPPORTED]: 'a' may change here, while an async copy from it is pending
  // CHECK-NEXT: store
  vyre.program.store "a"[%n], %n
  // CHECK: error[E-UNSUPPORTED]: 'a' may change here, while an async copy from it is pending
  // CHECK-NEXT: barrier
  vyre.program.barrier seq_cst
  vyre.program.async_wait "t"
}
