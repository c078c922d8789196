"""A hand-scheduled product through L1, L0A, L0B and L0C, with two slots at each step."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel(sync="manual")
def matmul_by_hand(A, B, C, BM: tile.Const = 128, BN: tile.Const = 256, BK: tile.Const = 64):
    M, K = A.shape
    for m, n in tile.grid((M, B.shape[1]), (BM, BN)):
        a1, a0 = (tile.alloc((2, BM, BK), A.dtype, memory) for memory in (tile.L1, tile.L0A))
        b1, b0 = (tile.alloc((2, BK, BN), B.dtype, memory) for memory in (tile.L1, tile.L0B))
        c = tile.alloc((m, n), tile.float32, tile.L0C)
        for slot in (0, 1):
            tile.set_flag("MTE1", "MTE2", slot)
            tile.set_flag("M", "MTE1", slot)
        for k in tile.steps(K, BK):
            slot = k.index % 2
            a, b = (slot, slice(m.size), slice(k.size)), (slot, slice(k.size), slice(n.size))
            tile.wait_flag("MTE1", "MTE2", slot)
            tile.copy(A[m, k], a1[a])
            tile.copy(B[k, n], b1[b])
            tile.set_flag("MTE2", "MTE1", slot)

            tile.wait_flag("MTE2", "MTE1", slot)
            tile.wait_flag("M", "MTE1", slot)
            tile.copy(a1[a], a0[a])
            tile.copy(b1[b], b0[b])
            tile.set_flag("MTE1", "MTE2", slot)
            tile.set_flag("MTE1", "M", slot)

            tile.wait_flag("MTE1", "M", slot)
            if k.index == 0:
                c[...] = a0[a] @ b0[b]
            else:
                tile.barrier("M")  # a small product at the edge could overtake the one before
                c += a0[a] @ b0[b]
            tile.set_flag("M", "MTE1", slot)
        tile.set_flag("M", "FIX", 0)
        tile.wait_flag("M", "FIX", 0)
        tile.copy(c, C[m, n])
        for slot in (0, 1):
            tile.wait_flag("MTE1", "MTE2", slot)
            tile.wait_flag("M", "MTE1", slot)


def main():
    rng = np.random.default_rng(0)
    a = rng.standard_normal((270, 330)).astype(np.float16)
    b = rng.standard_normal((330, 530)).astype(np.float16)
    c = np.empty((270, 530), np.float32)
    print(matmul_by_hand(a, b, c))
    np.testing.assert_allclose(c, a.astype(np.float64) @ b.astype(np.float64), atol=1e-3)


if __name__ == "__main__":
    main()
