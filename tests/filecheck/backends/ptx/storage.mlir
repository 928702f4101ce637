// RUN: vyre-opt %s -p vyre-convert-to-ptx -t ptx -o %t.ptx && filecheck %s --input-file %t.ptx
// RUN: ptxas -arch=sm_80 %t.ptx -o %t.cubin

// CHECK:      "workgroup_bytes": 65552
// CHECK:      .extern .shared .align 16 .b8 dynamic[];
// CHECK-NEXT: .const .align 16 .b8 table0[2] = {1, 255};
// CHECK-NEXT: .global .align 16 .b8 table1[4] = {7, 0, 0, 0};
// CHECK:      .local .align 16 .b8 local0[36];
// CHECK:      mov.u32 {{.*}}, dynamic+0;
// CHECK:      mov.u32 {{.*}}, dynamic+16;
// CHECK:      st.local.v4.u32
// CHECK:      st.local.v4.u32
// CHECK:      st.local.u32
// CHECK:      ld.const.s8
// CHECK:      ld.global.nc.u32
// CHECK:      ld.local.u32
vyre.kernel.func "k"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(32) {
  %flags = vyre.kernel.alloc "flags" : !vyre.kernel.buffer<si8, workgroup, 3>
  %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 16384>
  %own = vyre.kernel.alloc "own" : !vyre.kernel.buffer<ui32, private, 9>
  %together = vyre.kernel.table "together" "0x01FF" : !vyre.kernel.buffer<si8, read, 2>
  %apart = vyre.kernel.table "apart" "0x07000000" : !vyre.kernel.buffer<ui32, read, 1>
  %i = vyre.kernel.id global 0
  %a = vyre.kernel.load %together[%n] : si32
  vyre.kernel.store %flags[%i], %a : si32
  %b = vyre.kernel.load %apart[%i] : ui32
  vyre.kernel.store %own[%i], %b : ui32
  %c = vyre.kernel.load %own[%n] : ui32
  %d = vyre.kernel.load %tile[%c] : ui32
  %e = vyre.kernel.load %flags[%d] : si32
  %f = vyre.kernel.to_u32 %e : si32
  vyre.kernel.store %out[%i], %f : ui32
}
