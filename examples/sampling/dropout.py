"""Dropout with no stored mask: the backward pass draws the same numbers from the same seed."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def dropout(X, seed, Out, RATE: tile.Const = 0.1, BLOCK: tile.Const = 3072):
    for n in tile.grid(X.shape[0], BLOCK):
        kept = tile.random(seed, tile.arange(n)) >= RATE
        Out[n] = tile.where(kept, X[n].astype(tile.float32) / (1 - RATE), 0)


def reference(x, seed, RATE=0.1):
    return np.where(tile.random(seed, np.arange(len(x), dtype=np.int32)) >= RATE, x / (1 - RATE), 0)


def specs(count="count"):
    return tile.Spec((count,), "bfloat16"), 1234, tile.Spec((count,), "bfloat16")


def test(examples=20, target="a2"):
    signature = "n, int -> n"
    return tile.testing.check(
        dropout,
        signature,
        reference=reference,
        examples=examples,
        targets=target,
        layouts=["dense"],
        dtype="bfloat16",
    )


if __name__ == "__main__":
    print(test())
