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
