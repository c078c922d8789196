"""Files that choose their own tiles, at several stages of lowering."""

# ruff: noqa: E501
TILED = """
func.func @scale(%lock: memref<?xi8>, %workspace: memref<?xi8>, %x: memref<?xf32>, %y: memref<?xf32>, %factor: f32,
    %nx: i32, %ny: i32, %nz: i32, %px: i32, %py: i32, %pz: i32)
    attributes {SyncBlockLockArgIdx = 0 : i64, WorkspaceArgIdx = 1 : i64, global_kernel = "local"} {
  %size = arith.constant 128 : i32
  %first = arith.muli %px, %size : i32
  %at = arith.index_cast %first : i32 to index
  %from = memref.reinterpret_cast %x to offset: [%at], sizes: [128], strides: [1] : memref<?xf32> to memref<128xf32, strided<[1], offset: ?>>
  %to = memref.reinterpret_cast %y to offset: [%at], sizes: [128], strides: [1] : memref<?xf32> to memref<128xf32, strided<[1], offset: ?>>
  %buffer = memref.alloc() : memref<128xf32>
  memref.copy %from, %buffer : memref<128xf32, strided<[1], offset: ?>> to memref<128xf32>
  %tile = bufferization.to_tensor %buffer restrict writable : memref<128xf32>
  %factors = tensor.splat %factor : tensor<128xf32>
  %scaled = arith.mulf %tile, %factors : tensor<128xf32>
  bufferization.materialize_in_destination %scaled in writable %to : (tensor<128xf32>, memref<128xf32, strided<[1], offset: ?>>) -> ()
  return
}
"""

UNPLANNED = """
!gm = memref<256xf32, #hivm.address_space<gm>>
!ub = memref<256xf32, #hivm.address_space<ub>>
func.func @square(%x: !gm, %y: !gm) attributes {hacc.entry} {
  %a = memref.alloc() : !ub
  %b = memref.alloc() : !ub
  hivm.hir.load ins(%x : !gm) outs(%a : !ub)
  hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
  hivm.hir.vmul ins(%a, %a : !ub, !ub) outs(%b : !ub)
  hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
  hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
  hivm.hir.store ins(%b : !ub) outs(%y : !gm)
  return
}
"""

PLANNED = UNPLANNED.replace(
    "%a = memref.alloc()", "%p = arith.constant 0 : i64\n  %a = hivm.hir.pointer_cast(%p)"
).replace("%b = memref.alloc()", "%q = arith.constant 4096 : i64\n  %b = hivm.hir.pointer_cast(%q)")

CUBE = """
func.func @product(%a: memref<40x48xf16>, %b: memref<48x24xf16>, %c: memref<40x24xf32>) {
  %fresh = arith.constant true
  %m = arith.constant 40 : index
  %k = arith.constant 48 : index
  %n = arith.constant 24 : index
  %x = memref.alloc() : memref<40x48xf16>
  %y = memref.alloc() : memref<48x24xf16>
  %z = memref.alloc() : memref<40x24xf32>
  hivm.hir.nd2nz {dst_continuous} ins(%a : memref<40x48xf16>) outs(%x : memref<40x48xf16>)
  hivm.hir.nd2nz {dst_continuous} ins(%b : memref<48x24xf16>) outs(%y : memref<48x24xf16>)
  hivm.hir.mmadL1 ins(%x, %y, %fresh, %m, %k, %n : memref<40x48xf16>, memref<48x24xf16>, i1, index, index, index) outs(%z : memref<40x24xf32>)
  hivm.hir.fixpipe {dma_mode = #hivm.dma_mode<nz2nd>} ins(%z : memref<40x24xf32>) outs(%c : memref<40x24xf32>)
  return
}
"""

TORCH = """
!x = !torch.vtensor<[20,32],f32>
func.func @main(%x: !x, %w: !torch.vtensor<[32,32],f32>) -> !x {
  %last = torch.constant.int -1
  %none = torch.constant.none
  %p = torch.aten.matmul %x, %w : !x, !torch.vtensor<[32,32],f32> -> !x
  %t = torch.aten.tanh %p : !x -> !x
  %s = torch.aten.softmax.int %t, %last, %none : !x, !torch.int, !torch.none -> !x
  return %s : !x
}
"""
