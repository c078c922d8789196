"""Adds the residual, normalises, and quantises each token to int8, in one pass over memory."""

import numpy as np

import tilelang_ascend as tile

EPSILON = 1e-6


@tile.kernel
def add_rms_norm_quantise(X, Residual, Gain, Codes, Scales, ROWS: tile.Const = 1):
    for m in tile.grid(X.shape[0], ROWS):
        x = X[m].astype(tile.float32) + Residual[m].astype(tile.float32)
        Residual[m] = x
        y = x * Gain[:].astype(tile.float32)
        # The norm's factor is the same along a row, so it only changes the row's scale.
        step = tile.maximum(abs(y).max(axis=1, keepdims=True), 1e-30) / 127
        Codes[m] = (y / step).astype(tile.int8, rounding="rint")
        Scales[m] = step[:, 0] * tile.rsqrt((x * x).mean(axis=1) + EPSILON)


def reference(x, residual, gain):
    x = x + residual
    y = x * gain / np.sqrt((x * x).mean(1, keepdims=True) + EPSILON)
    return x, y


def specs(tokens="tokens", width=7168):
    x, codes = tile.Spec((tokens, width), "bfloat16"), tile.Spec((tokens, width), "int8")
    return x, x, tile.Spec((width,), "bfloat16"), codes, tile.Spec((tokens,), "float32")


def test(examples=20, target="a2"):
    """A code may round either way at a tie, so this compares what the codes stand for."""
    from hypothesis import given, settings

    program = add_rms_norm_quantise.compile(*specs(width=200), target=target)

    @settings(max_examples=examples, deadline=None)
    @given(tile.testing.arrays((2, tile.testing.sizes(8), 200), tile.bfloat16))
    def is_within_half_a_step(inputs):
        (x, residual), gain = (
            np.array(inputs, order="C"),
            np.linspace(-2, 2, 200).astype(inputs.dtype),
        )
        total, y = reference(*(array.astype(np.float64) for array in (x, residual, gain)))
        codes, scales = np.zeros(x.shape, np.int8), np.zeros(len(x), np.float32)
        program(x, residual, gain, codes, scales)
        np.testing.assert_allclose(residual.astype(np.float64), total, rtol=2**-7)
        np.testing.assert_allclose(scales, abs(y).max(1) / 127, rtol=1e-5, atol=1e-20)
        assert (abs(codes * scales[:, None] - y) <= 0.501 * scales[:, None]).all()

    is_within_half_a_step()
    return f"add_rms_norm_quantise passed on {target}"


if __name__ == "__main__":
    print(test())
