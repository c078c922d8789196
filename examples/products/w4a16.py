"""Four-bit weights with a scale for each group of 128 inputs, widened on their way to the Cube."""

import numpy as np

import tilelang_ascend as tile

GROUP = 128


@tile.kernel
def w4a16(X, W, Scales, Out, BM: tile.Const = 128, BN: tile.Const = 256):
    for m, n in tile.grid(Out.shape, (BM, BN)):
        acc = tile.zeros((m, n), tile.float32)
        for k in tile.steps(X.shape[1], GROUP):
            acc += X[m, k] @ (W[k, n].astype(X.dtype) * Scales[k.index, n])
        Out[m, n] = acc


def reference(x, w, scales):
    return x @ (w.astype(np.float64) * np.repeat(scales, GROUP, axis=0))


def specs(m="m", n=8192, k=8192):
    x, w = tile.Spec((m, k), "float16"), tile.Spec((k, n), tile.int4)
    return x, w, tile.Spec((k // GROUP, n), "float16"), tile.Spec((m, n), "float16")


def test(examples=20, target="a2"):
    signature = "m g*128, g*128 n*2: int4, g n*2 -> m n*2: float32"
    return tile.testing.check(
        w4a16,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="float16",
        max_size={"g": 3, "m": 200, "n": 200},
    )


if __name__ == "__main__":
    print(test())
