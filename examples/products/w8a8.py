"""A product of int8, with a scale for each token and each output channel."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def w8a8(
    X,
    W,
    TokenScales,
    ChannelScales,
    Out,
    BM: tile.Const = 256,
    BN: tile.Const = 128,
    BK: tile.Const = 512,
):
    for m, n in tile.grid(Out.shape, (BM, BN)):
        acc = tile.zeros((m, n), tile.int32)
        for k in tile.steps(X.shape[1], BK):
            acc += X[m, k] @ W[n, k].T
        Out[m, n] = acc.astype(tile.float32) * TokenScales[m, None] * ChannelScales[n]


TILES_950 = {"BN": 256, "BK": 256}  # the defaults are tuned for A2 and A3


def reference(x, w, token_scales, channel_scales):
    return np.float64(x) @ np.float64(w).T * token_scales[:, None] * channel_scales


DEPTH = tile.Size("k", min=1)


def specs(m="m", n="n", k=DEPTH):
    x, w = tile.Spec((m, k), "int8"), tile.Spec((n, k), "int8")
    return (
        x,
        w,
        tile.Spec((m,), "float32"),
        tile.Spec((n,), "float32"),
        tile.Spec((m, n), "bfloat16"),
    )


def test(examples=20, target="a2"):
    signature = "m k: int8, n k: int8, m, n -> m n: bfloat16"
    return tile.testing.check(
        w8a8,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        max_size=600,
    )


if __name__ == "__main__":
    print(test())
