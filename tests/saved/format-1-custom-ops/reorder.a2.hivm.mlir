module attributes {tile.format = 1 : i32, tile.target = "Ascend910B1"} {
  func.func @reorder(%arg0: memref<?xi8, #hivm.address_space<gm>> {hacc.arg_type = #hacc.arg_type<workspace>}, %arg1: memref<?xf32, #hivm.address_space<gm>> {tile.name = "X"}, %arg2: memref<?xi32, #hivm.address_space<gm>> {tile.name = "I"}, %arg3: memref<?xf32, #hivm.address_space<gm>> {tile.name = "Out"}) attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>, hivm.func_core_type = #hivm.func_core_type<AIV>, tile.blocks = 1 : i64, tile.workspace_bytes = 0 : i64} {
    %0 = memref.reinterpret_cast %arg1 to offset: [0], sizes: [16], strides: [1] : memref<?xf32, #hivm.address_space<gm>> to memref<16xf32, strided<[1]>, #hivm.address_space<gm>>
    %1 = arith.constant 0 : i64
    %2 = hivm.hir.pointer_cast(%1) : memref<16xf32, #hivm.address_space<ub>>
    hivm.hir.load ins(%0 : memref<16xf32, strided<[1]>, #hivm.address_space<gm>>) outs(%2 : memref<16xf32, #hivm.address_space<ub>>)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    %3 = memref.reinterpret_cast %arg3 to offset: [0], sizes: [16], strides: [1] : memref<?xf32, #hivm.address_space<gm>> to memref<16xf32, strided<[1]>, #hivm.address_space<gm>>
    %4 = arith.constant 64 : i64
    %5 = hivm.hir.pointer_cast(%4) : memref<16xf32, #hivm.address_space<ub>>
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_sort_along", tile.axis = 0 : i64, tile.descending = true} "sort_along" ins(%2 : memref<16xf32, #hivm.address_space<ub>>) outs(%5 : memref<16xf32, #hivm.address_space<ub>>)
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    hivm.hir.store ins(%5 : memref<16xf32, #hivm.address_space<ub>>) outs(%3 : memref<16xf32, strided<[1]>, #hivm.address_space<gm>>)
    hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    %6 = memref.reinterpret_cast %arg3 to offset: [16], sizes: [16], strides: [1] : memref<?xf32, #hivm.address_space<gm>> to memref<16xf32, strided<[1], offset: 16>, #hivm.address_space<gm>>
    %7 = hivm.hir.pointer_cast(%4) : memref<16xf32, #hivm.address_space<ub>>
    hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_flip_along", tile.axis = 0 : i64} "flip_along" ins(%2 : memref<16xf32, #hivm.address_space<ub>>) outs(%7 : memref<16xf32, #hivm.address_space<ub>>)
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID1>]
    hivm.hir.store ins(%7 : memref<16xf32, #hivm.address_space<ub>>) outs(%6 : memref<16xf32, strided<[1], offset: 16>, #hivm.address_space<gm>>)
    hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
    %8 = memref.reinterpret_cast %arg3 to offset: [32], sizes: [16], strides: [1] : memref<?xf32, #hivm.address_space<gm>> to memref<16xf32, strided<[1], offset: 32>, #hivm.address_space<gm>>
    %9 = memref.reinterpret_cast %arg2 to offset: [0], sizes: [16], strides: [1] : memref<?xi32, #hivm.address_space<gm>> to memref<16xi32, strided<[1]>, #hivm.address_space<gm>>
    %10 = hivm.hir.pointer_cast(%4) : memref<16xi32, #hivm.address_space<ub>>
    hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.load ins(%9 : memref<16xi32, strided<[1]>, #hivm.address_space<gm>>) outs(%10 : memref<16xi32, #hivm.address_space<ub>>)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
    %11 = arith.constant 128 : i64
    %12 = hivm.hir.pointer_cast(%11) : memref<16xf32, #hivm.address_space<ub>>
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID1>]
    hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_gather_along", tile.axis = 0 : i64} "gather_along" ins(%2, %10 : memref<16xf32, #hivm.address_space<ub>>, memref<16xi32, #hivm.address_space<ub>>) outs(%12 : memref<16xf32, #hivm.address_space<ub>>)
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID2>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID2>]
    hivm.hir.store ins(%12 : memref<16xf32, #hivm.address_space<ub>>) outs(%8 : memref<16xf32, strided<[1], offset: 32>, #hivm.address_space<gm>>)
    func.return
  }
}
