"""Decoding with a paged KV cache. The query heads that share a KV head are one product's rows."""

import numpy as np

import tilelang_ascend as tile

INF = float("inf")


@tile.kernel
def paged_decode(Q, K, V, Pages, Lengths, Out):
    batch, kv_heads, group, depth = Q.shape
    for b, h in tile.grid((batch, kv_heads)):
        q = Q[b, h]
        peak = tile.full((group, 1), -INF, tile.float32)
        total = tile.zeros((group, 1), tile.float32)
        acc = tile.zeros((group, depth), tile.float32)
        for n in tile.steps(Lengths[b], K.shape[1]):
            page = Pages[b, n.index]
            scores = (q @ K[page, : n.size, h].T) * depth**-0.5
            new_peak = tile.maximum(peak, scores.max(axis=1, keepdims=True))
            weights, decay = tile.exp(scores - new_peak), tile.exp(peak - new_peak)
            total = total * decay + weights.sum(axis=1, keepdims=True)
            acc = acc * decay + weights.astype(V.dtype) @ V[page, : n.size, h]
            peak = new_peak
        Out[b, h] = acc / tile.maximum(total, 1)  # an empty sequence gives zeros


def reference(q, k, v, pages, lengths):
    out = np.zeros(q.shape)
    for b in np.flatnonzero(lengths):
        keys, values = (np.concatenate(cache[pages[b]])[: lengths[b]] for cache in (k, v))
        scores = np.einsum("hgd,nhd->hgn", q[b], keys) / np.sqrt(q.shape[-1])
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        out[b] = np.einsum("hgn,nhd->hgd", weights / weights.sum(-1, keepdims=True), values)
    return out


def specs(batch="batch", pages="pages", longest="longest"):
    q, cache = tile.Spec((batch, 8, 8, 128), "float16"), tile.Spec((pages, 128, 8, 128), "float16")
    return q, cache, cache, tile.Spec((batch, longest), "int32"), tile.Spec((batch,), "int32"), q


def test(examples=20, target="a2"):
    signature = "b 2 4 32, p 16 2 32, p 16 2 32, b n < p, b = lengths(n*16) -> b 2 4 32"
    return tile.testing.check(
        paged_decode,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="float16",
        max_size=5,
    )


if __name__ == "__main__":
    print(test())
