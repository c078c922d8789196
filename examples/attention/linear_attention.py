"""Causal linear attention as a scan over chunks. A state sums `k.T @ v` of the earlier ones."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def linear_attention(Q, K, V, Out, CHUNK: tile.Const = 64):
    heads, length, depth = Q.shape
    for h in tile.grid(heads):
        state = tile.zeros((depth, V.shape[2]), tile.float32)
        for c in tile.steps(length, CHUNK):
            q, k, v = Q[h, c], K[h, c], V[h, c]
            causal = tile.arange(c)[:, None] >= tile.arange(c)[None, :]
            inside = tile.where(causal, q @ k.T, 0).astype(V.dtype)
            Out[h, c] = inside @ v + q @ state.astype(Q.dtype)
            state += k.T @ v


def reference(q, k, v):
    return np.tril(q @ k.mT) @ v


def specs(heads="heads", length="length"):
    return (tile.Spec((heads, length, 128), "bfloat16"),) * 4


def test(examples=20, target="a2"):
    signature = "h s 32, h s 32, h s 16 -> h s 16"
    return tile.testing.check(
        linear_attention,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="bfloat16",
        max_size={"h": 3},
    )


if __name__ == "__main__":
    print(test())
