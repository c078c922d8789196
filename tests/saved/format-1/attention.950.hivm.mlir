module attributes {hacc.target = #hacc.target<"Ascend950PR_9589">, tile.format = 1 : i32, tile.target = "Ascend950PR_9589"} {
  func.func @attention_simd_0(%arg0: index, %arg1: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg2: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>) attributes {hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.vector_function, no_inline} {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = arith.constant 0xFF800000 : f32
    %2 = arith.constant 0 : index
    %3 = vector.create_mask %arg0 : vector<64xi1>
    %4 = vector.broadcast %1 : f32 to vector<64xf32>
    vector.transfer_write %4, %arg1[%2, %2], %3 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : vector<64xf32>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
    %5 = vector.broadcast %0 : f32 to vector<64xf32>
    vector.transfer_write %5, %arg2[%2, %2], %3 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : vector<64xf32>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
    func.return
  }
  func.func @attention_simd_1(%arg0: index, %arg1: memref<?xf32, strided<[1]>, #hivm.address_space<ub>>) attributes {hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.vector_function, no_inline} {
    %0 = arith.constant 0.000000e+00 : f32
    %1 = arith.constant 0 : index
    %2 = arith.constant 64 : index
    %3 = vector.broadcast %0 : f32 to vector<64xf32>
    scf.for %arg2 = %1 to %arg0 step %2 {
      %4 = arith.subi %arg0, %arg2 : index
      %5 = vector.create_mask %4 : vector<64xi1>
      vector.transfer_write %3, %arg1[%arg2], %5 {in_bounds = [true]} : vector<64xf32>, memref<?xf32, strided<[1]>, #hivm.address_space<ub>>
    }
    func.return
  }
  func.func @attention_simd_2(%arg0: index, %arg1: memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>, %arg2: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg3: memref<?x16xf16, strided<[16, 1]>, #hivm.address_space<ub>>) attributes {hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.vector_function, no_inline} {
    %0 = arith.constant 16 : index
    %1 = arith.constant 0 : index
    %2 = arith.constant 1 : index
    %3 = arith.constant 0.000000e+00 : f32
    scf.for %arg4 = %1 to %arg0 step %2 {
      %4 = vector.create_mask %0 : vector<64xi1>
      %5 = vector.transfer_read %arg1[%arg4, %1], %3, %4 {in_bounds = [true]} : memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>, vector<64xf32>
      %6 = vector.transfer_read %arg2[%arg4, %1], %3 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (0)>} : memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, vector<64xf32>
      %7 = arith.divf %5, %6 : vector<64xf32>
      %8 = arith.truncf %7 {round_mode = #hfusion.round_mode<rint>} : vector<64xf32> to vector<64xf16>
      vector.transfer_write %8, %arg3[%arg4, %1], %4 {in_bounds = [true]} : vector<64xf16>, memref<?x16xf16, strided<[16, 1]>, #hivm.address_space<ub>>
    }
    func.return
  }
  func.func @attention_simd_3(%arg0: index, %arg1: index, %arg2: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg3: memref<?x?xf32, strided<[32, 1]>, #hivm.address_space<ub>>, %arg4: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg5: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg6: memref<?x?xf16, strided<[32, 1]>, #hivm.address_space<ub>>) attributes {hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.vector_function, no_inline} {
    %0 = arith.constant 2.500000e-01 : f32
    %1 = arith.constant 0 : index
    %2 = arith.constant 1 : index
    %3 = arith.constant 0.000000e+00 : f32
    %4 = vector.broadcast %0 : f32 to vector<64xf32>
    %5 = arith.constant 0xFF800000 : f32
    %6 = vector.broadcast %5 : f32 to vector<64xf32>
    %7 = vector.constant_mask [1] : vector<64xi1>
    %8 = vector.broadcast %3 : f32 to vector<64xf32>
    scf.for %arg7 = %1 to %arg0 step %2 {
      %9 = vector.create_mask %arg1 : vector<64xi1>
      %10 = vector.transfer_read %arg3[%arg7, %1], %3, %9 {in_bounds = [true]} : memref<?x?xf32, strided<[32, 1]>, #hivm.address_space<ub>>, vector<64xf32>
      %11 = arith.mulf %10, %4 : vector<64xf32>
      %12 = arith.select %9, %11, %6 : vector<64xi1>, vector<64xf32>
      %13 = vector.reduction <maximumf>, %12 : vector<64xf32> into f32
      %14 = vector.broadcast %13 : f32 to vector<64xf32>
      %15 = vector.transfer_read %arg2[%arg7, %1], %3 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (0)>} : memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, vector<64xf32>
      %16 = arith.maximumf %15, %14 : vector<64xf32>
      vector.transfer_write %16, %arg4[%arg7, %1], %7 {in_bounds = [true]} : vector<64xf32>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
      %17 = arith.subf %11, %16 : vector<64xf32>
      %18 = math.exp %17 : vector<64xf32>
      vector.transfer_write %18, %arg3[%arg7, %1], %9 {in_bounds = [true]} : vector<64xf32>, memref<?x?xf32, strided<[32, 1]>, #hivm.address_space<ub>>
      %19 = arith.select %9, %18, %8 : vector<64xi1>, vector<64xf32>
      %20 = vector.reduction <add>, %19 : vector<64xf32> into f32
      %21 = vector.broadcast %20 : f32 to vector<64xf32>
      vector.transfer_write %21, %arg5[%arg7, %1], %7 {in_bounds = [true]} : vector<64xf32>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
      %22 = arith.truncf %18 {round_mode = #hfusion.round_mode<rint>} : vector<64xf32> to vector<64xf16>
      vector.transfer_write %22, %arg6[%arg7, %1], %9 {in_bounds = [true]} : vector<64xf16>, memref<?x?xf16, strided<[32, 1]>, #hivm.address_space<ub>>
    }
    func.return
  }
  func.func @attention_simd_4(%arg0: index, %arg1: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg2: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg3: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg4: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg5: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>) attributes {hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.vector_function, no_inline} {
    %0 = arith.constant 0 : index
    %1 = vector.create_mask %arg0 : vector<64xi1>
    %2 = arith.constant 0.000000e+00 : f32
    %3 = vector.transfer_read %arg1[%0, %0], %2, %1 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, vector<64xf32>
    %4 = vector.transfer_read %arg2[%0, %0], %2, %1 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, vector<64xf32>
    %5 = arith.subf %3, %4 : vector<64xf32>
    %6 = math.exp %5 : vector<64xf32>
    vector.transfer_write %6, %arg4[%0, %0], %1 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : vector<64xf32>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
    %7 = vector.transfer_read %arg5[%0, %0], %2, %1 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, vector<64xf32>
    %8 = arith.mulf %7, %6 : vector<64xf32>
    %9 = vector.transfer_read %arg3[%0, %0], %2, %1 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, vector<64xf32>
    %10 = arith.addf %8, %9 : vector<64xf32>
    vector.transfer_write %10, %arg5[%0, %0], %1 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : vector<64xf32>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
    func.return
  }
  func.func @attention_simd_5(%arg0: index, %arg1: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg2: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>) attributes {hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.vector_function, no_inline} {
    %0 = arith.constant 0 : index
    %1 = vector.create_mask %arg0 : vector<64xi1>
    %2 = arith.constant 0.000000e+00 : f32
    %3 = vector.transfer_read %arg1[%0, %0], %2, %1 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, vector<64xf32>
    vector.transfer_write %3, %arg2[%0, %0], %1 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (d0)>} : vector<64xf32>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
    func.return
  }
  func.func @attention_simd_6(%arg0: index, %arg1: memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, %arg2: memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>, %arg3: memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>) attributes {hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.vector_function, no_inline} {
    %0 = arith.constant 16 : index
    %1 = arith.constant 0 : index
    %2 = arith.constant 1 : index
    %3 = arith.constant 0.000000e+00 : f32
    scf.for %arg4 = %1 to %arg0 step %2 {
      %4 = vector.create_mask %0 : vector<64xi1>
      %5 = vector.transfer_read %arg3[%arg4, %1], %3, %4 {in_bounds = [true]} : memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>, vector<64xf32>
      %6 = vector.transfer_read %arg1[%arg4, %1], %3 {in_bounds = [true], permutation_map = affine_map<(d0, d1) -> (0)>} : memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, vector<64xf32>
      %7 = arith.mulf %5, %6 : vector<64xf32>
      %8 = vector.transfer_read %arg2[%arg4, %1], %3, %4 {in_bounds = [true]} : memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>, vector<64xf32>
      %9 = arith.addf %7, %8 : vector<64xf32>
      vector.transfer_write %9, %arg3[%arg4, %1], %4 {in_bounds = [true]} : vector<64xf32>, memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>
    }
    func.return
  }
  func.func @attention_mix_aic(%arg0: memref<?xi8, #hivm.address_space<gm>> {hacc.arg_type = #hacc.arg_type<workspace>}, %arg1: memref<?xf16, #hivm.address_space<gm>> {tile.name = "Q", tile.shape = array<i64: 1, 70, 16>, tile.strides = array<i64: 1120, 16, 1>}, %arg2: memref<?xf16, #hivm.address_space<gm>> {tile.name = "K", tile.shape = array<i64: 1, 70, 16>, tile.strides = array<i64: 1120, 16, 1>}, %arg3: memref<?xf16, #hivm.address_space<gm>> {tile.name = "V", tile.shape = array<i64: 1, 70, 16>, tile.strides = array<i64: 1120, 16, 1>}, %arg4: memref<?xf16, #hivm.address_space<gm>> {tile.name = "Out", tile.shape = array<i64: 1, 70, 16>, tile.strides = array<i64: 1120, 16, 1>}) attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>, hivm.func_core_type = #hivm.func_core_type<AIC>, hivm.part_of_mix, tile.blocks = 3 : i64, tile.workspace_bytes = 0 : i64} {
    %0 = arith.constant 0 : index
    hivm.hir.set_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID2>]
    hivm.hir.set_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID3>]
    hivm.hir.set_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID2>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID3>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_V>] flag = 11
    hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_V>] flag = 13
    %1 = hivm.hir.get_block_idx {tile.below = 3 : i64} -> i64
    %2 = arith.index_cast %1 : i64 to index
    %3 = arith.index_cast %2 {tile.below = 3 : i64} : index to i32
    %4 = memref.reinterpret_cast %arg1 to offset: [0], sizes: [1, 70, 16], strides: [1120, 16, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<1x70x16xf16, strided<[1120, 16, 1]>, #hivm.address_space<gm>>
    %5 = memref.reinterpret_cast %arg2 to offset: [0], sizes: [1, 70, 16], strides: [1120, 16, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<1x70x16xf16, strided<[1120, 16, 1]>, #hivm.address_space<gm>>
    %6 = memref.reinterpret_cast %arg3 to offset: [0], sizes: [1, 70, 16], strides: [1120, 16, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<1x70x16xf16, strided<[1120, 16, 1]>, #hivm.address_space<gm>>
    %7 = arith.index_cast %3 : i32 to index
    %8 = arith.constant 32 : index
    %9 = arith.muli %7, %8 : index
    %10 = arith.constant -32 : index
    %11 = arith.muli %7, %10 : index
    %12 = arith.constant 70 : index
    %13 = arith.addi %11, %12 : index
    %14 = arith.minsi %8, %13 : index
    %15 = memref.subview %4[0, %9, 0] [1, %14, 16] [1, 1, 1] : memref<1x70x16xf16, strided<[1120, 16, 1]>, #hivm.address_space<gm>> to memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>>
    %16 = arith.constant 10240 : i64
    %17 = hivm.hir.pointer_cast(%16) : memref<1x2x16x16xf16, #hivm.address_space<cbuf>>
    hivm.hir.nd2nz {dst_continuous} ins(%15 : memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>>) outs(%17 : memref<1x2x16x16xf16, #hivm.address_space<cbuf>>)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID4>]
    %18 = arith.constant 16 : index
    %19 = arith.constant 3 : index
    %20 = arith.constant 1 : index
    %21 = arith.constant true
    %22 = arith.minsi %14, %18 : index
    %23 = arith.constant 54 : index
    %24 = arith.addi %11, %23 : index
    %25 = arith.minsi %18, %24 : index
    %26 = arith.maxsi %0, %25 : index
    %27 = arith.constant 6 : index
    %28 = arith.constant -2 : index
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID4>]
    %29 = arith.constant 2 : index
    %30 = arith.constant 2048 : index
    %31 = arith.constant 1024 : index
    %32 = arith.constant 6144 : index
    %33 = arith.constant 4096 : index
    %34 = arith.constant 8192 : index
    %35:3 = scf.for %arg5 = %0 to %27 step %20 iter_args(%arg6 = %0, %arg7 = %0, %arg8 = %0) -> (index, index, index) {
      %36 = arith.remsi %arg8, %19 : index
      %37 = arith.muli %36, %30 : index
      %38 = arith.index_cast %37 : index to i64
      %39 = hivm.hir.pointer_cast(%38) : memref<16x32xf32, #hivm.address_space<ub>>
      %40 = arith.muli %36, %31 : index
      %41 = arith.addi %40, %32 : index
      %42 = arith.index_cast %41 : index to i64
      %43 = hivm.hir.pointer_cast(%42) : memref<16x16xf32, #hivm.address_space<ub>>
      %44 = arith.cmpi slt, %arg5, %19 : index
      %45 = arith.andi %21, %44 : i1
      %46 = arith.index_cast %arg5 {tile.below = 3 : i64} : index to i64
      %47 = arith.index_cast %46 : i64 to index
      %48 = arith.muli %47, %8 : index
      %49 = arith.muli %47, %10 : index
      %50 = arith.addi %49, %12 : index
      %51 = arith.minsi %8, %50 : index
      %52 = memref.subview %5[0, %48, 0] [1, %51, 16] [1, 1, 1] : memref<1x70x16xf16, strided<[1120, 16, 1]>, #hivm.address_space<gm>> to memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>>
      %53 = memref.subview %39[0, 0] [%22, %51] [1, 1] : memref<16x32xf32, #hivm.address_space<ub>> to memref<?x?xf32, strided<[32, 1]>, #hivm.address_space<ub>>
      %54 = memref.subview %39[0, 0] [%26, %51] [1, 1] : memref<16x32xf32, #hivm.address_space<ub>> to memref<?x?xf32, strided<[32, 1]>, #hivm.address_space<ub>>
      %55 = arith.remsi %arg6, %29 : index
      %56 = arith.index_cast %55 : index to i64
      %57 = arith.addi %arg6, %20 : index
      %58 = arith.muli %55, %31 : index
      %59 = arith.addi %58, %32 : index
      %60 = arith.index_cast %59 : index to i64
      %61 = arith.muli %55, %33 : index
      %62 = arith.index_cast %61 : index to i64
      %63 = arith.addi %58, %33 : index
      %64 = arith.index_cast %63 : index to i64
      %65 = arith.index_cast %58 : index to i64
      %66 = scf.if %45 -> (index) {
        %67 = hivm.hir.pointer_cast(%60) : memref<1x2x16x16xf16, #hivm.address_space<cbuf>>
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, %56]
        hivm.hir.nd2nz {dst_continuous} ins(%52 : memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>>) outs(%67 : memref<1x2x16x16xf16, #hivm.address_space<cbuf>>)
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, %56]
        %68 = hivm.hir.pointer_cast(%62) : memref<2x2x16x16xf32, #hivm.address_space<cc>>
        %69 = hivm.hir.pointer_cast(%64) : memref<1x2x16x16xf16, #hivm.address_space<ca>>
        hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, %56]
        hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%17, %0, %0, %0, %0, %14, %18 : memref<1x2x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%69 : memref<1x2x16x16xf16, #hivm.address_space<ca>>)
        %70 = hivm.hir.pointer_cast(%65) : memref<1x2x16x16xf16, #hivm.address_space<cb>>
        hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, %56]
        hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window", tile.transpose} "copy_window" ins(%67, %0, %0, %0, %0, %51, %18 : memref<1x2x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%70 : memref<1x2x16x16xf16, #hivm.address_space<cb>>)
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_M>, %56]
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, %56]
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_M>, %56]
        hivm.hir.wait_flag[<PIPE_FIX>, <PIPE_M>, %56]
        hivm.hir.mmadL1 ins(%69, %70, %21, %14, %18, %51 : memref<1x2x16x16xf16, #hivm.address_space<ca>>, memref<1x2x16x16xf16, #hivm.address_space<cb>>, i1, index, index, index) outs(%68 : memref<2x2x16x16xf32, #hivm.address_space<cc>>)
        hivm.hir.set_flag[<PIPE_M>, <PIPE_FIX>, %56]
        hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, %56]
        hivm.hir.wait_flag[<PIPE_M>, <PIPE_FIX>, %56]
        hivm.hir.fixpipe {dma_mode = #hivm.dma_mode<nz2nd>, tile.sub_block = 0 : i64} ins(%68 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) outs(%53 : memref<?x?xf32, strided<[32, 1]>, #hivm.address_space<ub>>)
        %71 = memref.subview %68[0, 1, 0, 0] [2, 1, 16, 16] [1, 1, 1, 1] : memref<2x2x16x16xf32, #hivm.address_space<cc>> to memref<2x1x16x16xf32, strided<[512, 256, 16, 1], offset: 256>, #hivm.address_space<cc>>
        hivm.hir.fixpipe {dma_mode = #hivm.dma_mode<nz2nd>, tile.sub_block = 1 : i64} ins(%71 : memref<2x1x16x16xf32, strided<[512, 256, 16, 1], offset: 256>, #hivm.address_space<cc>>) outs(%54 : memref<?x?xf32, strided<[32, 1]>, #hivm.address_space<ub>>)
        hivm.hir.set_flag[<PIPE_FIX>, <PIPE_M>, %56]
        scf.yield %57 : index
      } else {
        scf.yield %arg6 : index
      } {tile.stage = 0 : i64}
      hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_V>] flag = 13
      %72 = arith.addi %arg8, %29 : index
      %73 = arith.remsi %72, %19 : index
      %74 = arith.muli %73, %30 : index
      %75 = arith.index_cast %74 : index to i64
      %76 = arith.addi %arg5, %28 : index
      %77 = arith.cmpi sge, %76, %0 : index
      %78 = arith.cmpi slt, %76, %19 : index
      %79 = arith.andi %77, %78 : i1
      %80 = hivm.hir.pointer_cast(%75) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
      %81 = arith.index_cast %76 {tile.below = 3 : i64} : index to i64
      %82 = arith.index_cast %81 : i64 to index
      %83 = arith.muli %82, %8 : index
      %84 = arith.muli %82, %10 : index
      %85 = arith.addi %84, %12 : index
      %86 = arith.minsi %8, %85 : index
      %87 = memref.subview %6[0, %83, 0] [1, %86, 16] [1, 1, 1] : memref<1x70x16xf16, strided<[1120, 16, 1]>, #hivm.address_space<gm>> to memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>>
      %88 = memref.subview %43[0, 0] [%22, 16] [1, 1] : memref<16x16xf32, #hivm.address_space<ub>> to memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>
      %89 = memref.subview %43[0, 0] [%26, 16] [1, 1] : memref<16x16xf32, #hivm.address_space<ub>> to memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>
      hivm.hir.sync_block_wait[<CUBE>, <PIPE_MTE3>, <PIPE_MTE1>] flag = 12
      %90 = arith.remsi %arg7, %29 : index
      %91 = arith.addi %90, %29 : index
      %92 = arith.index_cast %91 : index to i64
      %93 = arith.addi %arg7, %20 : index
      %94 = arith.muli %90, %31 : index
      %95 = arith.addi %94, %34 : index
      %96 = arith.index_cast %95 : index to i64
      %97 = arith.muli %90, %30 : index
      %98 = arith.addi %97, %34 : index
      %99 = arith.index_cast %98 : index to i64
      %100 = arith.index_cast %97 : index to i64
      %101 = arith.addi %94, %30 : index
      %102 = arith.index_cast %101 : index to i64
      %103 = scf.if %79 -> (index) {
        %104 = hivm.hir.pointer_cast(%96) : memref<1x2x16x16xf16, #hivm.address_space<cbuf>>
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, %92]
        hivm.hir.nd2nz {dst_continuous} ins(%87 : memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>>) outs(%104 : memref<1x2x16x16xf16, #hivm.address_space<cbuf>>)
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, %92]
        %105 = hivm.hir.pointer_cast(%99) : memref<1x2x16x16xf32, #hivm.address_space<cc>>
        %106 = hivm.hir.pointer_cast(%100) : memref<2x2x16x16xf16, #hivm.address_space<ca>>
        hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, %92]
        hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%80, %0, %0, %0, %0, %14, %86 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%106 : memref<2x2x16x16xf16, #hivm.address_space<ca>>)
        %107 = hivm.hir.pointer_cast(%102) : memref<2x1x16x16xf16, #hivm.address_space<cb>>
        hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, %92]
        hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE1>, hivm.tcore_type = #hivm.tcore_type<CUBE>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%104, %0, %0, %0, %0, %86, %18 : memref<1x2x16x16xf16, #hivm.address_space<cbuf>>, index, index, index, index, index, index) outs(%107 : memref<2x1x16x16xf16, #hivm.address_space<cb>>)
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_M>, %92]
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, %92]
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_M>, %92]
        hivm.hir.wait_flag[<PIPE_FIX>, <PIPE_M>, %92]
        hivm.hir.mmadL1 ins(%106, %107, %21, %14, %86, %18 : memref<2x2x16x16xf16, #hivm.address_space<ca>>, memref<2x1x16x16xf16, #hivm.address_space<cb>>, i1, index, index, index) outs(%105 : memref<1x2x16x16xf32, #hivm.address_space<cc>>)
        hivm.hir.set_flag[<PIPE_M>, <PIPE_FIX>, %92]
        hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, %92]
        hivm.hir.wait_flag[<PIPE_M>, <PIPE_FIX>, %92]
        hivm.hir.fixpipe {dma_mode = #hivm.dma_mode<nz2nd>, tile.sub_block = 0 : i64} ins(%105 : memref<1x2x16x16xf32, #hivm.address_space<cc>>) outs(%88 : memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>)
        %108 = memref.subview %105[0, 1, 0, 0] [1, 1, 16, 16] [1, 1, 1, 1] : memref<1x2x16x16xf32, #hivm.address_space<cc>> to memref<1x1x16x16xf32, strided<[512, 256, 16, 1], offset: 256>, #hivm.address_space<cc>>
        hivm.hir.fixpipe {dma_mode = #hivm.dma_mode<nz2nd>, tile.sub_block = 1 : i64} ins(%108 : memref<1x1x16x16xf32, strided<[512, 256, 16, 1], offset: 256>, #hivm.address_space<cc>>) outs(%89 : memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>)
        hivm.hir.set_flag[<PIPE_FIX>, <PIPE_M>, %92]
        scf.yield %93 : index
      } else {
        scf.yield %arg7 : index
      } {tile.stage = 2 : i64}
      hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_V>] flag = 11
      %109 = arith.addi %arg8, %20 : index
      scf.yield %66, %103, %109 : index, index, index
    } {tile.last_stage = 3 : i64}
    hivm.hir.sync_block_wait[<CUBE>, <PIPE_MTE3>, <PIPE_MTE1>] flag = 12
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID2>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID3>]
    hivm.hir.wait_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID2>]
    hivm.hir.wait_flag[<PIPE_FIX>, <PIPE_M>, <EVENT_ID3>]
    func.return
  }
  func.func @attention_mix_aiv(%arg0: memref<?xi8, #hivm.address_space<gm>> {hacc.arg_type = #hacc.arg_type<workspace>}, %arg1: memref<?xf16, #hivm.address_space<gm>> {tile.name = "Q", tile.shape = array<i64: 1, 70, 16>, tile.strides = array<i64: 1120, 16, 1>}, %arg2: memref<?xf16, #hivm.address_space<gm>> {tile.name = "K", tile.shape = array<i64: 1, 70, 16>, tile.strides = array<i64: 1120, 16, 1>}, %arg3: memref<?xf16, #hivm.address_space<gm>> {tile.name = "V", tile.shape = array<i64: 1, 70, 16>, tile.strides = array<i64: 1120, 16, 1>}, %arg4: memref<?xf16, #hivm.address_space<gm>> {tile.name = "Out", tile.shape = array<i64: 1, 70, 16>, tile.strides = array<i64: 1120, 16, 1>}) attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>, hivm.func_core_type = #hivm.func_core_type<AIV>, hivm.part_of_mix, tile.blocks = 3 : i64, tile.workspace_bytes = 0 : i64} {
    %0 = arith.constant 0 : index
    hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]
    hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_MTE1>] flag = 12
    %1 = hivm.hir.get_sub_block_idx -> i64
    %2 = hivm.hir.get_block_idx {tile.below = 3 : i64} -> i64
    %3 = arith.index_cast %2 : i64 to index
    %4 = arith.index_cast %3 {tile.below = 3 : i64} : index to i32
    %5 = memref.reinterpret_cast %arg4 to offset: [0], sizes: [1, 70, 16], strides: [1120, 16, 1] : memref<?xf16, #hivm.address_space<gm>> to memref<1x70x16xf16, strided<[1120, 16, 1]>, #hivm.address_space<gm>>
    %6 = arith.index_cast %4 : i32 to index
    %7 = arith.constant 32 : index
    %8 = arith.muli %6, %7 : index
    %9 = arith.constant -32 : index
    %10 = arith.muli %6, %9 : index
    %11 = arith.constant 70 : index
    %12 = arith.addi %10, %11 : index
    %13 = arith.minsi %7, %12 : index
    %14 = arith.constant 16 : index
    %15 = arith.index_cast %1 : i64 to index
    %16 = arith.constant -16 : index
    %17 = arith.muli %15, %16 : index
    %18 = arith.addi %17, %7 : index
    %19 = arith.addi %10, %17 : index
    %20 = arith.addi %19, %11 : index
    %21 = arith.minsi %18, %20 : index
    %22 = arith.minsi %14, %21 : index
    %23 = arith.maxsi %0, %22 : index
    %24 = arith.constant 12544 : i64
    %25 = hivm.hir.pointer_cast(%24) : memref<16x1xf32, #hivm.address_space<ub>>
    %26 = memref.subview %25[0, 0] [%23, 1] [1, 1] : memref<16x1xf32, #hivm.address_space<ub>> to memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
    %27 = arith.constant 12608 : i64
    %28 = hivm.hir.pointer_cast(%27) : memref<16x1xf32, #hivm.address_space<ub>>
    %29 = memref.subview %28[0, 0] [%23, 1] [1, 1] : memref<16x1xf32, #hivm.address_space<ub>> to memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
    %30 = arith.constant 11264 : i64
    %31 = hivm.hir.pointer_cast(%30) : memref<16x16xf32, #hivm.address_space<ub>>
    %32 = memref.subview %31[0, 0] [%23, 16] [1, 1] : memref<16x16xf32, #hivm.address_space<ub>> to memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>
    func.call @attention_simd_0(%23, %26, %29) {hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vector_function, no_inline, tile.outputs = 2 : i64} : (index, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>) -> ()
    %33 = arith.muli %15, %14 : index
    %34 = arith.addi %33, %9 : index
    %35 = arith.addi %8, %33 : index
    %36 = arith.constant -70 : index
    %37 = arith.addi %35, %36 : index
    %38 = arith.maxsi %34, %37 : index
    %39 = arith.maxsi %16, %38 : index
    %40 = arith.minsi %39, %0 : index
    %41 = arith.muli %40, %16 : index
    %42 = memref.reinterpret_cast %31 to offset: [0], sizes: [%41], strides: [1] : memref<16x16xf32, #hivm.address_space<ub>> to memref<?xf32, strided<[1]>, #hivm.address_space<ub>>
    func.call @attention_simd_1(%41, %42) {hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vector_function, no_inline, tile.outputs = 1 : i64, tile.stands_for = "hivm.hir.vbrc"} : (index, memref<?xf32, strided<[1]>, #hivm.address_space<ub>>) -> ()
    %43 = arith.constant 3 : index
    %44 = arith.constant 1 : index
    %45 = arith.constant true
    %46 = arith.constant 6 : index
    %47 = arith.constant -1 : index
    %48 = arith.constant -3 : index
    %49 = arith.constant 2 : index
    %50 = arith.constant 2048 : index
    %51 = arith.constant 4 : index
    %52 = arith.constant 64 : index
    %53 = arith.constant 12288 : index
    %54 = arith.constant 1024 : index
    %55 = arith.constant 6144 : index
    %56 = arith.constant 12672 : i64
    %57 = arith.constant 12736 : i64
    %58 = arith.constant 9216 : index
    %59:2 = scf.for %arg5 = %0 to %46 step %44 iter_args(%arg6 = %0, %arg7 = %0) -> (index, index) {
      %60 = arith.remsi %arg7, %43 : index
      %61 = arith.muli %60, %50 : index
      %62 = arith.index_cast %61 : index to i64
      %63 = arith.remsi %arg7, %51 : index
      %64 = arith.muli %63, %52 : index
      %65 = arith.addi %64, %53 : index
      %66 = arith.index_cast %65 : index to i64
      %67 = hivm.hir.pointer_cast(%66) : memref<16x1xf32, #hivm.address_space<ub>>
      %68 = hivm.hir.pointer_cast(%62) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
      %69 = arith.addi %arg5, %47 : index
      %70 = arith.cmpi sge, %69, %0 : index
      %71 = arith.cmpi slt, %69, %43 : index
      %72 = arith.andi %70, %71 : i1
      %73 = arith.addi %arg7, %49 : index
      %74 = arith.remsi %73, %43 : index
      %75 = arith.muli %74, %50 : index
      %76 = arith.index_cast %75 : index to i64
      %77 = hivm.hir.pointer_cast(%76) : memref<16x32xf32, #hivm.address_space<ub>>
      %78 = arith.index_cast %69 {tile.below = 3 : i64} : index to i64
      %79 = arith.index_cast %78 : i64 to index
      %80 = arith.muli %79, %9 : index
      %81 = arith.addi %80, %11 : index
      %82 = arith.minsi %7, %81 : index
      %83 = memref.subview %77[0, 0] [%23, %82] [1, 1] : memref<16x32xf32, #hivm.address_space<ub>> to memref<?x?xf32, strided<[32, 1]>, #hivm.address_space<ub>>
      %84 = memref.subview %67[0, 0] [%23, 1] [1, 1] : memref<16x1xf32, #hivm.address_space<ub>> to memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
      hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_V>] flag = 13
      %85 = arith.remsi %arg6, %49 : index
      %86 = arith.index_cast %85 : index to i64
      %87 = arith.addi %arg6, %44 : index
      %88 = arith.muli %85, %54 : index
      %89 = arith.addi %88, %58 : index
      %90 = arith.index_cast %89 : index to i64
      %91 = scf.if %72 -> (index) {
        %92 = hivm.hir.pointer_cast(%56) : memref<16x1xf32, #hivm.address_space<ub>>
        %93 = memref.subview %92[0, 0] [%23, 1] [1, 1] : memref<16x1xf32, #hivm.address_space<ub>> to memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
        %94 = hivm.hir.pointer_cast(%57) : memref<16x1xf32, #hivm.address_space<ub>>
        %95 = memref.subview %94[0, 0] [%23, 1] [1, 1] : memref<16x1xf32, #hivm.address_space<ub>> to memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
        %96 = hivm.hir.pointer_cast(%90) : memref<16x32xf16, #hivm.address_space<ub>>
        %97 = memref.subview %96[0, 0] [%23, %82] [1, 1] : memref<16x32xf16, #hivm.address_space<ub>> to memref<?x?xf16, strided<[32, 1]>, #hivm.address_space<ub>>
        hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_V>, %86]
        func.call @attention_simd_3(%23, %82, %26, %83, %93, %95, %97) {hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vector_function, no_inline, tile.outputs = 4 : i64} : (index, index, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x?xf32, strided<[32, 1]>, #hivm.address_space<ub>>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x?xf16, strided<[32, 1]>, #hivm.address_space<ub>>) -> ()
        hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, %86]
        func.call @attention_simd_4(%23, %26, %93, %95, %84, %29) {hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vector_function, no_inline, tile.outputs = 2 : i64} : (index, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>) -> ()
        hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, %86]
        hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_MTE3>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_copy_window"} "copy_window" ins(%97, %0, %0, %33, %0, %23, %82 : memref<?x?xf16, strided<[32, 1]>, #hivm.address_space<ub>>, index, index, index, index, index, index) outs(%68 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
        hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_V>, %86]
        func.call @attention_simd_5(%23, %93, %26) {hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vector_function, no_inline, tile.outputs = 1 : i64, tile.stands_for = "linalg.copy"} : (index, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>) -> ()
        scf.yield %87 : index
      } else {
        scf.yield %arg6 : index
      } {tile.stage = 1 : i64}
      hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_MTE1>] flag = 12
      %98 = arith.addi %arg5, %48 : index
      %99 = arith.cmpi sge, %98, %0 : index
      %100 = arith.andi %99, %45 : i1
      %101 = arith.remsi %73, %51 : index
      %102 = arith.muli %101, %52 : index
      %103 = arith.addi %102, %53 : index
      %104 = arith.index_cast %103 : index to i64
      %105 = hivm.hir.pointer_cast(%104) : memref<16x1xf32, #hivm.address_space<ub>>
      %106 = arith.muli %74, %54 : index
      %107 = arith.addi %106, %55 : index
      %108 = arith.index_cast %107 : index to i64
      %109 = hivm.hir.pointer_cast(%108) : memref<16x16xf32, #hivm.address_space<ub>>
      %110 = memref.subview %105[0, 0] [%23, 1] [1, 1] : memref<16x1xf32, #hivm.address_space<ub>> to memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>
      %111 = memref.subview %109[0, 0] [%23, 16] [1, 1] : memref<16x16xf32, #hivm.address_space<ub>> to memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>
      hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_V>] flag = 11
      scf.if %100 {
        func.call @attention_simd_6(%23, %110, %111, %32) {hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vector_function, no_inline, tile.outputs = 1 : i64} : (index, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>, memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>) -> ()
      } {tile.stage = 3 : i64}
      %112 = arith.addi %arg7, %44 : index
      scf.yield %91, %112 : index, index
    } {tile.last_stage = 3 : i64}
    %113 = arith.constant 0 : i64
    %114 = hivm.hir.pointer_cast(%113) : memref<16x16xf16, #hivm.address_space<ub>>
    %115 = memref.subview %114[0, 0] [%23, 16] [1, 1] : memref<16x16xf16, #hivm.address_space<ub>> to memref<?x16xf16, strided<[16, 1]>, #hivm.address_space<ub>>
    func.call @attention_simd_2(%23, %32, %29, %115) {hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vector_function, no_inline, tile.outputs = 1 : i64} : (index, memref<?x16xf32, strided<[16, 1]>, #hivm.address_space<ub>>, memref<?x1xf32, strided<[1, 1]>, #hivm.address_space<ub>>, memref<?x16xf16, strided<[16, 1]>, #hivm.address_space<ub>>) -> ()
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID2>]
    %116 = memref.subview %5[0, %8, 0] [1, %13, 16] [1, 1, 1] : memref<1x70x16xf16, strided<[1120, 16, 1]>, #hivm.address_space<gm>> to memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>>
    %117 = memref.subview %116[%33, 0] [%23, 16] [1, 1] : memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>> to memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>>
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID2>]
    hivm.hir.store ins(%115 : memref<?x16xf16, strided<[16, 1]>, #hivm.address_space<ub>>) outs(%117 : memref<?x16xf16, strided<[16, 1], offset: ?>, #hivm.address_space<gm>>)
    hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_V>] flag = 13
    hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_V>] flag = 11
    hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_V>, <EVENT_ID1>]
    func.return
  }
}
