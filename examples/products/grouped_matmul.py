"""The experts' products of an MoE layer. Tokens are sorted by expert, and `Starts` says where."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def grouped_matmul(
    X, W, Starts, Out, BM: tile.Const = 128, BN: tile.Const = 256, BK: tile.Const = 256
):
    for e, n in tile.grid((W.shape[0], W.shape[2]), (None, BN)):
        for m in tile.steps(Starts[e + 1], BM, start=Starts[e]):
            acc = tile.zeros((m, n), tile.float32)
            for k in tile.steps(X.shape[1], BK):
                acc += X[m, k] @ W[e, k, n]
            Out[m, n] = acc


TILES_950 = {"BM": 256}  # the defaults are tuned for A2 and A3


def reference(x, w, starts):
    return np.vstack([rows @ weights for rows, weights in zip(np.split(x, starts[1:-1]), w)])


def specs(tokens="tokens", experts=32, k=7168, n=4096):
    x, w = tile.Spec((tokens, k), "bfloat16"), tile.Spec((experts, k, n), "bfloat16")
    return x, w, tile.Spec((experts + 1,), "int32"), tile.Spec((tokens, n), "bfloat16")


def test(examples=20, target="a2"):
    signature = "t k, e k n, e+1 = offsets(t) -> t n"
    return tile.testing.check(
        grouped_matmul,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="bfloat16",
        min_size={"e": 1},
        max_size={"e": 4, "t": 300, "k": 300, "n": 300},
    )


if __name__ == "__main__":
    print(test())
