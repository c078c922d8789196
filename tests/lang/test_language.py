"""Operators, functions and subscripts mean what they mean in NumPy."""

import operator

import numpy as np
import pytest
from support import TARGETS, assert_close, by_rows, integers, matches_eager, normal, vendor_verifies

import tilelang_ascend as tile

FLOATS = [tile.float32, tile.float16, tile.bfloat16]
INTEGERS = [tile.int8, tile.uint8, tile.int16, tile.int32, tile.int64]
ARITHMETIC = ["add", "sub", "mul", "floordiv", "mod", "lt", "ge", "eq", "ne"]


def run(function, x, y, like, target="a2"):
    out = np.zeros_like(like)
    report = matches_eager(by_rows, x, y, out, F=function, target=target)
    return out, report


def vendor_accepts(*args, target, **consts):
    program = by_rows.compile(*args, target=target, **consts)
    for stage in ("hfusion", "hivm"):
        vendor_verifies(program.mlir(stage), target)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS, ids=str)
@pytest.mark.parametrize("target", TARGETS)
def test_operators_match_numpy(dtype, target):
    floating = dtype in FLOATS
    x = normal(dtype, 11, 37) * dtype.type(9) if floating else integers(dtype, -128, 128, 11, 37)
    y = (integers(np.int8, 1, 8, 11, 37) * np.where(np.arange(37) % 2, 1, -1)).astype(dtype)
    names = ARITHMETIC + (["truediv"] if floating else ["and_", "or_", "xor"])

    def all_of_them(a, b):
        out = tile.zeros((a.shape[0], len(names), 37), dtype)
        for at, name in enumerate(names):
            out[:, at] = getattr(operator, name)(a, b)
        return out

    wide = [side.astype(np.float32) if floating else side for side in (x, y)]
    expected = np.stack([getattr(operator, name)(*wide).astype(dtype) for name in names], 1)
    out, _ = run(all_of_them, x, y, expected, target)
    assert_close(out, expected)
    vendor_accepts(x, y, out, F=all_of_them, target=target)


