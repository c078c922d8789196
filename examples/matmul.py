"""A matrix product twice: placed by the compiler, and with a strip of A pinned in L1.

The first loads A again for every tile of C. The second keeps it, and so moves less from GM.
"""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def matmul(A, B, C, BM: tile.Const = 128, BN: tile.Const = 256, BK: tile.Const = 256):
    M, K = A.shape
    for m, n in tile.grid((M, B.shape[1]), (BM, BN)):
        acc = tile.zeros((m, n), tile.int32 if A.dtype == tile.int8 else tile.float32)
        for k in tile.steps(K, BK):
            acc += A[m, k] @ B[k, n]
        C[m, n] = acc


@tile.kernel
def matmul_pinned(A, B, C, BM: tile.Const = 128, BN: tile.Const = 256, BK: tile.Const = 256):
    M, K = A.shape
    for m in tile.grid(M, BM):
        strip: tile.L1 = A[m, :]
        for n in tile.steps(B.shape[1], BN):
            acc: tile.L0C = tile.zeros((m, n), tile.float32)
            for k in tile.steps(K, BK):
                acc += strip[:, k] @ B[k, n]
            C[m, n] = acc


def reference(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def main():
    rng = np.random.default_rng(0)
    a = rng.standard_normal((500, 700)).astype(np.float16)
    b = rng.standard_normal((700, 1000)).astype(np.float16)
    loaded = []
    for kernel in (matmul, matmul_pinned):
        c = np.empty((500, 1000), np.float32)
        report = kernel(a, b, c)
        print(report)
        np.testing.assert_allclose(c, reference(a, b), atol=1e-3)
        loaded.append(report.bytes("GM", "L1"))
    assert loaded[0] - loaded[1] == 3 * a.nbytes
    print(f"Pinning saves {loaded[0] - loaded[1]:,} of {loaded[0]:,} bytes from GM to L1.")


if __name__ == "__main__":
    main()
