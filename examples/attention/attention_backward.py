"""The gradients of attention. A block owns some keys, and adds its part of dQ atomically."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def attention_backward(
    Q, K, V, dOut, Lse, Delta, dQ, dK, dV, BM: tile.Const = 64, BN: tile.Const = 96
):
    """From the forward pass: `Lse`, the log of each softmax's sum, and `Delta`, sum(Out * dOut)."""
    heads, length, depth = Q.shape
    for h, n in tile.grid((heads, length), (None, BN)):
        k, v = K[h, n], V[h, n]
        dk, dv = tile.zeros((n, depth), tile.float32), tile.zeros((n, depth), tile.float32)
        for m in tile.steps(length, BM):
            q, d_out = Q[h, m], dOut[h, m]
            weights = tile.exp((q @ k.T) * depth**-0.5 - Lse[h, m, None])
            d_scores = (weights * (d_out @ v.T - Delta[h, m, None]) * depth**-0.5).astype(Q.dtype)
            dv += weights.astype(Q.dtype).T @ d_out
            dk += d_scores.T @ q
            tile.atomic_add(dQ, (h, m), d_scores @ k)
        dK[h, n], dV[h, n] = dk, dv


TILES_950 = {"BN": 64}  # the defaults are tuned for A2 and A3


def reference(q, k, v, d_out):
    scores = q @ k.mT / np.sqrt(q.shape[-1])
    lse = np.log(np.exp(scores).sum(-1))
    weights = np.exp(scores - lse[..., None])
    delta = (weights @ v * d_out).sum(-1)
    d_scores = weights * (d_out @ v.mT - delta[..., None]) / np.sqrt(q.shape[-1])
    return (lse, delta), (d_scores @ k, d_scores.mT @ q, weights.mT @ d_out)


def specs(heads="heads", length="length", depth=128):
    x, row = tile.Spec((heads, length, depth), "float16"), tile.Spec((heads, length), "float32")
    return x, x, x, x, row, row, tile.Spec((heads, length, depth), "float32"), x, x


def test(examples=20, target="a2"):
    """The saved sums must fit the inputs, so this draws sizes and makes its own arrays."""
    from hypothesis import given, settings

    program = attention_backward.compile(*specs(depth=32), target=target)

    @settings(max_examples=examples, deadline=None)
    @given(tile.testing.sizes(max_size=3), tile.testing.sizes(64, 96))
    def gradients_match(heads, length):
        inputs = np.float16(np.random.default_rng(length).normal(size=(4, heads, length, 32)))
        saved, expected = reference(*np.float64(inputs))
        found = [np.zeros((heads, length, 32), dtype) for dtype in ("f4", "f2", "f2")]
        program(*inputs, *np.float32(saved), *found)
        np.testing.assert_allclose(found, expected, rtol=5e-3, atol=5e-3)

    gradients_match()
    return f"attention_backward passed on {target}"


if __name__ == "__main__":
    print(test())