FUNCTIONS = {
    "exp": (lambda x, y: tile.exp(x), lambda x, y: np.exp(x)),
    "log": (lambda x, y: tile.log(tile.abs(x)), lambda x, y: np.log(abs(x))),
    "sqrt": (
        lambda x, y: tile.sqrt(abs(x)) + tile.rsqrt(y * y),
        lambda x, y: abs(x) ** 0.5 + 1 / abs(y),
    ),
    "waves": (
        lambda x, y: tile.sin(x) * tile.cos(y) - tile.tanh(x),
        lambda x, y: np.sin(x) * np.cos(y) - np.tanh(x),
    ),
    "sigmoid": (lambda x, y: tile.sigmoid(x), lambda x, y: 1 / (1 + np.exp(-x))),
    "whole": (
        lambda x, y: tile.floor(x) + tile.ceil(y) * tile.round(x),
        lambda x, y: np.floor(x) + np.ceil(y) * np.round(x),
    ),
    "clip": (lambda x, y: tile.clip(x, -0.5, y), lambda x, y: np.clip(x, -0.5, y)),
    "where": (
        lambda x, y: tile.where((x > 0) & ~(y > x), 2 - x, 1 / y),
        lambda x, y: np.where((x > 0) & ~(y > x), 2 - x, 1 / y),
    ),
    "power": (lambda x, y: x**3 + abs(y) ** x + 2**-x, lambda x, y: x**3 + abs(y) ** x + 2**-x),
    "sum": (lambda x, y: tile.sum(x, 1), lambda x, y: x.sum(1)),
    "mean": (
        lambda x, y: x.mean((1, 2), keepdims=True),
        lambda x, y: x.mean((1, 2), keepdims=True),
    ),
    "extremes": (lambda x, y: tile.max(x, -1) - tile.min(y, 2), lambda x, y: x.max(-1) - y.min(2)),
    "positions": (
        lambda x, y: tile.argmax(x, 2) * 100 + tile.argmin(y, 2),
        lambda x, y: x.argmax(2) * 100 + y.argmin(2),
    ),
    "count": (lambda x, y: tile.sum(x > y, 2), lambda x, y: (x > y).sum(2)),
    "cumsum": (
        lambda x, y: tile.cumsum(x, 2) + tile.cumsum(y, 1),
        lambda x, y: x.cumsum(2) + y.cumsum(1),
    ),
    "slices": (
        lambda x, y: x[:, 1:, 1::2] + y[:, :-1, :5],
        lambda x, y: x[:, 1:, 1::2] + y[:, :-1, :5],
    ),
    "column": (lambda x, y: x[..., 3, None] * y[:, -1:], lambda x, y: x[..., 3, None] * y[:, -1:]),
    "reversed": (
        lambda x, y: x[:, :, ::-1] - y[:, ::-2][:, :1],
        lambda x, y: x[:, :, ::-1] - y[:, ::-2][:, :1],
    ),
    "transpose": (lambda x, y: x.transpose(0, 2, 1) + 1, lambda x, y: x.transpose(0, 2, 1) + 1),
    "reshape": (lambda x, y: x.reshape(-1, 11, 5) * 2, lambda x, y: x.reshape(-1, 11, 5) * 2),
    "gather": (lambda x, y: x[:, :, tile.arange(4) * 3], lambda x, y: x[:, :, np.arange(4) * 3]),
    "concatenate": (
        lambda x, y: tile.concatenate([x[..., 3:], tile.zeros_like(y), y], -1),
        lambda x, y: np.concatenate([x[..., 3:], 0 * y, y], -1),
    ),
    "batched": (lambda x, y: x @ y.mT, lambda x, y: x @ y.mT),
    "vector product": (lambda x, y: x @ tile.full((11,), 0.5), lambda x, y: x @ np.full(11, 0.5)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("target", TARGETS)
def test_functions_match_numpy(name, target, tmp_path):
    function, reference = FUNCTIONS[name]
    x, y = normal(np.float32, 19, 5, 11), normal(np.float32, 19, 5, 11, seed=1)
    expected = reference(x.astype(np.float64), y.astype(np.float64)).astype(np.float32)
    out, _ = run(function, x, y, expected, target)
    assert_close(out, expected, 2e-5)
    vendor_accepts(x, y, out, F=function, target=target)
    # The padded form that the vendor gets means the same.
    path, again = tmp_path / "padded.mlir", np.zeros_like(out)
    path.write_text(by_rows.compile(x, y, out, F=function).mlir("hfusion"))
    tile.load(path, target)(x, y, again)
    assert_close(again, expected, 2e-5)


def test_erf():
    import math

    x = np.linspace(-4, 4, 801, dtype=np.float32)
    out, _ = run(lambda x, y: tile.erf(x), x, x, x)
    assert_close(out, [math.erf(value) for value in x], 2e-7)


@pytest.mark.parametrize("source", [*FLOATS, *INTEGERS, tile.bool], ids=str)
def test_every_cast(source):
    x = (np.arange(120).reshape(3, 40) * 0.87).astype(source)
    for to in (*FLOATS, *INTEGERS, tile.bool):
        expected = x.astype(np.float32).astype(to)
        assert_close(run(lambda x, y: x, x, x, expected)[0], expected)
        vendor_accepts(x, x, expected, F=lambda x, y: x, target="a2")


@pytest.mark.parametrize(
    ("rounding", "whole", "half"),
    [
        ("rint", [2, -2, 4, 1, -1], [2048, 2052, -2048, 2050]),
        ("round", [3, -3, 4, 1, -1], [2050, 2052, -2050, 2050]),
        ("floor", [2, -3, 3, 0, -2], [2048, 2050, -2050, 2050]),
        ("ceil", [3, -2, 4, 1, -1], [2050, 2052, -2048, 2050]),
        ("trunc", [2, -2, 3, 0, -1], [2048, 2050, -2048, 2050]),
    ],
)
def test_rounding_modes(rounding, whole, half):
    for values, expected in (
        ([2.5, -2.5, 3.5, 0.7, -1.2], np.array(whole, np.int8)),
        ([2049, 2051, -2049, 2050], np.array(half, np.float16)),
    ):
        x = np.array(values, np.float32)
        out, _ = run(
            lambda x, y, to=expected.dtype: x.astype(to, rounding=rounding), x, x, expected
        )
        assert_close(out, expected)


def test_each_op_rounds_to_its_type():
    x = np.full(4, 256, tile.bfloat16)
    assert_close(run(lambda x, y: (x + 1) - y, x, x, x)[0], np.zeros(4))


def test_narrow_sums_widen():
    x = np.ones((2, 4096), tile.bfloat16)
    assert_close(run(lambda x, y: tile.sum(x, 1), x, x, np.zeros(2, np.float32))[0], [4096, 4096])


@tile.kernel
def scale(X, Out, factor, shift):
    for i in tile.grid(X.shape[0], 16):
        Out[i] = X[i] * factor + shift


def test_scalars_are_run_time_values():
    x, out = normal(np.float16, 50), np.zeros(50, np.float16)
    for factor, shift in ((0.5, 3), (-2.0, 4)):
        scale(x, out, factor, shift)
        assert_close(out, x * factor + shift)
    assert scale.compile(x, out, 1.0, 1) is scale.compile(x, out, 2.0, 2)


@pytest.mark.parametrize(
    "view",
    [lambda a: a.T, lambda a: a[::2, 1::3], lambda a: a[::-1], lambda a: a[:0]],
    ids=range(4),
)
def test_arguments_of_any_strides(view):
    x, whole = view(normal(np.float32, 40, 50)), np.zeros((40, 50), np.float32)
    by_rows(x, np.broadcast_to(np.float32(2), x.shape), view(whole), F=operator.mul)
    expected = np.zeros_like(whole)
    view(expected)[...] = x * 2
    assert_close(whole, expected)


@pytest.mark.needs("torch")
def test_torch_tensors():
    import torch

    x, out = torch.randn(9, 20).bfloat16(), torch.zeros(20, 9, dtype=torch.bfloat16)
    by_rows(x, x, out.T, F=operator.add)
    assert torch.equal(out.T, x + x)


@tile.kernel
def permute(X, Order, Out, Counts):
    for m in tile.grid(X.shape[0], 8):
        Out[Order[m], :] = X[m, :]
        tile.atomic_add(Counts, Order[m] % 3, X[m, 0])


@pytest.mark.parametrize("target", TARGETS)
def test_scatter_and_indexed_atomics(target):
    x, order = integers(np.int32, 0, 99, 21, 5), np.random.default_rng(0).permutation(21)
    out = np.zeros_like(x)
    matches_eager(permute, x, order, out, np.zeros(3, np.int32), target=target)
    assert_close(out[order], x)


def test_methods_are_numpys():
    def function(x, y):
        places = x.argmax(1, keepdims=True) - y.argmin(axis=1)[:, None]
        return x.clip(-1, 1).cumsum(1) + places + y.flatten().clip(max=0).reshape(y.shape)

    x, y = normal(np.float32, 20, 9), normal(np.float32, 20, 9, seed=1)
    out, _ = run(function, x, y, x)
    np.testing.assert_allclose(out, function(x, y), atol=1e-5)
