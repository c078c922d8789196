"""Sorts, takes, random numbers and quantised products in kernels with no grid."""

import ml_dtypes
import numpy as np
import pytest
from support import integers, matches_eager, normal

import tilelang_ascend as tile

f16, f32, i32 = np.float16, np.float32, np.int32


@tile.kernel
def whole(X, Y, Out, F: tile.Const):
    Out[...] = F(X, Y)


def scheduled(kernel, *args, target="a2", tolerance=1e-5, **consts):
    matches_eager(kernel, *args, target=target, tolerance=tolerance, **consts)
    explanation = kernel.compile(*args, target=target, **consts).explain()
    assert "runs as one block" not in explanation
    return explanation


# The shape of the result, and how it comes from floats and from indices below 200.
CASES = {
    "sort": ((700, 200), lambda x, y: tile.sort(x * 2) + 1),
    "argsort down columns": ((700, 200), lambda x, y: tile.argsort(y, 0, descending=True)),
    "topk": ((700, 4), lambda x, y: (best := tile.topk(x, 4))[0] + best[1]),
    "take": ((700, 3), lambda x, y: tile.take_along_axis(tile.exp(x), y[:, :3] - 200, 1)),
    "permute": ((700, 200), lambda x, y: tile.take_along_axis(x, tile.argsort(y))),
    "flip": ((700, 200), lambda x, y: tile.flip(x) - tile.flip(y, 1)),
    "products": ((700, 200), lambda x, y: tile.cumprod(y | 1, 1) % 7 + tile.prod(y | 1, 0) % 5),
    "dropout": ((700, 200), lambda x, y: tile.where(tile.random(5, y) < 0.5, x, 0)),
    "view": ((700, 400), lambda x, y: x.view(tile.uint16)),
}


@pytest.mark.parametrize("number, name", list(enumerate(CASES)))
def test_what_does_not_fit_one_core_is_tiled(number, name):
    shape, function = CASES[name]
    x, y = normal(f32, 700, 200), integers(i32, 0, 200, 700, 200)
    scheduled(whole, x, y, np.zeros(shape, f32), F=function, target=["a2", "950"][number % 2])


def test_topk_of_a_vocabulary():
    x = normal(f32, 3, 50_257)
    scheduled(whole, x, x, np.zeros((3, 40), i32), F=lambda x, y: tile.topk(x, 40)[1])


@pytest.mark.parametrize(
    "length, function, target",
    [
        (12_003, lambda x, y: tile.argsort(x, descending=True), "a2"),
        (5_000, lambda x, y: tile.sort(x), "950"),
    ],
)
def test_rows_that_do_not_fit_are_sorted_stably(length, function, target):
    x = np.round(normal(f32, 2, length) * 20)
    x[0, ::97], x[1, ::89] = np.nan, -np.inf
    scheduled(whole, x, x, np.zeros_like(x), F=function, target=target)


def test_four_bit_weights_with_a_scale_for_each_group():
    @tile.kernel
    def w4a16(X, W, Scales, Out):
        weights = W.astype(tile.float16).reshape(-1, 64, W.shape[1]) * Scales[:, None, :]
        Out[...] = X @ weights.reshape(W.shape)

    w = integers(np.int8, -8, 8, 512, 300).astype(ml_dtypes.int4)
    given = normal(f16, 20, 512), w, normal(f16, 8, 300), np.zeros((20, 300), f32)
    scheduled(w4a16, *given, tolerance=1e-3)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn])
def test_quantise_and_multiply(dtype):
    @tile.kernel
    def linear(X, B, SB, Out):
        x = X.reshape(X.shape[0], -1, 32)
        scale = (tile.abs(x).max(2) / 6).astype(tile.float8_e8m0, "ceil")
        a = (x / scale[:, :, None]).astype(B.dtype).reshape(X.shape)
        Out[...] = tile.maximum(tile.scaled_matmul(a, scale, B, SB), 0)

    scales = (2.0 ** integers(int, -2, 2, 40, 300)).astype(ml_dtypes.float8_e8m0fnu)
    given = normal(f32, 150, 1280), normal(dtype, 1280, 300), scales, np.zeros((150, 300), f32)
    scheduled(linear, *given, target="950", tolerance=1e-3)
