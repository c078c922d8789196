"""A TileLang-Ascend script as it would be written for a device, with Cube and Vector scopes.

tile-ascend run examples/tilelang_matmul_relu.py
"""

import tilelang
import tilelang.language as T
import torch


@tilelang.jit(
    out_idx=[2], workspace_idx=[3], pass_configs={tilelang.PassConfigKey.TL_ASCEND_AUTO_SYNC: True}
)
def matmul_relu(K, N, rows=64, depth=64):
    M = T.symbolic("M")

    @T.prim_func
    def main(
        X: T.Tensor((M, K), "float16"),
        W: T.Tensor((K, N), "float16"),
        Y: T.Tensor((M, N), "float32"),
        products: T.Tensor((M, N), "float32"),
    ):
        with T.Kernel(T.ceildiv(M, rows), is_npu=True) as (block, core):
            x, w = T.alloc_L1((rows, depth), "float16"), T.alloc_L1((depth, N), "float16")
            total = T.alloc_L0C((rows, N), "float32")
            half = T.alloc_ub((rows // 2, N), "float32")
            with T.Scope("C"):
                for step in T.serial(T.ceildiv(K, depth)):
                    T.copy(X[block * rows, step * depth], x)
                    T.copy(W[step * depth, 0], w)
                    T.gemm_v0(x, w, total, init=step == 0)
                T.copy(total, products[block * rows, 0])
                T.set_cross_flag("FIX", 0)
            with T.Scope("V"):
                first = block * rows + core * rows // 2
                T.wait_cross_flag(0)
                T.copy(products[first, 0], half)
                T.tile.relu(half, half)
                T.copy(half, Y[first, 0])

    return main


torch.manual_seed(0)
x, w = torch.randn(200, 160).half().npu(), torch.randn(160, 96).half().npu()
y = matmul_relu(160, 96)(x, w)
torch.testing.assert_close(y, torch.relu(x.float() @ w.float()), rtol=1e-3, atol=1e-3)
print("The results match.")
