module attributes {tile.format = 1 : i32, tile.target = "Ascend910B1"} {
  func.func @linear_gelu_mix_aic(%arg0: memref<?xi8, #hivm.address_space<gm>> {hacc.arg_type = #hacc.arg_type<workspace>}, %arg1: memref<?xf16, #hivm.address_space<gm>> {tile.name = "X", tile.shape = array<i64: 40, 50>, tile.strides = array<i64: 50, 1>}, %arg2: memref<?xf16, #hivm.address_space<gm>> {tile.name = "W", tile.shape = array<i64: 50, 20>, tile.strides = array<i64: 20, 1>}, %arg3: memref<?xf32, #hivm.address_space<gm>> {tile.name = "Bias", tile.shape = array<i64: 20>, tile.strides = array<i64: 1>}, %arg4: memref<?xf16, #hivm.address_space<gm>> {tile.name = "Out", tile.shape = array<i64: 40, 20>, tile.strides = array<i64: 20, 1>}) attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>, hivm.func_core_type = #hivm.func_core_type<AIC>, hivm.part_of_mix, tile.blocks = 2 : i64, tile.workspace_bytes = 2560 : i64} {
    %0 = hivm.hir.get_block_idx {tile.below = 2 : i64} -> i64
    %1 = arith.index_cast %0 : i64 to index
    %2 = arith.index_cast %1 {tile.below = 2 : i64} : index to i32
    %3 = memref.reinterpret_cast %arg1 to offset: [0], sizes: [40, 50], strides: [50, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<40x50xf16, strided<[50, 1]>, #hivm.address_space<gm>>
    %4 = memref.reinterpret_cast %arg2 to offset: [0], sizes: [50, 20], strides: [20, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<50x20xf16, strided<[20, 1]>, #hivm.address_space<gm>>
    %5 = arith.constant 32 : index
    %6 = arith.index_cast %2 : i32 to index
    %7 = arith.constant -32 : index
    %8 = arith.muli %6, %7 : index
    %9 = arith.constant 40 : index
    %10 = arith.addi %8, %9 : index
    %11 = arith.minsi %5, %10 : index
    %12 = arith.muli %6, %5 : index
    %13 = memref.subview %3[%12, 0] [%11, 50] [1, 1] : memref<40x50xf16, strided<[50, 1]>, #hivm.address_space<gm>> to memref<?x50xf16, strided<[50, 1], offset: ?>, #hivm.address_space<gm>>
    %14 = arith.constant 0 : i64
    %15 = hivm.hir.pointer_cast(%14) : memref<4x2x16x16xf16, #hivm.address_space<cbuf>>
    hivm.hir.nd2nz {dst_continuous} ins(%13 : memref<?x50xf16, strided<[50, 1], offset: ?>, #hivm.address_space<gm>>) outs(%15 : memref<4x2x16x16xf16, #hivm.address_space<cbuf>>)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
    %16 = arith.constant 4096 : i64
    %17 = hivm.hir.pointer_cast(%16) : memref<2x4x16x16xf16, #hivm.address_space<cbuf>>
    hivm.hir.nd2nz {dst_continuous} ins(%4 : memref<50x20xf16, strided<[20, 1]>, #hivm.address_space<gm>>) outs(%17 : memref<2x4x16x16xf16, #hivm.address_space<cbuf>>)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID1>]
    %18 = arith.constant 50 : index
    %19 = arith.constant 20 : index
    %20 = arith.constant true
    %21 = hivm.hir.pointer_cast(%14) : memref<2x2x16x16xf32, #hivm.address_space<cc>>
    %22 = hivm.hir.pointer_cast(%14) : memref<2x4x16x16xf16, #hivm.address_space<ca>>
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
    %23 = arith.constant 0 : index
    hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%15, %23, %23, %23, %23, %11, %18 : memref<4x2x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%22 : memref<2x4x16x16xf16, #hivm.address_space<ca>>)
    %24 = hivm.hir.pointer_cast(%14) : memref<4x2x16x16xf16, #hivm.address_space<cb>>
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%17, %23, %23, %23, %23, %18, %19 : memref<2x4x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%24 : memref<4x2x16x16xf16, #hivm.address_space<cb>>)
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_M>, <EVENT_ID0>]
    hivm.hir.mmadL1 ins(%22, %24, %20, %11, %18, %19 : memref<2x4x16x16xf16, #hivm.address_space<ca>>, memref<4x2x16x16xf16, #hivm.address_space<cb>>, i1, index, index, index) outs(%21 : memref<2x2x16x16xf32, #hivm.address_space<cc>>)
    hivm.hir.set_flag[<PIPE_M>, <PIPE_FIX>, <EVENT_ID0>]
    %25 = hivm.hir.get_block_idx -> i64
    %26 = arith.index_cast %25 : i64 to index
    %27 = arith.constant 2560 : index
    %28 = arith.muli %26, %27 : index
    %29 = memref.view %arg0[%28][] : memref<?xi8, #hivm.address_space<gm>> to memref<32x20xf32, #hivm.address_space<gm>>
    %30 = memref.subview %29[0, 0] [%11, 20] [1, 1] : memref<32x20xf32, #hivm.address_space<gm>> to memref<?x20xf32, strided<[20, 1]>, #hivm.address_space<gm>>
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_FIX>, <EVENT_ID0>]
    hivm.hir.fixpipe {dma_mode = #hivm.dma_mode<nz2nd>} ins(%21 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) outs(%30 : memref<?x20xf32, strided<[20, 1]>, #hivm.address_space<gm>>)
    hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = 13
    func.return
  }
  func.func @linear_gelu_mix_aiv(%arg0: memref<?xi8, #hivm.address_space<gm>> {hacc.arg_type = #hacc.arg_type<workspace>}, %arg1: memref<?xf16, #hivm.address_space<gm>> {tile.name = "X", tile.shape = array<i64: 40, 50>, tile.strides = array<i64: 50, 1>}, %arg2: memref<?xf16, #hivm.address_space<gm>> {tile.name = "W", tile.shape = array<i64: 50, 20>, tile.strides = array<i64: 20, 1>}, %arg3: memref<?xf32, #hivm.address_space<gm>> {tile.name = "Bias", tile.shape = array<i64: 20>, tile.strides = array<i64: 1>}, %arg4: memref<?xf16, #hivm.address_space<gm>> {tile.name = "Out", tile.shape = array<i64: 40, 20>, tile.strides = array<i64: 20, 1>}) attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>, hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.part_of_mix, tile.blocks = 2 : i64, tile.workspace_bytes = 2560 : i64} {
    %0 = hivm.hir.get_sub_block_idx -> i64
    %1 = hivm.hir.get_block_idx {tile.below = 2 : i64} -> i64
    %2 = arith.index_cast %1 : i64 to index
    %3 = arith.index_cast %2 {tile.below = 2 : i64} : index to i32
    %4 = memref.reinterpret_cast %arg3 to offset: [0], sizes: [20], strides: [1] : memref<?xf32, #hivm.address_space<gm>> to memref<20xf32, strided<[1]>, #hivm.address_space<gm>>
    %5 = memref.reinterpret_cast %arg4 to offset: [0], sizes: [40, 20], strides: [20, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<40x20xf16, strided<[20, 1]>, #hivm.address_space<gm>>
    %6 = arith.constant 32 : index
    %7 = arith.index_cast %3 : i32 to index
    %8 = arith.constant -32 : index
    %9 = arith.muli %7, %8 : index
    %10 = arith.constant 40 : index
    %11 = arith.addi %9, %10 : index
    %12 = arith.minsi %6, %11 : index
    %13 = arith.muli %7, %6 : index
    %14 = arith.constant 0 : i64
    %15 = arith.constant 0 : index
    %16 = hivm.hir.get_block_idx -> i64
    %17 = arith.index_cast %16 : i64 to index
    %18 = arith.constant 2560 : index
    %19 = arith.muli %17, %18 : index
    %20 = memref.view %arg0[%19][] : memref<?xi8, #hivm.address_space<gm>> to memref<32x20xf32, #hivm.address_space<gm>>
    %21 = memref.subview %20[0, 0] [%12, 20] [1, 1] : memref<32x20xf32, #hivm.address_space<gm>> to memref<?x20xf32, strided<[20, 1]>, #hivm.address_space<gm>>
    %22 = arith.constant 1536 : i64
    %23 = hivm.hir.pointer_cast(%22) : memref<20xf32, #hivm.address_space<ub>>
    hivm.hir.load ins(%4 : memref<20xf32, strided<[1]>, #hivm.address_space<gm>>) outs(%23 : memref<20xf32, #hivm.address_space<ub>>)
    %24 = arith.constant 16 : index
    %25 = arith.index_cast %0 : i64 to index
    %26 = arith.constant -16 : index
    %27 = arith.muli %25, %26 : index
    %28 = arith.addi %27, %6 : index
    %29 = arith.addi %9, %27 : index
    %30 = arith.addi %29, %10 : index
    %31 = arith.minsi %28, %30 : index
    %32 = arith.minsi %24, %31 : index
    %33 = arith.maxsi %15, %32 : index
    %34 = hivm.hir.pointer_cast(%14) : memref<16x24xf32, #hivm.address_space<ub>>
    %35 = memref.subview %34[0, 0] [%33, 20] [1, 1] : memref<16x24xf32, #hivm.address_space<ub>> to memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>
    %36 = arith.muli %25, %24 : index
    %37 = memref.subview %21[%36, 0] [%33, 20] [1, 1] : memref<?x20xf32, strided<[20, 1]>, #hivm.address_space<gm>> to memref<?x20xf32, strided<[20, 1], offset: ?>, #hivm.address_space<gm>>
    hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = 13
    hivm.hir.load ins(%37 : memref<?x20xf32, strided<[20, 1], offset: ?>, #hivm.address_space<gm>>) outs(%35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    %38 = memref.reinterpret_cast %23 to offset: [0], sizes: [1, 20], strides: [20, 1] : memref<20xf32, #hivm.address_space<ub>> to memref<1x20xf32, strided<[20, 1]>, #hivm.address_space<ub>>
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.vadd ins(%35, %38 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>, memref<1x20xf32, strided<[20, 1]>, #hivm.address_space<ub>>) outs(%35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>) broadcast = [0]
    %39 = arith.constant 5.000000e-01 : f32
    %40 = hivm.hir.pointer_cast(%22) : memref<16x24xf32, #hivm.address_space<ub>>
    %41 = memref.subview %40[0, 0] [%33, 20] [1, 1] : memref<16x24xf32, #hivm.address_space<ub>> to memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>
    hivm.hir.pipe_barrier[<PIPE_V>]
    hivm.hir.vmul ins(%35, %39 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>, f32) outs(%41 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    %42 = arith.constant 4.471500e-02 : f32
    %43 = arith.constant 3072 : i64
    %44 = hivm.hir.pointer_cast(%43) : memref<16x24xf32, #hivm.address_space<ub>>
    %45 = memref.subview %44[0, 0] [%33, 20] [1, 1] : memref<16x24xf32, #hivm.address_space<ub>> to memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>
    hivm.hir.vmul ins(%35, %42 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>, f32) outs(%45 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    hivm.hir.pipe_barrier[<PIPE_V>]
    hivm.hir.vmul ins(%45, %35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>, memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>) outs(%45 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    hivm.hir.pipe_barrier[<PIPE_V>]
    hivm.hir.vmul ins(%45, %35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>, memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>) outs(%45 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    hivm.hir.pipe_barrier[<PIPE_V>]
    hivm.hir.vadd ins(%35, %45 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>, memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>) outs(%35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    %46 = arith.constant 7.978846e-01 : f32
    hivm.hir.pipe_barrier[<PIPE_V>]
    hivm.hir.vmul ins(%35, %46 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>, f32) outs(%35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    hivm.hir.pipe_barrier[<PIPE_V>]
    hivm.hir.vtanh ins(%35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>) outs(%35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    %47 = arith.constant 1.000000e+00 : f32
    hivm.hir.pipe_barrier[<PIPE_V>]
    hivm.hir.vadd ins(%35, %47 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>, f32) outs(%35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    hivm.hir.pipe_barrier[<PIPE_V>]
    hivm.hir.vmul ins(%41, %35 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>, memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>) outs(%41 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>)
    %48 = hivm.hir.pointer_cast(%14) : memref<16x32xf16, #hivm.address_space<ub>>
    %49 = memref.subview %48[0, 0] [%33, 20] [1, 1] : memref<16x32xf16, #hivm.address_space<ub>> to memref<?x20xf16, strided<[32, 1]>, #hivm.address_space<ub>>
    hivm.hir.pipe_barrier[<PIPE_V>]
    hivm.hir.vcast ins(%41 : memref<?x20xf32, strided<[24, 1]>, #hivm.address_space<ub>>) outs(%49 : memref<?x20xf16, strided<[32, 1]>, #hivm.address_space<ub>>)
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    %50 = memref.subview %5[%13, 0] [%12, 20] [1, 1] : memref<40x20xf16, strided<[20, 1]>, #hivm.address_space<gm>> to memref<?x20xf16, strided<[20, 1], offset: ?>, #hivm.address_space<gm>>
    %51 = memref.subview %50[%36, 0] [%33, 20] [1, 1] : memref<?x20xf16, strided<[20, 1], offset: ?>, #hivm.address_space<gm>> to memref<?x20xf16, strided<[20, 1], offset: ?>, #hivm.address_space<gm>>
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    hivm.hir.store ins(%49 : memref<?x20xf16, strided<[32, 1]>, #hivm.address_space<ub>>) outs(%51 : memref<?x20xf16, strided<[20, 1], offset: ?>, #hivm.address_space<gm>>)
    func.return
  }
}
