"""Estimate plain kernels against published hand schedules.

    python benchmarks/tuned_code.py [--tune]

Prints the table of docs/results/generated-code.md. With `--tune` the tiles are searched for, which
takes minutes.
"""

from __future__ import annotations

import sys

import validate_time

import tilelang_ascend as tile

INF = float("inf")


@tile.kernel
def matmul(A, Bt, C, BM: tile.Const = 128, BN: tile.Const = 256, BK: tile.Const = 256):
    for m, n in tile.grid(C.shape, (BM, BN)):
        acc = tile.zeros((m, n), tile.float32)
        for k in tile.steps(A.shape[1], BK):
            acc += A[m, k] @ Bt[n, k].T
        C[m, n] = acc


@tile.kernel
def whole_matmul(A, Bt, C):
    C[...] = A[...] @ Bt[...].T


@tile.kernel
def attention(Q, K, V, Out, BM: tile.Const = 128, BN: tile.Const = 128):
    """All heads share one head of keys and values."""
    H, S, D = Q.shape
    for h, m in tile.grid((H, S), (None, BM)):
        q = Q[h, m, :]
        peak = tile.full((m, 1), -INF, tile.float32)
        total = tile.zeros((m, 1), tile.float32)
        acc = tile.zeros((m, D), tile.float32)
        for n in tile.steps(S, BN):
            scores = (q @ K[0, n, :].T) * D**-0.5
            new_peak = tile.maximum(peak, tile.max(scores, axis=1, keepdims=True))
            weights = tile.exp(scores - new_peak)
            decay = tile.exp(peak - new_peak)
            total = total * decay + tile.sum(weights, axis=1, keepdims=True)
            acc = acc * decay + weights.astype(V.dtype) @ V[0, n, :]
            peak = new_peak
        Out[h, m, :] = acc / total


@tile.kernel
def whole_attention(Q, K, V, Out):
    scores = (Q[...] @ K[...].mT) * Q.shape[-1] ** -0.5
    weights = tile.exp(scores - tile.max(scores, axis=-1, keepdims=True))
    Out[...] = (weights / tile.sum(weights, axis=-1, keepdims=True)).astype(V.dtype) @ V[...]


def heads(count, length, dtype):
    own, shared = (tile.Spec((n, length, 128), dtype) for n in (count, 1))
    return own, shared, shared, own


# By the name of the published row: the tiled kernel, its twin on whole tensors, and the arguments.
CASES = {
    "GEMM 6144 to float32": (
        matmul,
        whole_matmul,
        [tile.Spec((6144, 6144), dtype) for dtype in ("float16", "float16", "float32")],
    ),
    "attention 32768, expert script": (attention, whole_attention, heads(12, 32768, "float16")),
    "attention 131072, rolling, fused registers": (
        attention,
        whole_attention,
        heads(1, 131072, "bfloat16"),
    ),
}
TILES = dict(
    zip(CASES, [{"BM": 128, "BN": 256, "BK": 512}, {"BM": 256, "BN": 512}, {"BM": 128, "BN": 256}])
)


def main() -> None:
    print("| Hand schedule | Target | Published, us | Its estimate | Tiles | Ours ", end="")
    print("| Ours / published | Ours / its estimate | Whole tensors / ours |")
    print("|-|-|-:|-:|-|-:|-:|-:|-:|")
    for row in (row for row in validate_time.published_rows() if row.name in CASES):
        tiled, whole, specs = CASES[row.name]
        tiles = TILES[row.name]
        if "--tune" in sys.argv:
            tiles = tile.tune(tiled, *specs, target=row.target, progress=False).best
        ours = tiled.compile(*specs, target=row.target, **tiles).estimate().seconds * 1e6
        theirs = row.estimate().seconds * 1e6
        automatic = whole.compile(*specs, target=row.target).estimate().seconds * 1e6
        cells = [
            f"{row.published:,.0f}",
            f"{theirs:,.0f}",
            " x ".join(map(str, tiles.values())),
        ]
        cells += [
            f"{ours:,.0f}",
            *(f"{x:.2f}" for x in (ours / row.published, ours / theirs, automatic / ours)),
        ]
        print(f"| {' | '.join([row.name, row.target, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
