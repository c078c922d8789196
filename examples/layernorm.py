"""Layer normalisation, computed in float32 whatever the arguments' type."""

import numpy as np

import tilelang_ascend as tile

EPSILON = 1e-5


@tile.kernel
def layernorm(X, Gain, Bias, Out, ROWS: tile.Const = 8):
    for m in tile.grid(X.shape[0], ROWS):
        x = X[m, :].astype(tile.float32)
        x = x - tile.mean(x, axis=1, keepdims=True)
        x = x * tile.rsqrt(tile.mean(x * x, axis=1, keepdims=True) + EPSILON)
        Out[m, :] = x * Gain[:].astype(tile.float32) + Bias[:].astype(tile.float32)


def reference(x, gain, bias):
    x, gain, bias = (array.astype(np.float64) for array in (x, gain, bias))
    x = x - x.mean(-1, keepdims=True)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * gain + bias


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2001, 771)).astype(tile.bfloat16)
    gain, bias = rng.standard_normal((2, 771)).astype(tile.bfloat16)
    out = np.empty_like(x)
    print(layernorm(x, gain, bias, out))
    np.testing.assert_allclose(out.astype(np.float64), reference(x, gain, bias), 1e-2, 1e-4)


if __name__ == "__main__":
    main()
