"""A product in MXFP8 on the 950, whose Cube applies a power of two for each 32 elements of k."""

import numpy as np

import tilelang_ascend as tile

TARGETS = ["950"]


@tile.kernel
def mxfp8(
    A, AScales, B, BScales, Out, BM: tile.Const = 256, BN: tile.Const = 256, BK: tile.Const = 256
):
    for m, n in tile.grid(Out.shape, (BM, BN)):
        acc = tile.zeros((m, n), tile.float32)
        for k in tile.steps(A.shape[1], BK):
            groups = slice(k.start // 32, k.stop // 32)
            acc += tile.scaled_matmul(A[m, k], AScales[m, groups], B[k, n], BScales[groups, n])
        Out[m, n] = acc


def reference(a, a_scales, b, b_scales):
    return (a * np.repeat(a_scales, 32, axis=1)) @ (b * np.repeat(b_scales, 32, axis=0))


def specs(m="m", n=8192, k=8192):
    a, b = tile.Spec((m, k), tile.float8_e4m3), tile.Spec((k, n), tile.float8_e4m3)
    a_scales, b_scales = (tile.Spec(s, tile.float8_e8m0) for s in ((m, k // 32), (k // 32, n)))
    return a, a_scales, b, b_scales, tile.Spec((m, n), "bfloat16")


def test(examples=20, target="950"):
    signature = "m g*32, m g: float8_e8m0, g*32 n*2, g n*2: float8_e8m0 -> m n*2: float32"
    return tile.testing.check(
        mxfp8,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="float8_e4m3",
        max_size={"g": 20, "m": 300, "n": 150},
    )


if __name__ == "__main__":
    print(test())
