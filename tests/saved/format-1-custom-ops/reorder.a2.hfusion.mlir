module attributes {tile.format = 1 : i32} {
  func.func @reorder(%arg0: memref<?xi8>, %arg1: memref<?xi8>, %arg2: memref<?xf32> {tile.name = "X"}, %arg3: memref<?xi32> {tile.name = "I"}, %arg4: memref<?xf32> {tile.name = "Out"}, %arg5: i32, %arg6: i32, %arg7: i32, %arg8: i32, %arg9: i32, %arg10: i32) attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local", mix_mode = "mix", parallel_mode = "simd", tile.grid = array<i64: 1, 1, 1>} {
    %0 = memref.reinterpret_cast %arg2 to offset: [0], sizes: [16], strides: [1] : memref<?xf32> to memref<16xf32, strided<[1]>>
    %1 = memref.alloc() : memref<16xf32>
    memref.copy %0, %1 : memref<16xf32, strided<[1]>> to memref<16xf32>
    %2 = bufferization.to_tensor %1 restrict writable : memref<16xf32>
    %3 = memref.reinterpret_cast %arg4 to offset: [0], sizes: [16], strides: [1] : memref<?xf32> to memref<16xf32, strided<[1]>>
    %4 = tensor.empty() : tensor<16xf32>
    %5 = hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_sort_along", tile.axis = 0 : i64, tile.descending = true} "sort_along" ins(%2 : tensor<16xf32>) outs(%4 : tensor<16xf32>) -> tensor<16xf32>
    bufferization.materialize_in_destination %5 in writable %3 : (tensor<16xf32>, memref<16xf32, strided<[1]>>) -> ()
    %6 = memref.reinterpret_cast %arg4 to offset: [16], sizes: [16], strides: [1] : memref<?xf32> to memref<16xf32, strided<[1], offset: 16>>
    %7 = tensor.empty() : tensor<16xf32>
    %8 = hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_flip_along", tile.axis = 0 : i64} "flip_along" ins(%2 : tensor<16xf32>) outs(%7 : tensor<16xf32>) -> tensor<16xf32>
    bufferization.materialize_in_destination %8 in writable %6 : (tensor<16xf32>, memref<16xf32, strided<[1], offset: 16>>) -> ()
    %9 = memref.reinterpret_cast %arg4 to offset: [32], sizes: [16], strides: [1] : memref<?xf32> to memref<16xf32, strided<[1], offset: 32>>
    %10 = memref.reinterpret_cast %arg3 to offset: [0], sizes: [16], strides: [1] : memref<?xi32> to memref<16xi32, strided<[1]>>
    %11 = memref.alloc() : memref<16xi32>
    memref.copy %10, %11 : memref<16xi32, strided<[1]>> to memref<16xi32>
    %12 = bufferization.to_tensor %11 restrict writable : memref<16xi32>
    %13 = tensor.empty() : tensor<16xf32>
    %14 = hivm.hir.custom {hivm.pipe = #hivm.pipe<PIPE_V>, hivm.tcore_type = #hivm.tcore_type<VECTOR>, hivm.vf_mode = #hivm.vf_mode<SIMD>, symbol = "tile_gather_along", tile.axis = 0 : i64} "gather_along" ins(%2, %12 : tensor<16xf32>, tensor<16xi32>) outs(%13 : tensor<16xf32>) -> tensor<16xf32>
    bufferization.materialize_in_destination %14 in writable %9 : (tensor<16xf32>, memref<16xf32, strided<[1], offset: 32>>) -> ()
    func.return
  }
}
