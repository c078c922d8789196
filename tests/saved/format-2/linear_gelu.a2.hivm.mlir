module attributes {tile.format = 2 : i32, tile.target = "Ascend910B1"} {
  func.func @linear_gelu_mix_aic(%arg0: memref<?xi8, #hivm.address_space<gm>> {hacc.arg_type = #hacc.arg_type<workspace>}, %arg1: memref<?xf16, #hivm.address_space<gm>> {tile.name = "X", tile.shape = ["m", "k"], tile.strides = ["k", 1]}, %arg2: memref<?xf16, #hivm.address_space<gm>> {tile.name = "W", tile.shape = ["k", "n"], tile.strides = ["n", 1]}, %arg3: memref<?xf32, #hivm.address_space<gm>> {tile.name = "Bias", tile.shape = ["n"], tile.strides = array<i64: 1>}, %arg4: memref<?xf16, #hivm.address_space<gm>> {tile.name = "Out", tile.shape = ["m", "n"], tile.strides = ["n", 1]}, %arg5: i64 {tile.size = {min = 0 : i64, multiple_of = 1 : i64, name = "m", typical = 4095 : i64}}, %arg6: i64 {tile.size = {min = 0 : i64, multiple_of = 1 : i64, name = "k", typical = 4095 : i64}}, %arg7: i64 {tile.size = {min = 0 : i64, multiple_of = 1 : i64, name = "n", typical = 4095 : i64}}) attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>, hivm.func_core_type = #hivm.func_core_type<AIC>, hivm.part_of_mix, tile.blocks = "min((24 - ((m + 63) // 64) * ((n + 63) // 64)), 0) + ((m + 63) // 64) * ((n + 63) // 64)", tile.requires = ["((m + 63) // 64) * ((n + 63) // 64) <= 2147483647"], tile.workspace_bytes = 32768 : i64} {
    hivm.hir.set_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID2>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID3>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID6>]
    %0 = arith.constant 0 : index
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID4>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
    %1 = hivm.hir.get_block_idx {tile.below = 24 : i64} -> i64
    %2 = arith.index_cast %1 : i64 to index
    %3 = arith.index_cast %arg5 : i64 to index
    %4 = arith.constant 63 : index
    %5 = arith.addi %3, %4 : index
    %6 = arith.constant 64 : index
    %7 = arith.divsi %5, %6 : index
    %8 = arith.index_cast %arg7 : i64 to index
    %9 = arith.addi %8, %4 : index
    %10 = arith.divsi %9, %6 : index
    %11 = arith.muli %7, %10 : index
    %12 = arith.constant 24 : index
    %13 = arith.constant 8 : index
    %14 = arith.muli %10, %13 : index
    %15 = arith.constant -8 : index
    %16 = arith.index_cast %arg6 : i64 to index
    %17 = memref.reinterpret_cast %arg1 to offset: [0], sizes: [%3, %16], strides: [%16, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<?x?xf16, strided<[?, 1]>, #hivm.address_space<gm>>
    %18 = memref.reinterpret_cast %arg2 to offset: [0], sizes: [%16, %8], strides: [%8, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<?x?xf16, strided<[?, 1]>, #hivm.address_space<gm>>
    %19 = arith.constant -64 : index
    %20 = arith.addi %16, %4 : index
    %21 = arith.divsi %20, %6 : index
    %22 = arith.constant 1 : index
    %23 = arith.constant true
    %24 = arith.constant 0.000000e+00 : f16
    %25 = arith.constant 16 : index
    %26 = arith.constant false
    %27 = arith.constant 2 : index
    %28 = arith.constant 5 : index
    %29 = arith.constant 4 : index
    %30 = arith.constant 3 : index
    %31 = arith.constant -4 : index
    %32 = arith.constant 15 : index
    %33 = arith.addi %3, %32 : index
    %34 = arith.constant 79 : index
    %35 = arith.addi %8, %32 : index
    %36 = arith.constant 10 : index
    %37 = arith.constant 2048 : index
    %38 = arith.constant 32768 : index
    %39 = arith.constant 36864 : index
    %40 = arith.constant 16384 : index
    %41 = arith.constant 8192 : index
    %42 = hivm.hir.get_block_idx -> i64
    %43 = arith.index_cast %42 : i64 to index
    %44 = arith.muli %43, %38 : index
    %45:2 = scf.for %arg8 = %2 to %11 step %12 iter_args(%arg9 = %0, %arg10 = %0) -> (index, index) {
      %46 = arith.divsi %arg8, %14 : index
      %47 = arith.muli %46, %13 : index
      %48 = arith.remsi %arg8, %14 : index
      %49 = arith.muli %46, %15 : index
      %50 = arith.addi %7, %49 : index
      %51 = arith.minsi %50, %13 : index
      %52 = arith.floordivsi %48, %51 : index
      %53 = arith.muli %52, %51 : index
      %54 = arith.subi %48, %53 : index
      %55 = arith.addi %47, %54 : index
      %56 = arith.index_cast %55 {tile.below = "(m + 63) // 64"} : index to i32
      %57 = arith.index_cast %52 {tile.below = "(n + 63) // 64"} : index to i32
      %58 = arith.index_cast %56 : i32 to index
      %59 = arith.muli %58, %19 : index
      %60 = arith.addi %3, %59 : index
      %61 = arith.minsi %60, %6 : index
      %62 = arith.index_cast %57 : i32 to index
      %63 = arith.muli %62, %19 : index
      %64 = arith.addi %8, %63 : index
      %65 = arith.minsi %64, %6 : index
      %66 = arith.muli %58, %6 : index
      %67 = arith.muli %62, %6 : index
      %68 = arith.remsi %arg10, %27 : index
      %69 = arith.muli %68, %37 : index
      %70 = arith.addi %69, %38 : index
      %71 = arith.index_cast %70 : index to i64
      %72 = hivm.hir.pointer_cast(%71) : memref<1x4x16x16xf16, #hivm.address_space<cbuf>>
      %73 = arith.addi %68, %28 : index
      %74 = arith.index_cast %73 : index to i64
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, %74]
      hivm.hir.vbrc ins(%24 : f16) outs(%72 : memref<1x4x16x16xf16, #hivm.address_space<cbuf>>)
      %75 = arith.addi %68, %29 : index
      %76 = arith.index_cast %75 : index to i64
      hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, %76]
      %77 = arith.addi %69, %39 : index
      %78 = arith.index_cast %77 : index to i64
      %79 = hivm.hir.pointer_cast(%78) : memref<4x1x16x16xf16, #hivm.address_space<cbuf>>
      hivm.hir.vbrc ins(%24 : f16) outs(%79 : memref<4x1x16x16xf16, #hivm.address_space<cbuf>>)
      hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID6>]
      %80 = arith.muli %68, %40 : index
      %81 = arith.index_cast %80 : index to i64
      %82 = hivm.hir.pointer_cast(%81) : memref<4x4x16x16xf32, #hivm.address_space<cc>>
      %83 = arith.addi %69, %40 : index
      %84 = arith.index_cast %83 : index to i64
      %85 = hivm.hir.pointer_cast(%84) : memref<4x1x16x16xf16, #hivm.address_space<ca>>
      hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, %76]
      %86 = arith.addi %68, %27 : index
      %87 = arith.index_cast %86 : index to i64
      hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, %87]
      hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%72, %0, %0, %0, %0, %61, %25 : memref<1x4x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%85 : memref<4x1x16x16xf16, #hivm.address_space<ca>>)
      hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, %74]
      %88 = hivm.hir.pointer_cast(%84) : memref<1x4x16x16xf16, #hivm.address_space<cb>>
      hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID6>]
      hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%79, %0, %0, %0, %0, %25, %65 : memref<4x1x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%88 : memref<1x4x16x16xf16, #hivm.address_space<cb>>)
      hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_M>, %87]
      hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_M>, %87]
      %89 = arith.index_cast %68 : index to i64
      hivm.hir.wait_flag[<PIPE_FIX>, <PIPE_M>, %89]
      hivm.hir.mmadL1 ins(%85, %88, %23, %61, %25, %65 : memref<4x1x16x16xf16, #hivm.address_space<ca>>, memref<1x4x16x16xf16, #hivm.address_space<cb>>, i1, index, index, index) outs(%82 : memref<4x4x16x16xf32, #hivm.address_space<cc>>)
      hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, %87]
      %90 = arith.muli %58, %31 : index
      %91 = arith.addi %66, %34 : index
      %92 = arith.minsi %33, %91 : index
      %93 = arith.divsi %92, %25 : index
      %94 = arith.addi %90, %93 : index
      %95 = arith.muli %62, %31 : index
      %96 = arith.addi %67, %34 : index
      %97 = arith.minsi %35, %96 : index
      %98 = arith.divsi %97, %25 : index
      %99 = arith.addi %95, %98 : index
      %100 = arith.muli %94, %99 : index
      %101 = arith.cmpi slt, %100, %36 : index
      %102 = scf.for %arg11 = %0 to %21 step %22 iter_args(%arg12 = %arg9) -> (index) {
        %103 = arith.muli %arg11, %6 : index
        %104 = arith.muli %arg11, %19 : index
        %105 = arith.addi %16, %104 : index
        %106 = arith.minsi %105, %6 : index
        %107 = memref.subview %17[%66, %103] [%61, %106] [1, 1] : memref<?x?xf16, strided<[?, 1]>, #hivm.address_space<gm>> to memref<?x?xf16, strided<[?, 1], offset: ?>, #hivm.address_space<gm>>
        %108 = arith.remsi %arg12, %27 : index
        %109 = arith.muli %108, %41 : index
        %110 = arith.index_cast %109 : index to i64
        %111 = hivm.hir.pointer_cast(%110) : memref<4x4x16x16xf16, #hivm.address_space<cbuf>>
        %112 = arith.addi %108, %22 : index
        %113 = arith.index_cast %112 : index to i64
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, %113]
        hivm.hir.nd2nz {dst_continuous} ins(%107 : memref<?x?xf16, strided<[?, 1], offset: ?>, #hivm.address_space<gm>>) outs(%111 : memref<4x4x16x16xf16, #hivm.address_space<cbuf>>)
        %114 = arith.index_cast %108 : index to i64
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, %114]
        %115 = memref.subview %18[%103, %67] [%106, %65] [1, 1] : memref<?x?xf16, strided<[?, 1]>, #hivm.address_space<gm>> to memref<?x?xf16, strided<[?, 1], offset: ?>, #hivm.address_space<gm>>
        %116 = arith.addi %109, %40 : index
        %117 = arith.index_cast %116 : index to i64
        %118 = hivm.hir.pointer_cast(%117) : memref<4x4x16x16xf16, #hivm.address_space<cbuf>>
        %119 = arith.addi %108, %30 : index
        %120 = arith.index_cast %119 : index to i64
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, %120]
        hivm.hir.nd2nz {dst_continuous} ins(%115 : memref<?x?xf16, strided<[?, 1], offset: ?>, #hivm.address_space<gm>>) outs(%118 : memref<4x4x16x16xf16, #hivm.address_space<cbuf>>)
        %121 = arith.addi %108, %27 : index
        %122 = arith.index_cast %121 : index to i64
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, %122]
        %123 = hivm.hir.pointer_cast(%110) : memref<4x4x16x16xf16, #hivm.address_space<ca>>
        hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, %114]
        hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, %114]
        hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%111, %0, %0, %0, %0, %61, %106 : memref<4x4x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%123 : memref<4x4x16x16xf16, #hivm.address_space<ca>>)
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, %113]
        %124 = hivm.hir.pointer_cast(%110) : memref<4x4x16x16xf16, #hivm.address_space<cb>>
        hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, %122]
        hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%118, %0, %0, %0, %0, %106, %65 : memref<4x4x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%124 : memref<4x4x16x16xf16, #hivm.address_space<cb>>)
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_M>, %114]
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, %120]
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_M>, %114]
        scf.if %101 {
          hivm.hir.pipe_barrier[<PIPE_M>]
        }
        hivm.hir.mmadL1 ins(%123, %124, %26, %61, %106, %65 : memref<4x4x16x16xf16, #hivm.address_space<ca>>, memref<4x4x16x16xf16, #hivm.address_space<cb>>, i1, index, index, index) outs(%82 : memref<4x4x16x16xf32, #hivm.address_space<cc>>)
        hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, %114]
        %125 = arith.addi %arg12, %22 : index
        scf.yield %125 : index
      }
      hivm.hir.set_flag[<PIPE_M>, <PIPE_FIX>, %89]
      %126 = arith.addi %80, %44 : index
      %127 = memref.view %arg0[%126][] : memref<?xi8, #hivm.address_space<gm>> to memref<64x64xf32, #hivm.address_space<gm>>
      %128 = memref.subview %127[0, 0] [%61, %65] [1, 1] : memref<64x64xf32, #hivm.address_space<gm>> to memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<gm>>
      hivm.hir.wait_flag[<PIPE_M>, <PIPE_FIX>, %89]
      hivm.hir.sync_block_wait[<CUBE>, <PIPE_MTE2>, <PIPE_S>] flag = 13
      hivm.hir.fixpipe {dma_mode = #hivm.dma_mode<nz2nd>} ins(%82 : memref<4x4x16x16xf32, #hivm.address_space<cc>>) outs(%128 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<gm>>)
      hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = 12
      hivm.hir.set_flag[<PIPE_FIX>, <PIPE_M>, %89]
      %129 = arith.addi %arg10, %22 : index
      scf.yield %102, %129 : index, index
    } {tile.block_loop}
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID4>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID6>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID2>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID3>]
    hivm.hir.wait_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID1>]
    hivm.hir.sync_block_wait[<CUBE>, <PIPE_MTE2>, <PIPE_S>] flag = 13
    hivm.hir.sync_block_wait[<CUBE>, <PIPE_MTE2>, <PIPE_S>] flag = 13
    func.return
  }
  func.func @linear_gelu_mix_aiv(%arg0: memref<?xi8, #hivm.address_space<gm>> {hacc.arg_type = #hacc.arg_type<workspace>}, %arg1: memref<?xf16, #hivm.address_space<gm>> {tile.name = "X", tile.shape = ["m", "k"], tile.strides = ["k", 1]}, %arg2: memref<?xf16, #hivm.address_space<gm>> {tile.name = "W", tile.shape = ["k", "n"], tile.strides = ["n", 1]}, %arg3: memref<?xf32, #hivm.address_space<gm>> {tile.name = "Bias", tile.shape = ["n"], tile.strides = array<i64: 1>}, %arg4: memref<?xf16, #hivm.address_space<gm>> {tile.name = "Out", tile.shape = ["m", "n"], tile.strides = ["n", 1]}, %arg5: i64 {tile.size = {min = 0 : i64, multiple_of = 1 : i64, name = "m", typical = 4095 : i64}}, %arg6: i64 {tile.size = {min = 0 : i64, multiple_of = 1 : i64, name = "k", typical = 4095 : i64}}, %arg7: i64 {tile.size = {min = 0 : i64, multiple_of = 1 : i64, name = "n", typical = 4095 : i64}}) attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>, hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.part_of_mix, tile.blocks = "min((24 - ((m + 63) // 64) * ((n + 63) // 64)), 0) + ((m + 63) // 64) * ((n + 63) // 64)", tile.requires = ["((m + 63) // 64) * ((n + 63) // 64) <= 2147483647"], tile.workspace_bytes = 32768 : i64} {
    hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]
    hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE2>, <PIPE_S>] flag = 13
    hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE2>, <PIPE_S>] flag = 13
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID2>]
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID3>]
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    %0 = arith.constant 0 : index
    %1 = hivm.hir.get_sub_block_idx -> i64
    %2 = hivm.hir.get_block_idx {tile.below = 24 : i64} -> i64
    %3 = arith.index_cast %2 : i64 to index
    %4 = arith.index_cast %arg5 : i64 to index
    %5 = arith.constant 63 : index
    %6 = arith.addi %4, %5 : index
    %7 = arith.constant 64 : index
    %8 = arith.divsi %6, %7 : index
    %9 = arith.index_cast %arg7 : i64 to index
    %10 = arith.addi %9, %5 : index
    %11 = arith.divsi %10, %7 : index
    %12 = arith.muli %8, %11 : index
    %13 = arith.constant 24 : index
    %14 = arith.constant 8 : index
    %15 = arith.muli %11, %14 : index
    %16 = arith.constant -8 : index
    %17 = memref.reinterpret_cast %arg3 to offset: [0], sizes: [%9], strides: [1] : memref<?xf32, #hivm.address_space<gm>> to memref<?xf32, strided<[1]>, #hivm.address_space<gm>>
    %18 = memref.reinterpret_cast %arg4 to offset: [0], sizes: [%4, %9], strides: [%9, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<?x?xf16, strided<[?, 1]>, #hivm.address_space<gm>>
    %19 = arith.constant -64 : index
    %20 = arith.constant 1 : index
    %21 = arith.constant 5.000000e-01 : f32
    %22 = arith.constant 4.471500e-02 : f32
    %23 = arith.constant 7.978846e-01 : f32
    %24 = arith.constant 1.000000e+00 : f32
    %25 = arith.index_cast %1 : i64 to index
    %26 = arith.constant -32 : index
    %27 = arith.muli %25, %26 : index
    %28 = arith.addi %27, %7 : index
    %29 = arith.constant 32 : index
    %30 = arith.muli %25, %29 : index
    %31 = arith.constant 2 : index
    %32 = arith.constant 32768 : index
    %33 = arith.constant 16384 : index
    %34 = arith.constant 8192 : index
    %35 = arith.constant 256 : index
    %36 = arith.constant 40960 : index
    %37 = hivm.hir.get_block_idx -> i64
    %38 = arith.index_cast %37 : i64 to index
    %39 = arith.muli %38, %32 : index
    %40 = arith.constant 16384 : i64
    %41 = arith.constant 24576 : i64
    %42 = arith.constant 4096 : index
    %43 = scf.for %arg8 = %3 to %12 step %13 iter_args(%arg9 = %0) -> (index) {
      %44 = arith.divsi %arg8, %15 : index
      %45 = arith.muli %44, %14 : index
      %46 = arith.remsi %arg8, %15 : index
      %47 = arith.muli %44, %16 : index
      %48 = arith.addi %8, %47 : index
      %49 = arith.minsi %48, %14 : index
      %50 = arith.floordivsi %46, %49 : index
      %51 = arith.muli %50, %49 : index
      %52 = arith.subi %46, %51 : index
      %53 = arith.addi %45, %52 : index
      %54 = arith.index_cast %53 {tile.below = "(m + 63) // 64"} : index to i32
      %55 = arith.index_cast %50 {tile.below = "(n + 63) // 64"} : index to i32
      %56 = arith.index_cast %54 : i32 to index
      %57 = arith.muli %56, %19 : index
      %58 = arith.addi %4, %57 : index
      %59 = arith.minsi %58, %7 : index
      %60 = arith.index_cast %55 : i32 to index
      %61 = arith.muli %60, %19 : index
      %62 = arith.addi %9, %61 : index
      %63 = arith.minsi %62, %7 : index
      %64 = arith.muli %56, %7 : index
      %65 = arith.muli %60, %7 : index
      %66 = arith.remsi %arg9, %31 : index
      %67 = arith.muli %66, %33 : index
      %68 = arith.addi %66, %31 : index
      %69 = arith.index_cast %68 : index to i64
      %70 = arith.index_cast %66 : index to i64
      %71 = memref.subview %17[%65] [%63] [1] : memref<?xf32, strided<[1]>, #hivm.address_space<gm>> to memref<?xf32, strided<[1], offset: ?>, #hivm.address_space<gm>>
      %72 = arith.muli %66, %35 : index
      %73 = arith.addi %72, %36 : index
      %74 = arith.index_cast %73 : index to i64
      %75 = hivm.hir.pointer_cast(%74) : memref<64xf32, #hivm.address_space<ub>>
      %76 = memref.subview %75[0] [%63] [1] : memref<64xf32, #hivm.address_space<ub>> to memref<?xf32, strided<[1]>, #hivm.address_space<ub>>
      hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, %70]
      hivm.hir.load ins(%71 : memref<?xf32, strided<[1], offset: ?>, #hivm.address_space<gm>>) outs(%76 : memref<?xf32, strided<[1]>, #hivm.address_space<ub>>)
      %77 = arith.addi %58, %27 : index
      %78 = arith.minsi %77, %28 : index
      %79 = arith.minsi %78, %29 : index
      %80 = arith.maxsi %0, %79 : index
      %81 = arith.addi %67, %39 : index
      %82 = memref.view %arg0[%81][] : memref<?xi8, #hivm.address_space<gm>> to memref<64x64xf32, #hivm.address_space<gm>>
      %83 = memref.subview %82[0, 0] [%59, %63] [1, 1] : memref<64x64xf32, #hivm.address_space<gm>> to memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<gm>>
      %84 = arith.muli %66, %34 : index
      %85 = arith.index_cast %84 : index to i64
      %86 = hivm.hir.pointer_cast(%85) : memref<32x64xf32, #hivm.address_space<ub>>
      %87 = memref.subview %86[0, 0] [%80, %63] [1, 1] : memref<32x64xf32, #hivm.address_space<ub>> to memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>
      %88 = memref.subview %83[%30, 0] [%80, %63] [1, 1] : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<gm>> to memref<?x?xf32, strided<[64, 1], offset: ?>, #hivm.address_space<gm>>
      hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, %69]
      hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = 12
      hivm.hir.load ins(%88 : memref<?x?xf32, strided<[64, 1], offset: ?>, #hivm.address_space<gm>>) outs(%87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, %70]
      hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE2>, <PIPE_S>] flag = 13
      %89 = memref.reinterpret_cast %75 to offset: [0], sizes: [1, %63], strides: [1, 1] : memref<64xf32, #hivm.address_space<ub>> to memref<1x?xf32, strided<[1, 1]>, #hivm.address_space<ub>>
      hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, %70]
      hivm.hir.vadd ins(%87, %89 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>, memref<1x?xf32, strided<[1, 1]>, #hivm.address_space<ub>>) outs(%87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>) broadcast = [0]
      hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, %70]
      %90 = hivm.hir.pointer_cast(%40) : memref<32x64xf32, #hivm.address_space<ub>>
      %91 = memref.subview %90[0, 0] [%80, %63] [1, 1] : memref<32x64xf32, #hivm.address_space<ub>> to memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>
      hivm.hir.pipe_barrier[<PIPE_V>]
      hivm.hir.vmul ins(%87, %21 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>, f32) outs(%91 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      %92 = hivm.hir.pointer_cast(%41) : memref<32x64xf32, #hivm.address_space<ub>>
      %93 = memref.subview %92[0, 0] [%80, %63] [1, 1] : memref<32x64xf32, #hivm.address_space<ub>> to memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>
      hivm.hir.vmul ins(%87, %22 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>, f32) outs(%93 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.pipe_barrier[<PIPE_V>]
      hivm.hir.vmul ins(%93, %87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>, memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>) outs(%93 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.pipe_barrier[<PIPE_V>]
      hivm.hir.vmul ins(%93, %87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>, memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>) outs(%93 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.pipe_barrier[<PIPE_V>]
      hivm.hir.vadd ins(%87, %93 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>, memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>) outs(%87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.pipe_barrier[<PIPE_V>]
      hivm.hir.vmul ins(%87, %23 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>, f32) outs(%87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.pipe_barrier[<PIPE_V>]
      hivm.hir.vtanh ins(%87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>) outs(%87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.pipe_barrier[<PIPE_V>]
      hivm.hir.vadd ins(%87, %24 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>, f32) outs(%87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.pipe_barrier[<PIPE_V>]
      hivm.hir.vmul ins(%91, %87 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>, memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>) outs(%91 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, %69]
      %94 = arith.muli %66, %42 : index
      %95 = arith.addi %94, %32 : index
      %96 = arith.index_cast %95 : index to i64
      %97 = hivm.hir.pointer_cast(%96) : memref<32x64xf16, #hivm.address_space<ub>>
      %98 = memref.subview %97[0, 0] [%80, %63] [1, 1] : memref<32x64xf16, #hivm.address_space<ub>> to memref<?x?xf16, strided<[64, 1]>, #hivm.address_space<ub>>
      hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_V>, %70]
      hivm.hir.pipe_barrier[<PIPE_V>]
      hivm.hir.vcast ins(%91 : memref<?x?xf32, strided<[64, 1]>, #hivm.address_space<ub>>) outs(%98 : memref<?x?xf16, strided<[64, 1]>, #hivm.address_space<ub>>)
      hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, %70]
      %99 = memref.subview %18[%64, %65] [%59, %63] [1, 1] : memref<?x?xf16, strided<[?, 1]>, #hivm.address_space<gm>> to memref<?x?xf16, strided<[?, 1], offset: ?>, #hivm.address_space<gm>>
      %100 = memref.subview %99[%30, 0] [%80, %63] [1, 1] : memref<?x?xf16, strided<[?, 1], offset: ?>, #hivm.address_space<gm>> to memref<?x?xf16, strided<[?, 1], offset: ?>, #hivm.address_space<gm>>
      hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, %70]
      hivm.hir.store ins(%98 : memref<?x?xf16, strided<[64, 1]>, #hivm.address_space<ub>>) outs(%100 : memref<?x?xf16, strided<[?, 1], offset: ?>, #hivm.address_space<gm>>)
      hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_V>, %70]
      %101 = arith.addi %arg9, %20 : index
      scf.yield %101 : index
    } {tile.block_loop}
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID2>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID3>]
    hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]
    func.return
  }
}
