"""Multi-head latent attention: all heads read one latent, which is both key and value."""

import numpy as np

import tilelang_ascend as tile

INF = float("inf")


@tile.kernel
def mla_decode(Q, QRope, Latent, KRope, Lengths, Out, HEADS: tile.Const = 64, BN: tile.Const = 128):
    batch, heads, rank = Q.shape
    scale = (rank + QRope.shape[2]) ** -0.5
    for b, h in tile.grid((batch, heads), (None, HEADS)):
        q, q_rope = Q[b, h], QRope[b, h]
        peak = tile.full((h, 1), -INF, tile.float32)
        total = tile.zeros((h, 1), tile.float32)
        acc = tile.zeros((h, rank), tile.float32)
        for n in tile.steps(Lengths[b], BN):
            scores = (q @ Latent[b, n].T + q_rope @ KRope[b, n].T) * scale
            new_peak = tile.maximum(peak, scores.max(axis=1, keepdims=True))
            weights, decay = tile.exp(scores - new_peak), tile.exp(peak - new_peak)
            total = total * decay + weights.sum(axis=1, keepdims=True)
            acc = acc * decay + weights.astype(Latent.dtype) @ Latent[b, n]
            peak = new_peak
        Out[b, h] = acc / tile.maximum(total, 1)  # an empty sequence gives zeros


def reference(q, q_rope, latent, k_rope, lengths):
    out = np.zeros(q.shape)
    for b in np.flatnonzero(lengths):
        keys = np.hstack([latent[b], k_rope[b]])[: lengths[b]]
        scores = np.hstack([q[b], q_rope[b]]) @ keys.T / np.sqrt(keys.shape[1])
        weights = np.exp(scores - scores.max(1, keepdims=True))
        out[b] = weights / weights.sum(1, keepdims=True) @ latent[b, : lengths[b]]
    return out


def specs(batch="batch", longest="longest"):
    q, q_rope, latent, k_rope = (
        tile.Spec((batch, rows, width), "float16") for rows in (128, longest) for width in (512, 64)
    )
    return q, q_rope, latent, k_rope, tile.Spec((batch,), "int32"), q


def test(examples=20, target="a2"):
    signature = "b h 64, b h 16, b s 64, b s 16, b = lengths(s) -> b h 64"
    return tile.testing.check(
        mla_decode,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="float16",
        max_size={"b": 3, "h": 40, "s": 300},
    )


if __name__ == "__main__":
    print(test())
