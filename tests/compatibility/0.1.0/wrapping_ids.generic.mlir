"builtin.module"() ({
  "vyre.kernel.func"() <{launch = #vyre.kernel.interface<{name = "wrapping_ids", workgroup = [8, 1, 1], arguments = [{name = "a", role = "input"}, {name = "out", role = "inout", sizes_grid = true}]}>}> ({
  ^bb0(%a: !vyre.kernel.buffer<ui32, read>, %out: !vyre.kernel.buffer<ui32, read_write>):
    %i = "vyre.kernel.id"() <{kind = #vyre<id global>, axis = #vyre<natural 0>}> : () -> ui32
    %0 = "vyre.kernel.constant"() <{bits = #vyre<natural 1>}> : () -> ui32
    %1 = "vyre.kernel.sub"(%i, %0) : (ui32, ui32) -> ui32
    %2 = "vyre.kernel.length"(%a) : (!vyre.kernel.buffer<ui32, read>) -> ui32
    %3 = "vyre.kernel.rem"(%1, %2) : (ui32, ui32) -> ui32
    %4 = "vyre.kernel.load"(%a, %3) <{order = #vyre<order plain>}> : (!vyre.kernel.buffer<ui32, read>, ui32) -> ui32
    %5 = "vyre.kernel.constant"() <{bits = #vyre<natural 3>}> : () -> ui32
    %6 = "vyre.kernel.mul"(%5, %i) : (ui32, ui32) -> ui32
    "vyre.kernel.store"(%out, %6, %4) <{order = #vyre<order plain>}> : (!vyre.kernel.buffer<ui32, read_write>, ui32, ui32) -> ()
    %7 = "vyre.kernel.constant"() <{bits = #vyre<natural 3>}> : () -> ui32
    %8 = "vyre.kernel.sub"(%i, %7) : (ui32, ui32) -> ui32
    %9 = "vyre.kernel.constant"() <{bits = #vyre<natural 2>}> : () -> ui32
    %10 = "vyre.kernel.div"(%8, %9) : (ui32, ui32) -> ui32
    %11 = "vyre.kernel.length"(%a) : (!vyre.kernel.buffer<ui32, read>) -> ui32
    %12 = "vyre.kernel.constant"() <{bits = #vyre<natural 9>}> : () -> ui32
    %13 = "vyre.kernel.sub"(%11, %12) : (ui32, ui32) -> ui32
    %14 = "vyre.kernel.constant"() <{bits = #vyre<natural 7>}> : () -> ui32
    %15 = "vyre.kernel.div"(%13, %14) : (ui32, ui32) -> ui32
    %16 = "vyre.kernel.add"(%10, %15) : (ui32, ui32) -> ui32
    %17 = "vyre.kernel.constant"() <{bits = #vyre<natural 3>}> : () -> ui32
    %18 = "vyre.kernel.mul"(%17, %i) : (ui32, ui32) -> ui32
    %19 = "vyre.kernel.constant"() <{bits = #vyre<natural 1>}> : () -> ui32
    %20 = "vyre.kernel.add"(%18, %19) : (ui32, ui32) -> ui32
    "vyre.kernel.store"(%out, %20, %16) <{order = #vyre<order plain>}> : (!vyre.kernel.buffer<ui32, read_write>, ui32, ui32) -> ()
    %21 = "vyre.kernel.constant"() <{bits = #vyre<natural 2654435761>}> : () -> ui32
    %22 = "vyre.kernel.mul"(%i, %21) : (ui32, ui32) -> ui32
    %23 = "vyre.kernel.constant"() <{bits = #vyre<natural 7>}> : () -> ui32
    %24 = "vyre.kernel.shr"(%22, %23) : (ui32, ui32) -> ui32
    %25 = "vyre.kernel.constant"() <{bits = #vyre<natural 2>}> : () -> ui32
    %26 = "vyre.kernel.sub"(%i, %25) : (ui32, ui32) -> ui32
    %27 = "vyre.kernel.constant"() <{bits = #vyre<natural 3>}> : () -> ui32
    %28 = "vyre.kernel.lt"(%26, %27) : (ui32, ui32) -> i1
    %29 = "vyre.kernel.constant"() <{bits = #vyre<natural 1>}> : () -> si32
    %30 = "vyre.kernel.constant"() <{bits = #vyre<natural 0>}> : () -> si32
    %31 = "vyre.kernel.select"(%28, %29, %30) : (i1, si32, si32) -> si32
    %32 = "vyre.kernel.to_u32"(%31) : (si32) -> ui32
    %33 = "vyre.kernel.add"(%24, %32) : (ui32, ui32) -> ui32
    %34 = "vyre.kernel.constant"() <{bits = #vyre<natural 3>}> : () -> ui32
    %35 = "vyre.kernel.mul"(%34, %i) : (ui32, ui32) -> ui32
    %36 = "vyre.kernel.constant"() <{bits = #vyre<natural 2>}> : () -> ui32
    %37 = "vyre.kernel.add"(%35, %36) : (ui32, ui32) -> ui32
    "vyre.kernel.store"(%out, %37, %33) <{order = #vyre<order plain>}> : (!vyre.kernel.buffer<ui32, read_write>, ui32, ui32) -> ()
    "vyre.kernel.return"() : () -> ()
  }) : () -> ()
}) : () -> ()

