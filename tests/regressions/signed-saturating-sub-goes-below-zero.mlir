// > A signed saturating difference may be negative, though both operands are not.
// grid: 1 1 1
// input own: 644ed855 00000080 0b000000 05000000 9272ec47 3963f93d 0b000000 0b000000 00000040 11000000
// input own: f9ffffff f9ffffff 11000000 00000040 0a000000 10000000 80000000 0a000000 39aee027 fbffffff
// input own: 00000040 01000000 06000000 05000000 0c000000 f9ffffff 02000000 09000000 0c000000 ce4ac556
// input own: 00000001 7f000000 03000000 f4ffffff 01000001 12000000 01000000 07000000 0b000000 05000000
// input own: 09000000 06000000 0f922b77 7f000000 0a000000 ffffffff f7ffffff ffffffff 11e74dd0 03000000
// input own: 09000000 03000000 06000000 f7ffffff 02000000 06000000 11000000 f9ffffff 00000080 f9ffffff
// input own: 644ed855 0e000000 0b000000 05000000 05000000 11000000 9272ec47 0c000000 00010000 ffffffff
// input own: f9ffffff 12000000 11000000 39aee027 80000000 b2d6f069 9272ec47 f9ffffff 3963f93d 05000000
// input own: 0a000000 0c000000 7f000000 00000040 f4ffffff 07000000 0a000000 05000000 12000000 09000000
// input own: 644ed855 0a000000 3963f93d fbffffff 0b000000 00000040 b2d6f069 07000000 10000000 bfb652ef
// input own: 01000001 11e74dd0 7f000000 0b000000 05000000 0f922b77 00000001 39aee027 0e000000 ffffffff
// input own: 06000000 0c000000 bfb652ef 0f922b77 9272ec47 3963f93d 12000000 0a000000 ffffffff fbffffff
// input own: 0a000000 bfb652ef 00000080 f4ffffff 0a000000 f9ffffff f7ffffff 0a000000 00000040 07000000
// input own: 7f000000 12000000 0b000000 06000000 00010000 0e000000 f9ffffff 7f000000 fbffffff 0b000000
// input own: 03000000 f7ffffff 01000000 0a000000 f7ffffff f4ffffff 01000001 05000000 00000001 3963f93d
// input own: 644ed855 0a000000 bcba6fd3 644ed855 0a000000 03000000 f9ffffff bfb652ef 02000000 09000000
// input own: 05000000 00000040 3963f93d 00000001 9272ec47 80000000 ce4ac556 f9ffffff 05000000 12000000
// input own: 0e000000 9272ec47 00000040 ffffffff 03000000 9272ec47 00010000 0b000000 7f000000 0a000000
// input own: fbffffff 3963f93d ffffffff 0c000000 01000000 0f922b77 bcba6fd3 03000000 01000001 39aee027
// input own: fbffffff 0b000000 b2d6f069 bfb652ef 09000000 fbffffff 03000000 644ed855 03000000 0b000000
// input own: 0b000000 12000000 7f000000 0f922b77 09000000 0b000000 01000000 0c000000 0a000000 09000000
// input own: 7f000000 10000000 0c000000 0c000000 bfb652ef bfb652ef 01000000 10000000 07000000 f9ffffff
// input own: ce4ac556 3963f93d bfb652ef 644ed855 0a000000 7f000000 644ed855 9272ec47 f7ffffff 10000000
// input own: 01000001 00000001 644ed855 f6ffffff 01000000 ffffffff ffffffff 0a000000 09000000 10000000
// input own: 0c000000 7f000000 09000000 3963f93d 10000000 06000000 ffffffff f9ffffff 05000000 f9ffffff
// input own: ffffffff 03000000 ce4ac556 12000000 f6ffffff ce4ac556
// parameter n: 0xbc5f61fc
builtin.module {
  vyre.program.kernel workgroup(8, 8, 1) {
    vyre.program.buffer "own" read_write binding 2 : i32
    %0 = vyre.program.id linear 0
    %1 = vyre.program.id workgroup 0
    %2 = vyre.program.literal 64 : u32
    %3 = vyre.program.apply mul(%1, %2)
    %4 = vyre.program.apply add(%0, %3)
    %5 = vyre.program.id workgroup 1
    %6 = vyre.program.literal 64 : u32
    %7 = vyre.program.apply mul(%5, %6)
    %8 = vyre.program.apply add(%4, %7)
    %9 = vyre.program.id workgroup 2
    %10 = vyre.program.literal 128 : u32
    %11 = vyre.program.apply mul(%9, %10)
    %12 = vyre.program.apply add(%8, %11)
    vyre.program.let "me" = %12
    %13 = vyre.program.subgroup_local_id
    %14 = vyre.program.cast %13 to i32
    %15 = vyre.program.literal 16777215 : i32
    %16 = vyre.program.apply saturating_sub(%14, %15)
    vyre.program.let "v13" = %16
    vyre.program.region "indivisible" {
      %17 = vyre.program.var "me"
      %18 = vyre.program.var "v13"
      %19 = vyre.program.atomic min "own"[%17], %18
      vyre.program.assign "v13" = %19
    }
  }
}
