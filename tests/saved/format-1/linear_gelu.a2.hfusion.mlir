module attributes {tile.format = 1 : i32} {
  func.func @linear_gelu(%arg0: memref<?xi8>, %arg1: memref<?xi8>, %arg2: memref<?xf16> {tile.name = "X", tile.shape = array<i64: 40, 50>, tile.strides = array<i64: 50, 1>}, %arg3: memref<?xf16> {tile.name = "W", tile.shape = array<i64: 50, 20>, tile.strides = array<i64: 20, 1>}, %arg4: memref<?xf32> {tile.name = "Bias", tile.shape = array<i64: 20>, tile.strides = array<i64: 1>}, %arg5: memref<?xf16> {tile.name = "Out", tile.shape = array<i64: 40, 20>, tile.strides = array<i64: 20, 1>}, %arg6: i32, %arg7: i32, %arg8: i32, %arg9: i32, %arg10: i32, %arg11: i32) attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", mix_mode = "mix", parallel_mode = "simd", tile.grid = array<i64: 2, 1, 1>} {
    %0 = memref.reinterpret_cast %arg3 to offset: [0], sizes: [50, 20], strides: [20, 1] : memref<?xf16> to memref<50x20xf16, strided<[20, 1]>>
    %1 = memref.reinterpret_cast %arg4 to offset: [0], sizes: [20], strides: [1] : memref<?xf32> to memref<20xf32, strided<[1]>>
    %2 = arith.constant 0.000000e+00 : f32
    %3 = arith.constant 32 : index
    %4 = arith.index_cast %arg9 : i32 to index
    %5 = arith.constant -32 : index
    %6 = arith.muli %4, %5 : index
    %7 = arith.constant 40 : index
    %8 = arith.addi %6, %7 : index
    %9 = arith.minsi %3, %8 : index
    %10 = tensor.empty() : tensor<32x20xf32>
    %11 = linalg.fill ins(%2 : f32) outs(%10 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %12 = arith.constant 1600 : index
    %13 = arith.muli %4, %12 : index
    %14 = memref.reinterpret_cast %arg2 to offset: [%13], sizes: [32, 50], strides: [50, 1] : memref<?xf16> to memref<32x50xf16, strided<[50, 1], offset: ?>>
    %15 = memref.subview %14[0, 0] [%9, 50] [1, 1] : memref<32x50xf16, strided<[50, 1], offset: ?>> to memref<?x50xf16, strided<[50, 1], offset: ?>>
    %16 = memref.alloc() : memref<32x50xf16>
    %17 = memref.subview %16[0, 0] [%9, 50] [1, 1] : memref<32x50xf16> to memref<?x50xf16, strided<[50, 1]>>
    memref.copy %15, %17 : memref<?x50xf16, strided<[50, 1], offset: ?>> to memref<?x50xf16, strided<[50, 1]>>
    %18 = bufferization.to_tensor %16 restrict writable : memref<32x50xf16>
    %19 = memref.alloc() : memref<50x20xf16>
    memref.copy %0, %19 : memref<50x20xf16, strided<[20, 1]>> to memref<50x20xf16>
    %20 = bufferization.to_tensor %19 restrict writable : memref<50x20xf16>
    %21 = tensor.empty() : tensor<32x20xf32>
    %22 = linalg.fill ins(%2 : f32) outs(%21 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %23 = linalg.matmul ins(%18, %20 : tensor<32x50xf16>, tensor<50x20xf16>) outs(%22 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %24 = tensor.empty() : tensor<32x20xf32>
    %25 = linalg.elemwise_binary {fun = #linalg.binary_fn<add>} ins(%11, %23 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%24 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %26 = memref.alloc() : memref<20xf32>
    memref.copy %1, %26 : memref<20xf32, strided<[1]>> to memref<20xf32>
    %27 = bufferization.to_tensor %26 restrict writable : memref<20xf32>
    %28 = tensor.empty() : tensor<32x20xf32>
    %29 = linalg.broadcast ins(%27 : tensor<20xf32>) outs(%28 : tensor<32x20xf32>) dimensions = [0]
    %30 = tensor.empty() : tensor<32x20xf32>
    %31 = linalg.elemwise_binary {fun = #linalg.binary_fn<add>} ins(%25, %29 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%30 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %32 = arith.constant 5.000000e-01 : f32
    %33 = tensor.empty() : tensor<32x20xf32>
    %34 = linalg.fill ins(%32 : f32) outs(%33 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %35 = tensor.empty() : tensor<32x20xf32>
    %36 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%34, %31 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%35 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %37 = arith.constant 4.471500e-02 : f32
    %38 = tensor.empty() : tensor<32x20xf32>
    %39 = linalg.fill ins(%37 : f32) outs(%38 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %40 = tensor.empty() : tensor<32x20xf32>
    %41 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%39, %31 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%40 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %42 = tensor.empty() : tensor<32x20xf32>
    %43 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%41, %31 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%42 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %44 = tensor.empty() : tensor<32x20xf32>
    %45 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%43, %31 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%44 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %46 = tensor.empty() : tensor<32x20xf32>
    %47 = linalg.elemwise_binary {fun = #linalg.binary_fn<add>} ins(%31, %45 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%46 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %48 = arith.constant 7.978846e-01 : f32
    %49 = tensor.empty() : tensor<32x20xf32>
    %50 = linalg.fill ins(%48 : f32) outs(%49 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %51 = tensor.empty() : tensor<32x20xf32>
    %52 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%50, %47 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%51 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %53 = tensor.empty() : tensor<32x20xf32>
    %54 = hfusion.elemwise_unary {fun = #hfusion.unary_fn<tanh>} ins(%52 : tensor<32x20xf32>) outs(%53 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %55 = arith.constant 1.000000e+00 : f32
    %56 = tensor.empty() : tensor<32x20xf32>
    %57 = linalg.fill ins(%55 : f32) outs(%56 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %58 = tensor.empty() : tensor<32x20xf32>
    %59 = linalg.elemwise_binary {fun = #linalg.binary_fn<add>} ins(%57, %54 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%58 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %60 = tensor.empty() : tensor<32x20xf32>
    %61 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%36, %59 : tensor<32x20xf32>, tensor<32x20xf32>) outs(%60 : tensor<32x20xf32>) -> tensor<32x20xf32>
    %62 = tensor.empty() : tensor<32x20xf16>
    %63 = hfusion.cast {round_mode = #hfusion.round_mode<rint>} ins(%61 : tensor<32x20xf32>) outs(%62 : tensor<32x20xf16>) -> tensor<32x20xf16>
    %64 = arith.constant 640 : index
    %65 = arith.muli %4, %64 : index
    %66 = memref.reinterpret_cast %arg5 to offset: [%65], sizes: [32, 20], strides: [20, 1] : memref<?xf16> to memref<32x20xf16, strided<[20, 1], offset: ?>>
    %67 = memref.subview %66[0, 0] [%9, 20] [1, 1] : memref<32x20xf16, strided<[20, 1], offset: ?>> to memref<?x20xf16, strided<[20, 1], offset: ?>>
    %68 = tensor.extract_slice %63[0, 0] [%9, 20] [1, 1] : tensor<32x20xf16> to tensor<?x20xf16>
    bufferization.materialize_in_destination %68 in writable %67 : (tensor<?x20xf16>, memref<?x20xf16, strided<[20, 1], offset: ?>>) -> ()
    func.return
  }
}
