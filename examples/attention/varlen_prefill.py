"""Causal attention over sequences of any lengths, packed end to end."""

import numpy as np

import tilelang_ascend as tile

INF = float("inf")


@tile.kernel
def varlen_prefill(Q, K, V, Starts, Out, BM: tile.Const = 128, BN: tile.Const = 256):
    _, heads, depth = Q.shape
    for b, h in tile.grid((Starts.shape[0] - 1, heads)):
        first = Starts[b]
        for m in tile.steps(Starts[b + 1], BM, start=first):
            q = Q[m, h]
            peak = tile.full((m, 1), -INF, tile.float32)
            total = tile.zeros((m, 1), tile.float32)
            acc = tile.zeros((m, depth), tile.float32)
            for n in tile.steps(m.stop, BN, start=first):
                scores = (q @ K[n, h].T) * depth**-0.5
                if n.stop > m.start + 1:  # only the tiles on the diagonal need a mask
                    visible = tile.arange(m)[:, None] >= tile.arange(n)[None, :]
                    scores = tile.where(visible, scores, -INF)
                new_peak = tile.maximum(peak, scores.max(axis=1, keepdims=True))
                weights, decay = tile.exp(scores - new_peak), tile.exp(peak - new_peak)
                total = total * decay + weights.sum(axis=1, keepdims=True)
                acc = acc * decay + weights.astype(V.dtype) @ V[n, h]
                peak = new_peak
            Out[m, h] = acc / total


TILES_950 = {"BN": 128}  # the defaults are tuned for A2 and A3


def reference(q, k, v, starts):
    sequence = np.searchsorted(starts, np.arange(len(q)), "right")
    visible = np.tril(sequence[:, None] == sequence)
    scores = np.where(visible, np.einsum("mhd,nhd->hmn", q, k) / np.sqrt(q.shape[-1]), -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    return np.einsum("hmn,nhd->mhd", weights / weights.sum(-1, keepdims=True), v)


def specs(tokens="tokens", starts="starts"):
    x = tile.Spec((tokens, 32, 128), "float16")
    return x, x, x, tile.Spec((starts,), "int32"), x


def test(examples=20, target="a2"):
    signature = "t 2 32, t 2 32, t 2 32, b+1 = offsets(t) -> t 2 32"
    return tile.testing.check(
        varlen_prefill,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="float16",
        min_size={"b": 1},
        max_size={"b": 4, "t": 300},
    )


if __name__ == "__main__":
    print(test())
