"""Flash attention: a running softmax, so that the scores never exist as a whole."""

import numpy as np

import tilelang_ascend as tile

INF = float("inf")


@tile.kernel
def attention(Q, K, V, Out, CAUSAL: tile.Const = False, BM: tile.Const = 128, BN: tile.Const = 128):
    H, S, D = Q.shape
    for h, m in tile.grid((H, S), (None, BM)):
        q = Q[h, m, :]
        peak = tile.full((m, 1), -INF, tile.float32)
        total = tile.zeros((m, 1), tile.float32)
        acc = tile.zeros((m, D), tile.float32)
        for n in tile.steps(m.stop if CAUSAL else S, BN):
            scores = (q @ K[h, n, :].T) * D**-0.5
            if CAUSAL:
                visible = tile.arange(m)[:, None] >= tile.arange(n)[None, :]
                scores = tile.where(visible, scores, -INF)
            new_peak = tile.maximum(peak, tile.max(scores, axis=1, keepdims=True))
            weights = tile.exp(scores - new_peak)
            decay = tile.exp(peak - new_peak)
            total = total * decay + tile.sum(weights, axis=1, keepdims=True)
            acc = acc * decay + weights.astype(V.dtype) @ V[h, n, :]
            peak = new_peak
        Out[h, m, :] = acc / total


def reference(q, k, v, causal=False):
    q, k, v = (array.astype(np.float64) for array in (q, k, v))
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(q.shape[1], dtype=bool), scores, -INF)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v


def main():
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 500, 64)).astype(np.float16)
    for causal in (False, True):
        out = np.empty_like(q)
        print(attention(q, k, v, out, CAUSAL=causal, BM=64))
        np.testing.assert_allclose(out, reference(q, k, v, causal), 2e-3, 2e-3)


if __name__ == "__main__":
    main()
