"""Sorting, flipping and taking, against NumPy, with tails, ties and NaN."""

import ml_dtypes
import numpy as np
import pytest
from support import TARGETS, assert_close, integers, matches_eager, normal, vendor_verifies

import tilelang_ascend as tile

FLOATS = [np.float32, np.float16, ml_dtypes.bfloat16]
INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64]


def keys(dtype, *shape):
    """Many ties, and the ends of the type."""
    random = np.random.default_rng(0)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        pool = random.integers(limits.min, limits.max - 1, 12, dtype)
        pool = np.array([*pool, *(pool + 1), limits.min, limits.max, 0], dtype)
    else:
        pool = np.array([*random.standard_normal(12), np.nan, np.inf, -np.inf, 0], dtype)
    return random.choice(pool, shape)


def order_of(x, axis, descending):
    """By Python's stable sort."""

    def line(values):
        key = [(v != v, v if v == v else 0) for v in values.tolist()]
        return sorted(range(len(key)), key=key.__getitem__, reverse=descending)

    return np.apply_along_axis(line, axis, x if x.dtype.kind in "iub" else x.astype(np.float32))


@tile.kernel
def sort_tiles(X, Values, Order, AXIS: tile.Const, DOWN: tile.Const):
    for m, n in tile.grid(X.shape, (16, 64)):
        Values[m, n] = tile.sort(X[m, n], AXIS, DOWN)
        Order[m, n] = tile.argsort(X[m, n], AXIS, descending=DOWN)


@pytest.mark.parametrize(
    "dtype, axis, descending, target",
    [
        *((t, 1, at % 2 == 0, TARGETS[at // 2 % 2]) for at, t in enumerate(FLOATS + INTEGERS)),
        (np.float32, 1, False, "950"),
        (np.float16, 0, True, "a2"),
        (np.int64, 0, False, "950"),
        (ml_dtypes.float8_e5m2, 1, True, "950"),
    ],
)
def test_sort_is_stable_and_nan_is_largest(dtype, axis, descending, target):
    x = keys(dtype, 16, 101) if axis == 0 else keys(dtype, 21, 64)[:, :50]
    values, order = np.zeros_like(x), np.zeros(x.shape, np.int32)
    consts = {"AXIS": axis, "DOWN": descending, "target": target}
    matches_eager(sort_tiles, x, values, order, tolerance=0, **consts)
    np.testing.assert_array_equal(order, order_of(x, axis, descending))
    assert_close(values, np.take_along_axis(x, order, axis))
    vendor_verifies(sort_tiles.compile(x, values, order, **consts).mlir(), target)


@tile.kernel
def best(X, Values, Order, ROWS: tile.Const = 4):
    for m in tile.grid(X.shape[0], ROWS):
        Values[m], Order[m] = tile.topk(X[m], Values.shape[1])


@pytest.mark.parametrize("length, rows", [(5, 4), (250, 4), (10_000, 1)])
def test_topk_prefers_the_earlier(length, rows):
    x = keys(np.float32, 3, length)
    values, order = np.zeros((3, 5), np.float32), np.zeros((3, 5), np.int32)
    matches_eager(best, x, values, order, ROWS=rows)
    np.testing.assert_array_equal(order, order_of(x, 1, True)[:, :5])


def test_a_sort_needs_scratch():
    x, order = tile.Spec((1, 10_000), tile.float32), tile.Spec((1, 10_000), tile.int32)

    @tile.kernel
    def whole_rows(X, Order):
        for m in tile.grid(X.shape[0], 1):
            Order[m] = tile.argsort(X[m])

    with pytest.raises(tile.CapacityError, match="argsort"):
        whole_rows.compile(x, order)


@tile.kernel
def take(X, Indices, Out, AXIS: tile.Const = 1):
    for m in tile.grid(X.shape[0], 8):
        Out[m] = tile.take_along_axis(X[m], Indices[m], AXIS)


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.int64, np.bool_])
@pytest.mark.parametrize("target, index", [("a2", np.int64), ("950", np.int16)])
def test_take_along_axis(dtype, index, target):
    x = keys(dtype, 11, 20) if dtype is not np.bool_ else normal(np.float32, 11, 20) > 0
    indices, out = integers(index, -20, 20, 11, 7), np.zeros((11, 7), dtype)
    take(x, indices, out, target=target)
    assert_close(out, np.take_along_axis(x, indices, 1))
    vendor_verifies(take.compile(x, indices, out, target=target).mlir(), target)


@pytest.mark.parametrize("stray", [20, -21, 2**32])
def test_an_index_outside_the_axis_is_found_on_any_run(stray):
    x, indices = normal(np.float32, 11, 20), integers(np.int64, 0, 20, 11, 7)
    take(x, indices, out := np.zeros((11, 7), np.float32))
    indices[9, 3] = stray
    with pytest.raises(tile.AccessError, match=r"(?s)outside an axis of size 20.*take_along_axis"):
        take(x, indices, out)


@pytest.mark.parametrize("target", TARGETS)
def test_routing_after_a_product_uses_both_vector_cores(target):
    @tile.kernel
    def route(X, W, Weights):
        for m in tile.grid(X.shape[0], 32):
            scores = X[m] @ W[:]
            chosen = tile.argsort(tile.flip(scores, 1), descending=True)
            Weights[m] = tile.take_along_axis(scores, chosen)

    x, w = integers(np.float16, -3, 4, 50, 16), integers(np.float16, -3, 4, 16, 24)
    out = np.zeros((50, 24), np.float32)
    matches_eager(route, x, w, out, target=target)
    assert "get_sub_block_idx" in route.compile(x, w, out, target=target).mlir()


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: tile.topk(x, -1)[0], "whole number from 0 up"),
        (lambda x: tile.sort(x, 2), "axis 2 is out of range"),
        (lambda x: tile.take_along_axis(x, x), "needs integer indices"),
        (lambda x: tile.take_along_axis(x, tile.arange(4)), "with as many axes"),
    ],
)
def test_wrong_use_is_refused(function, message):
    @tile.kernel
    def apply(X):
        for m in tile.grid(4, 4):
            X[m] = function(X[m])

    with pytest.raises(tile.CompileError, match=message):
        apply.compile(tile.Spec((4, 4), tile.float32))


@pytest.mark.needs("vendor")
def test_padding_for_huaweis_compiler_never_reaches_a_result():
    @tile.kernel
    def ragged(X, Up, Down):
        for n in tile.grid(X.shape[1], 64):
            x = tile.flip(X[:, n], 1)
            Up[:, n] = tile.take_along_axis(x, tile.argsort(x))
            Down[:, n] = tile.argsort(x, descending=True)

    x, options = keys(np.float32, 4, 101), tile.Options(backend="bishengir")
    matches_eager(ragged, x, np.zeros_like(x), np.zeros(x.shape, np.int32), options=options)
