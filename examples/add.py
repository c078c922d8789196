"""Adds two vectors. The last block is simply shorter."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def add(X, Y, Out, BLOCK: tile.Const = 4096):
    for i in tile.grid(X.shape[0], BLOCK):
        Out[i] = X[i] + Y[i]


def main():
    x, y = np.random.default_rng(0).standard_normal((2, 1_000_003), np.float32)
    out = np.empty_like(x)
    print(add(x, y, out))
    np.testing.assert_array_equal(out, x + y)


if __name__ == "__main__":
    main()
