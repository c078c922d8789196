"""Attention on whole tensors: one walk with a running maximum, and scores that are never whole."""

import numpy as np
import pytest
from flash_attention import attention
from support import TARGETS, matches_eager, normal

import tilelang_ascend as tile

f16, f32, INF = np.float16, np.float32, float("inf")


def softmax(x):
    weights = tile.exp(x - tile.max(x, axis=-1, keepdims=True))
    return weights / tile.sum(weights, axis=-1, keepdims=True)


def plain(q, k, v):
    return softmax((q @ k.mT) * q.shape[-1] ** -0.5).astype(v.dtype) @ v


def divided_last(q, k, v):
    scores = (q * 0.125).astype(k.dtype) @ k.mT
    weights = tile.exp2((scores - tile.max(scores, axis=-1, keepdims=True)) * 1.4427)
    return (1 / tile.sum(weights, axis=-1, keepdims=True)) * (weights.astype(v.dtype) @ v)


def gaps(q, k):
    return tile.arange(q.shape[-2])[:, None] - tile.arange(k.shape[-2])[None, :]


def causal(q, k, v):
    scores = tile.where(gaps(q, k) >= 0, (q @ k.mT) * q.shape[-1] ** -0.5, -INF)
    return softmax(scores).astype(v.dtype) @ v


def windowed(q, k, v):
    """The first tiles of most rows are masked, and the scores are capped."""
    hidden = (gaps(q, k) < 0) | (gaps(q, k) > 70)
    return softmax(tile.where(hidden, -INF, tile.tanh(q @ k.mT) * 5)).astype(v.dtype) @ v


def grouped(q, k, v):
    heads, length, width = q.shape
    mixed = plain(q.reshape(1, heads, length, width), k[None, :1], v[None, :1])
    return mixed.reshape(heads, length, v.shape[-1])


def across_rows(q, k, v):
    """The maximum is along the other axis, so this is no chain."""
    scores = (q @ k.mT) * 0.1
    return tile.exp(scores - tile.max(scores, axis=-2, keepdims=True)).astype(v.dtype) @ v


def squared(q, k, v):
    """The weights are not proportional to the exponential, so this is no chain."""
    weights = softmax((q @ k.mT) * 0.1)
    return (weights * weights).astype(v.dtype) @ v


@tile.kernel
def whole(Q, K, V, Out, F: tile.Const):
    Out[...] = F(Q[...], K[...], V[...])


def arguments(heads, rows, keys, width=32):
    q, (k, v) = normal(f16, heads, rows, width), normal(f16, 2, heads, keys, width)
    return q, k, v, np.empty((heads, rows, width), f32)


def launches(report):
    return len(report.to_dict()["launches"])


@pytest.mark.parametrize(
    ("form", "target"),
    [
        *((plain, t) for t in TARGETS),
        *((f, "a2") for f in (divided_last, causal, windowed, grouped)),
    ],
)
def test_one_launch(form, target):
    report = matches_eager(whole, *arguments(1, 530, 530), tolerance=3e-3, target=target, F=form)
    assert launches(report) == 1


@pytest.mark.parametrize("shape", [(3, 32, 32), (2, 1, 300), (1, 5, 1)])
def test_small_shapes(shape):
    matches_eager(whole, *arguments(*shape), tolerance=3e-3, F=plain)


@pytest.mark.parametrize("form", [across_rows, squared])
def test_what_is_no_chain_goes_through_memory(form):
    assert launches(matches_eager(whole, *arguments(1, 300, 300), tolerance=5e-3, F=form)) > 1


@pytest.mark.parametrize("rows", [1, 20])
def test_few_rows_divide_the_keys_between_cores(rows):
    args = arguments(2, rows, 5000)
    report = matches_eager(whole, *args, tolerance=3e-3, F=plain)
    assert report.to_dict()["launches"][0]["blocks"] >= 8
    assert "divided between" in whole.compile(*args, F=plain).explain()


def test_weights_that_are_wanted_too_are_stored():
    @tile.kernel
    def both(Q, K, V, Out, Weights):
        weights = softmax(Q[...] @ K[...].mT)
        Weights[...] = weights
        Out[...] = weights.astype(V.dtype) @ V[...]

    matches_eager(both, *arguments(1, 300, 300), np.empty((1, 300, 300), f32), tolerance=3e-3)


@pytest.mark.parametrize(
    ("target", "form", "tiles"),
    [("a3", causal, (256, 512)), ("950", plain, (128, 256))],
)
def test_it_is_as_fast_as_the_kernel_tiled_by_hand(target, form, tiles):
    specs = [tile.Spec((12, 4096, 128), f16)] * 4
    consts = {"BM": tiles[0], "BN": tiles[1], "CAUSAL": form is causal}
    by_hand = attention.compile(*specs, target=target, **consts).estimate()
    assert whole.compile(*specs, target=target, F=form).estimate().seconds < 1.1 * by_hand.seconds


def test_a_product_with_few_tiles_divides_its_inner_axis():
    @tile.kernel
    def product(A, B, C):
        C[...] = A[...] @ B[...]

    a, b, c = (tile.Spec(shape, f16) for shape in [(256, 32768), (32768, 256), (256, 256)])
    assert "6 cores divide the inner axis" in product.compile(a, b, c).explain()
