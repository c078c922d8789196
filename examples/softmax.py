"""Softmax over rows: each block keeps a few whole rows in UB."""

import numpy as np

import tilelang_ascend as tile


@tile.kernel
def softmax(X, Out, ROWS: tile.Const = 8):
    for m in tile.grid(X.shape[0], ROWS):
        x = X[m, :].astype(tile.float32)
        e = tile.exp(x - tile.max(x, axis=1, keepdims=True))
        Out[m, :] = e / tile.sum(e, axis=1, keepdims=True)


def reference(x):
    x = x.astype(np.float64)
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def main():
    x = np.random.default_rng(0).standard_normal((2001, 1001), np.float32)
    out = np.empty_like(x)
    print(softmax(x, out))
    np.testing.assert_allclose(out, reference(x), rtol=1e-5)


if __name__ == "__main__":
    main()
