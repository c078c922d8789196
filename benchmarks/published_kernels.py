"""Kernels with the tilings and buffering that the published timings describe."""

from __future__ import annotations

import tilelang_ascend as tile


@tile.kernel(sync="manual")
def load(X, CORES: tile.Const, ROWS: tile.Const, COLUMNS: tile.Const, TO: tile.Const,
         PASSES: tile.Const = 1, SLABS: tile.Const = 1):  # fmt: skip
    """Each core streams its rows on to the chip, `PASSES` times over each slab of columns."""
    M, N = X.shape
    for rows in tile.grid(M, M // CORES):
        buffer = tile.alloc((ROWS, COLUMNS), X.dtype, getattr(tile, TO))
        for slab in tile.steps(N, N // SLABS):
            for _ in range(PASSES):
                for m in tile.steps(rows.stop, ROWS, rows.start):
                    for n in tile.steps(slab.stop, COLUMNS, slab.start):
                        tile.copy(X[m, n], buffer)


@tile.kernel
def add(X, Y, Out, CORES: tile.Const, BLOCK: tile.Const, BUFFERS: tile.Const):
    for share in tile.grid(X.shape[0], -(-X.shape[0] // (CORES * 256)) * 256):
        for i in tile.steps(share.stop, BLOCK, share.start):
            x = tile.pin(X[i], tile.UB, buffers=BUFFERS)
            y = tile.pin(Y[i], tile.UB, buffers=BUFFERS)
            Out[i] = tile.pin(x + y, tile.UB, buffers=BUFFERS)


@tile.kernel(sync="manual")
def scalar_add(X, Y, Out, BLOCK: tile.Const):
    """One core adds element by element on its scalar unit."""
    for _ in tile.grid(1):
        x, y, total = (tile.alloc((BLOCK,), X.dtype) for _ in range(3))
        for i in tile.steps(X.shape[0], BLOCK):
            tile.copy(X[i], x)
            tile.copy(Y[i], y)
            tile.barrier()
            for j in range(i.size):
                total[j] = x[j] + y[j]
            tile.barrier()
            tile.copy(total, Out[i])


@tile.kernel(sync="manual")
def gemm(A, Bt, C, SHARE: tile.Const, BASE: tile.Const, STEPS: tile.Const = (1, 1),
         BUFFERS: tile.Const = 2, ROUNDS: tile.Const = 1):  # fmt: skip
    """A core takes a `SHARE` of C in each round. It multiplies `BASE` tiles of M x N x K, and loads
    `STEPS` of them along K at a time, for A and for B, into `BUFFERS` slots of L1."""
    (M, K), N, (BM, BN, BK) = A.shape, Bt.shape[0], BASE
    KA, KB = STEPS[0] * BK, STEPS[1] * BK
    waits = [("MTE1", "MTE2", slot) for slot in range(4)] + [("M", "MTE1", 0), ("M", "MTE1", 1)]
    for rows, columns in tile.grid((M // ROUNDS, N), SHARE):
        a1 = tile.alloc((BUFFERS, BM, KA), A.dtype, tile.L1)
        b1 = tile.alloc((BUFFERS, BN, KB), A.dtype, tile.L1)
        a0 = tile.alloc((2, BM, BK), A.dtype, tile.L0A)
        for flag in (*waits, ("FIX", "M", 0)):
            tile.set_flag(*flag)
        for part in tile.steps(M, M // ROUNDS):
            for m in tile.steps(part.start + rows.stop, BM, part.start + rows.start):
                for n in tile.steps(columns.stop, BN, columns.start):
                    width = max(n.size, 0)
                    total = tile.alloc((m, width), tile.float32, tile.L0C)
                    tile.wait_flag("FIX", "M", 0)
                    for k in tile.steps(K, BK):
                        at, slot = k.start, k.index % 2
                        a, b = (k.index // step % BUFFERS for step in STEPS)
                        ka, kb = (k.index % step * BK for step in STEPS)
                        if ka == 0:
                            tile.wait_flag("MTE1", "MTE2", a)
                            tile.copy(A[m, at : at + KA], a1[a, : m.size])
                        if kb == 0:
                            tile.wait_flag("MTE1", "MTE2", 2 + b)
                            tile.copy(Bt[n, at : at + KB], b1[b, :width])
                            tile.set_flag("MTE2", "MTE1", b)
                            tile.wait_flag("MTE2", "MTE1", b)
                        tile.wait_flag("M", "MTE1", slot)
                        tile.copy(a1[a, : m.size, ka : ka + BK], a0[slot, : m.size])
                        b0 = tile.pin(b1[b, :width, kb : kb + BK].T, tile.L0B, buffers=2)
                        if ka == KA - BK:
                            tile.set_flag("MTE1", "MTE2", a)
                        if kb == KB - BK:
                            tile.set_flag("MTE1", "MTE2", 2 + b)
                        tile.set_flag("MTE1", "M", slot)
                        tile.wait_flag("MTE1", "M", slot)
                        if k.index == 0:
                            total[...] = a0[slot, : m.size] @ b0
                        else:
                            total += a0[slot, : m.size] @ b0
                        tile.set_flag("M", "MTE1", slot)
                    tile.set_flag("M", "FIX", 0)
                    tile.wait_flag("M", "FIX", 0)
                    tile.copy(total, C[m, n])
                    tile.set_flag("FIX", "M", 0)
        for flag in (*waits, ("FIX", "M", 0)):
            tile.wait_flag(*flag)
