module attributes {tile.format = 2 : i32} {
  func.func @linear_gelu(%arg0: memref<?xi8>, %arg1: memref<?xi8>, %arg2: memref<?xf16> {tile.name = "X", tile.shape = ["m", "k"], tile.strides = ["k", 1]}, %arg3: memref<?xf16> {tile.name = "W", tile.shape = ["k", "n"], tile.strides = ["n", 1]}, %arg4: memref<?xf32> {tile.name = "Bias", tile.shape = ["n"], tile.strides = array<i64: 1>}, %arg5: memref<?xf16> {tile.name = "Out", tile.shape = ["m", "n"], tile.strides = ["n", 1]}, %arg6: i64 {tile.size = {min = 0 : i64, multiple_of = 1 : i64, name = "m", typical = 4095 : i64}}, %arg7: i64 {tile.size = {min = 0 : i64, multiple_of = 1 : i64, name = "k", typical = 4095 : i64}}, %arg8: i64 {tile.size = {min = 0 : i64, multiple_of = 1 : i64, name = "n", typical = 4095 : i64}}, %arg9: i32, %arg10: i32, %arg11: i32, %arg12: i32, %arg13: i32, %arg14: i32) attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", mix_mode = "mix", parallel_mode = "simd", tile.grid = ["(m + 63) // 64", "(n + 63) // 64", 1]} {
    %0 = arith.index_cast %arg6 : i64 to index
    %1 = arith.index_cast %arg7 : i64 to index
    %2 = arith.index_cast %arg8 : i64 to index
    %3 = arith.constant 0.000000e+00 : f32
    %4 = arith.index_cast %arg12 : i32 to index
    %5 = arith.constant -64 : index
    %6 = arith.muli %4, %5 : index
    %7 = arith.addi %0, %6 : index
    %8 = arith.constant 64 : index
    %9 = arith.minsi %7, %8 : index
    %10 = arith.index_cast %arg13 : i32 to index
    %11 = arith.muli %10, %5 : index
    %12 = arith.addi %2, %11 : index
    %13 = arith.minsi %12, %8 : index
    %14 = tensor.empty() : tensor<64x64xf32>
    %15 = linalg.fill ins(%3 : f32) outs(%14 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %16 = arith.constant 0 : index
    %17 = arith.constant 63 : index
    %18 = arith.addi %1, %17 : index
    %19 = arith.divsi %18, %8 : index
    %20 = arith.constant 1 : index
    %21 = arith.muli %10, %8 : index
    %22 = arith.muli %1, %4 : index
    %23 = arith.muli %22, %8 : index
    %24 = arith.constant 0.000000e+00 : f16
    %25 = arith.cmpi slt, %9, %8 : index
    %26 = arith.cmpi slt, %13, %8 : index
    %27 = scf.for %arg15 = %16 to %19 step %20 iter_args(%arg16 = %15) -> (tensor<64x64xf32>) {
      %28 = arith.muli %arg15, %8 : index
      %29 = arith.muli %arg15, %5 : index
      %30 = arith.addi %1, %29 : index
      %31 = arith.minsi %30, %8 : index
      %32 = arith.addi %28, %23 : index
      %33 = memref.reinterpret_cast %arg2 to offset: [%32], sizes: [64, 64], strides: [%1, 1] : memref<?xf16> to memref<64x64xf16, strided<[?, 1], offset: ?>>
      %34 = memref.subview %33[0, 0] [%9, %31] [1, 1] : memref<64x64xf16, strided<[?, 1], offset: ?>> to memref<?x?xf16, strided<[?, 1], offset: ?>>
      %35 = memref.alloc() : memref<64x64xf16>
      %36 = arith.cmpi slt, %31, %8 : index
      %37 = arith.ori %25, %36 : i1
      scf.if %37 {
        linalg.fill ins(%24 : f16) outs(%35 : memref<64x64xf16>)
      } {hivm.unlikely_condition}
      %38 = memref.subview %35[0, 0] [%9, %31] [1, 1] : memref<64x64xf16> to memref<?x?xf16, strided<[64, 1]>>
      memref.copy %34, %38 : memref<?x?xf16, strided<[?, 1], offset: ?>> to memref<?x?xf16, strided<[64, 1]>>
      %39 = bufferization.to_tensor %35 restrict writable : memref<64x64xf16>
      %40 = arith.muli %2, %arg15 : index
      %41 = arith.muli %40, %8 : index
      %42 = arith.addi %21, %41 : index
      %43 = memref.reinterpret_cast %arg3 to offset: [%42], sizes: [64, 64], strides: [%2, 1] : memref<?xf16> to memref<64x64xf16, strided<[?, 1], offset: ?>>
      %44 = memref.subview %43[0, 0] [%31, %13] [1, 1] : memref<64x64xf16, strided<[?, 1], offset: ?>> to memref<?x?xf16, strided<[?, 1], offset: ?>>
      %45 = memref.alloc() : memref<64x64xf16>
      %46 = arith.ori %36, %26 : i1
      scf.if %46 {
        linalg.fill ins(%24 : f16) outs(%45 : memref<64x64xf16>)
      } {hivm.unlikely_condition}
      %47 = memref.subview %45[0, 0] [%31, %13] [1, 1] : memref<64x64xf16> to memref<?x?xf16, strided<[64, 1]>>
      memref.copy %44, %47 : memref<?x?xf16, strided<[?, 1], offset: ?>> to memref<?x?xf16, strided<[64, 1]>>
      %48 = bufferization.to_tensor %45 restrict writable : memref<64x64xf16>
      %49 = tensor.empty() : tensor<64x64xf32>
      %50 = linalg.fill ins(%3 : f32) outs(%49 : tensor<64x64xf32>) -> tensor<64x64xf32>
      %51 = linalg.matmul ins(%39, %48 : tensor<64x64xf16>, tensor<64x64xf16>) outs(%50 : tensor<64x64xf32>) -> tensor<64x64xf32>
      %52 = tensor.empty() : tensor<64x64xf32>
      %53 = linalg.elemwise_binary {fun = #linalg.binary_fn<add>} ins(%arg16, %51 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%52 : tensor<64x64xf32>) -> tensor<64x64xf32>
      scf.yield %53 : tensor<64x64xf32>
    }
    %54 = memref.reinterpret_cast %arg4 to offset: [%21], sizes: [64], strides: [1] : memref<?xf32> to memref<64xf32, strided<[1], offset: ?>>
    %55 = memref.subview %54[0] [%13] [1] : memref<64xf32, strided<[1], offset: ?>> to memref<?xf32, strided<[1], offset: ?>>
    %56 = memref.alloc() : memref<64xf32>
    %57 = memref.subview %56[0] [%13] [1] : memref<64xf32> to memref<?xf32, strided<[1]>>
    memref.copy %55, %57 : memref<?xf32, strided<[1], offset: ?>> to memref<?xf32, strided<[1]>>
    %58 = bufferization.to_tensor %56 restrict writable : memref<64xf32>
    %59 = tensor.empty() : tensor<64x64xf32>
    %60 = linalg.broadcast ins(%58 : tensor<64xf32>) outs(%59 : tensor<64x64xf32>) dimensions = [0]
    %61 = tensor.empty() : tensor<64x64xf32>
    %62 = linalg.elemwise_binary {fun = #linalg.binary_fn<add>} ins(%27, %60 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%61 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %63 = arith.constant 5.000000e-01 : f32
    %64 = tensor.empty() : tensor<64x64xf32>
    %65 = linalg.fill ins(%63 : f32) outs(%64 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %66 = tensor.empty() : tensor<64x64xf32>
    %67 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%65, %62 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%66 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %68 = arith.constant 4.471500e-02 : f32
    %69 = tensor.empty() : tensor<64x64xf32>
    %70 = linalg.fill ins(%68 : f32) outs(%69 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %71 = tensor.empty() : tensor<64x64xf32>
    %72 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%70, %62 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%71 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %73 = tensor.empty() : tensor<64x64xf32>
    %74 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%72, %62 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%73 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %75 = tensor.empty() : tensor<64x64xf32>
    %76 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%74, %62 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%75 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %77 = tensor.empty() : tensor<64x64xf32>
    %78 = linalg.elemwise_binary {fun = #linalg.binary_fn<add>} ins(%62, %76 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%77 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %79 = arith.constant 7.978846e-01 : f32
    %80 = tensor.empty() : tensor<64x64xf32>
    %81 = linalg.fill ins(%79 : f32) outs(%80 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %82 = tensor.empty() : tensor<64x64xf32>
    %83 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%81, %78 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%82 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %84 = tensor.empty() : tensor<64x64xf32>
    %85 = hfusion.elemwise_unary {fun = #hfusion.unary_fn<tanh>} ins(%83 : tensor<64x64xf32>) outs(%84 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %86 = arith.constant 1.000000e+00 : f32
    %87 = tensor.empty() : tensor<64x64xf32>
    %88 = linalg.fill ins(%86 : f32) outs(%87 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %89 = tensor.empty() : tensor<64x64xf32>
    %90 = linalg.elemwise_binary {fun = #linalg.binary_fn<add>} ins(%88, %85 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%89 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %91 = tensor.empty() : tensor<64x64xf32>
    %92 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%67, %90 : tensor<64x64xf32>, tensor<64x64xf32>) outs(%91 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %93 = tensor.empty() : tensor<64x64xf16>
    %94 = hfusion.cast {round_mode = #hfusion.round_mode<rint>} ins(%92 : tensor<64x64xf32>) outs(%93 : tensor<64x64xf16>) -> tensor<64x64xf16>
    %95 = arith.muli %2, %4 : index
    %96 = arith.muli %95, %8 : index
    %97 = arith.addi %21, %96 : index
    %98 = memref.reinterpret_cast %arg5 to offset: [%97], sizes: [64, 64], strides: [%2, 1] : memref<?xf16> to memref<64x64xf16, strided<[?, 1], offset: ?>>
    %99 = memref.subview %98[0, 0] [%9, %13] [1, 1] : memref<64x64xf16, strided<[?, 1], offset: ?>> to memref<?x?xf16, strided<[?, 1], offset: ?>>
    %100 = tensor.extract_slice %94[0, 0] [%9, %13] [1, 1] : tensor<64x64xf16> to tensor<?x?xf16>
    bufferization.materialize_in_destination %100 in writable %99 : (tensor<?x?xf16>, memref<?x?xf16, strided<[?, 1], offset: ?>>) -> ()
    func.return
  }
}
