"""A linear layer on the Cube, with its bias and GELU on the Vector cores."""

import numpy as np

import tilelang_ascend as tile


def gelu(x):
    return 0.5 * x * (1 + tile.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


@tile.kernel
def linear_gelu(X, W, Bias, Out, BM: tile.Const = 128, BN: tile.Const = 128, BK: tile.Const = 256):
    M, K = X.shape
    for m, n in tile.grid((M, W.shape[1]), (BM, BN)):
        acc = tile.zeros((m, n), tile.float32)
        for k in tile.steps(K, BK):
            acc += X[m, k] @ W[k, n]
        Out[m, n] = gelu(acc + Bias[n])


def reference(x, w, bias):
    y = x.astype(np.float64) @ w.astype(np.float64) + bias
    return 0.5 * y * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 600)).astype(np.float16)
    w = (rng.standard_normal((600, 500)) / 25).astype(np.float16)
    bias, out = rng.standard_normal(500, np.float32), np.empty((300, 500), np.float16)
    print(linear_gelu(x, w, bias, out))
    np.testing.assert_allclose(out, reference(x, w, bias), 2e-3, 1e-4)


if __name__ == "__main__":
    main()
