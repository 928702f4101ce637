builtin.module {
  vyre.kernel.func "subnormals"(%x: !vyre.kernel.buffer<f32, read>, %out: !vyre.kernel.buffer<f32, read_write>, %base: ui32 as {name = "base_2", role = "base"}, %length: ui32 as {name = "length_3", role = "length", of = "x"}, %length_1: ui32 as {name = "length_4", role = "length", of = "out"}, %zero: ui32 as {name = "zero_5", role = "zero"}) workgroup(8, 1, 1) {
    %0 = vyre.kernel.id workgroup 0
    %1 = vyre.kernel.add %0, %base : ui32
    %2 = vyre.kernel.id local 0
    %3 = vyre.kernel.constant 8 : ui32
    %4 = vyre.kernel.mul %1, %3 : ui32
    %i = vyre.kernel.add %4, %2 : ui32
    %5 = vyre.kernel.lt %i, %length : ui32
    %6 = vyre.kernel.if %5 -> (f32) {
      %7 = vyre.kernel.load in_bounds %x[%i] : f32
      vyre.kernel.yield %7
    } else {
      %8 = vyre.kernel.constant 0.0 : f32
      vyre.kernel.yield %8
    }
    %9 = vyre.kernel.bits raw %6 : f32
    %10 = vyre.kernel.constant 2139095040 : ui32
    %11 = vyre.kernel.and %9, %10 : ui32
    %12 = vyre.kernel.constant 0 : ui32
    %13 = vyre.kernel.eq %11, %12 : ui32
    %14 = vyre.kernel.constant 2147483648 : ui32
    %15 = vyre.kernel.constant 4294967295 : ui32
    %16 = vyre.kernel.select %13, %14, %15 : ui32
    %17 = vyre.kernel.and %9, %16 : ui32
    %18 = vyre.kernel.xor %17, %zero : ui32
    %19 = vyre.kernel.from_bits raw %18 : ui32
    %20 = vyre.kernel.constant 2 : ui32
    %21 = vyre.kernel.shl raw %i, %20 : ui32
    %22 = vyre.kernel.lt %21, %length_1 : ui32
    %23 = vyre.kernel.constant 2147483647 : ui32
    %24 = vyre.kernel.and %18, %23 : ui32
    %25 = vyre.kernel.gt %24, %10 : ui32
    %26 = vyre.kernel.constant 2143289344 : ui32
    %27 = vyre.kernel.select %25, %26, %18 : ui32
    %28 = vyre.kernel.xor %27, %zero : ui32
    %29 = vyre.kernel.from_bits raw %28 : ui32
    vyre.kernel.if %22 {
      vyre.kernel.store in_bounds %out[%21], %29 : f32
    }
    %30 = vyre.kernel.constant 1056964608 : ui32
    %31 = vyre.kernel.add raw %30, %zero : ui32
    %32 = vyre.kernel.from_bits raw %31 : ui32
    %33 = vyre.kernel.mul raw %19, %32 {exact} : f32
    %34 = vyre.kernel.bits raw %33 : f32
    %35 = vyre.kernel.and %34, %14 : ui32
    %36 = vyre.kernel.constant 8388608 : ui32
    %37 = vyre.kernel.add %18, %36 : ui32
    %38 = vyre.kernel.add raw %37, %zero : ui32
    %39 = vyre.kernel.from_bits raw %38 : ui32
    %40 = vyre.kernel.mul raw %39, %32 {exact} : f32
    %41 = vyre.kernel.bits raw %40 : f32
    %42 = vyre.kernel.and %41, %23 : ui32
    %43 = vyre.kernel.constant 16777215 : ui32
    %44 = vyre.kernel.sub %42, %43 : ui32
    %45 = vyre.kernel.constant 1 : ui32
    %46 = vyre.kernel.le %44, %45 : ui32
    %47 = vyre.kernel.constant 8388607 : ui32
    %48 = vyre.kernel.and %18, %47 : ui32
    %49 = vyre.kernel.or %48, %36 : ui32
    %50 = vyre.kernel.and %31, %47 : ui32
    %51 = vyre.kernel.or %50, %36 : ui32
    %52 = vyre.kernel.mul %49, %51 : ui32
    %53 = vyre.kernel.to_i32 %52 : ui32
    %54 = vyre.kernel.constant -8388608 : si32
    %55 = vyre.kernel.ge %53, %54 : si32
    %56 = vyre.kernel.and %46, %55 : i1
    %57 = vyre.kernel.and %18, %10 : ui32
    %58 = vyre.kernel.eq %57, %12 : ui32
    %59 = vyre.kernel.not %58 : i1
    %60 = vyre.kernel.and %56, %59 : i1
    %61 = vyre.kernel.select %60, %36, %12 : ui32
    %62 = vyre.kernel.or %35, %61 : ui32
    %63 = vyre.kernel.and %34, %10 : ui32
    %64 = vyre.kernel.eq %63, %12 : ui32
    %65 = vyre.kernel.select %64, %62, %34 : ui32
    %66 = vyre.kernel.xor %65, %zero : ui32
    %67 = vyre.kernel.from_bits raw %66 : ui32
    %68 = vyre.kernel.add raw %12, %zero : ui32
    %69 = vyre.kernel.from_bits raw %68 : ui32
    %70 = vyre.kernel.add raw %67, %69 {exact} : f32
    %71 = vyre.kernel.bits raw %70 : f32
    %72 = vyre.kernel.and %71, %10 : ui32
    %73 = vyre.kernel.eq %72, %12 : ui32
    %74 = vyre.kernel.select %73, %14, %15 : ui32
    %75 = vyre.kernel.and %71, %74 : ui32
    %76 = vyre.kernel.xor %75, %zero : ui32
    %77 = vyre.kernel.add %21, %45 : ui32
    %78 = vyre.kernel.lt %77, %length_1 : ui32
    %79 = vyre.kernel.and %76, %23 : ui32
    %80 = vyre.kernel.gt %79, %10 : ui32
    %81 = vyre.kernel.select %80, %26, %76 : ui32
    %82 = vyre.kernel.xor %81, %zero : ui32
    %83 = vyre.kernel.from_bits raw %82 : ui32
    vyre.kernel.if %78 {
      vyre.kernel.store in_bounds %out[%77], %83 : f32
    }
    %84 = vyre.kernel.max %24, %12 : ui32
    %85 = vyre.kernel.le %84, %10 : ui32
    %86 = vyre.kernel.gt raw %19, %69 : f32
    %87 = vyre.kernel.and %86, %85 : i1
    %88 = vyre.kernel.constant 1065353216 : ui32
    %89 = vyre.kernel.xor %88, %zero : ui32
    %90 = vyre.kernel.from_bits raw %89 : ui32
    %91 = vyre.kernel.constant 1073741824 : ui32
    %92 = vyre.kernel.xor %91, %zero : ui32
    %93 = vyre.kernel.from_bits raw %92 : ui32
    %94 = vyre.kernel.select %87, %90, %93 : f32
    %95 = vyre.kernel.add %21, %20 : ui32
    %96 = vyre.kernel.lt %95, %length_1 : ui32
    %97 = vyre.kernel.bits raw %94 : f32
    %98 = vyre.kernel.and %97, %23 : ui32
    %99 = vyre.kernel.gt %98, %10 : ui32
    %100 = vyre.kernel.select %99, %26, %97 : ui32
    %101 = vyre.kernel.xor %100, %zero : ui32
    %102 = vyre.kernel.from_bits raw %101 : ui32
    vyre.kernel.if %96 {
      vyre.kernel.store in_bounds %out[%95], %102 : f32
    }
    %103 = vyre.kernel.not %24 : ui32
    %104 = vyre.kernel.constant 23 : ui32
    %105 = vyre.kernel.constant 31 : ui32
    %106 = vyre.kernel.shr raw %103, %104 : ui32
    %107 = vyre.kernel.and %106, %45 : ui32
    %108 = vyre.kernel.and %24, %47 : ui32
    %109 = vyre.kernel.or %108, %36 : ui32
    %110 = vyre.kernel.add %107, %104 : ui32
    %111 = vyre.kernel.and %110, %105 : ui32
    %112 = vyre.kernel.shl raw %109, %111 : ui32
    %113 = vyre.kernel.constant 172 : ui32
    %114 = vyre.kernel.add %107, %113 : ui32
    %115 = vyre.kernel.shl raw %114, %104 : ui32
    %116 = vyre.kernel.add %109, %115 : ui32
    %117 = vyre.kernel.from_bits raw %116 : ui32
    %118 = vyre.kernel.sqrt raw %117 : f32
    %119 = vyre.kernel.to_u32 raw %118 : f32
    %120 = vyre.kernel.constant 20 : ui32
    %121 = vyre.kernel.sub %119, %120 : ui32
    %122 = vyre.kernel.mul %121, %121 : ui32
    %123 = vyre.kernel.sub %112, %122 : ui32
    %124 = vyre.kernel.to_f32 raw %123 : ui32
    %125 = vyre.kernel.add %121, %121 : ui32
    %126 = vyre.kernel.to_f32 raw %125 : ui32
    %127 = vyre.kernel.div raw %124, %126 : f32
    %128 = vyre.kernel.to_u32 raw %127 : f32
    %129 = vyre.kernel.add %121, %128 : ui32
    %130 = vyre.kernel.mul %129, %129 : ui32
    %131 = vyre.kernel.sub %112, %130 : ui32
    %132 = vyre.kernel.to_i32 %131 : ui32
    %133 = vyre.kernel.to_i32 %129 : ui32
    %134 = vyre.kernel.gt %132, %133 : si32
    %135 = vyre.kernel.to_u32 %134 : i1
    %136 = vyre.kernel.add %129, %135 : ui32
    %137 = vyre.kernel.shr raw %24, %104 : ui32
    %138 = vyre.kernel.constant 125 : ui32
    %139 = vyre.kernel.add %137, %138 : ui32
    %140 = vyre.kernel.shr raw %139, %45 : ui32
    %141 = vyre.kernel.shl raw %140, %104 : ui32
    %142 = vyre.kernel.add %141, %136 : ui32
    %143 = vyre.kernel.shl raw %24, %45 : ui32
    %144 = vyre.kernel.eq %143, %12 : ui32
    %145 = vyre.kernel.eq %24, %10 : ui32
    %146 = vyre.kernel.or %144, %145 : i1
    %147 = vyre.kernel.lt %24, %10 : ui32
    %148 = vyre.kernel.select %147, %142, %26 : ui32
    %149 = vyre.kernel.select %146, %24, %148 : ui32
    %150 = vyre.kernel.constant 3 : ui32
    %151 = vyre.kernel.add %21, %150 : ui32
    %152 = vyre.kernel.lt %151, %length_1 : ui32
    %153 = vyre.kernel.and %149, %23 : ui32
    %154 = vyre.kernel.gt %153, %10 : ui32
    %155 = vyre.kernel.select %154, %26, %149 : ui32
    %156 = vyre.kernel.xor %155, %zero : ui32
    %157 = vyre.kernel.from_bits raw %156 : ui32
    vyre.kernel.if %152 {
      vyre.kernel.store in_bounds %out[%151], %157 : f32
    }
    vyre.kernel.return
  }
}

