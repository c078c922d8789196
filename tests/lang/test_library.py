"""The shape and maths functions, atomics and random numbers, against NumPy and known answers."""

import numpy as np
import pytest
from support import TARGETS, assert_close, by_rows, integers, matches_eager, normal

import tilelang_ascend as tile

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Each takes the module whose functions it uses, and keeps the rows of `x` apart.
AS_IN_NUMPY = {
    "exp2": lambda m, x, y: m.exp2(x) + m.log2(abs(y)) + m.log1p(y * y) + m.expm1(y),
    "isinf": lambda m, x, y: m.where(m.isinf(x), 1, 0) + m.where(m.isfinite(x), 2, 4),
    "sign": lambda m, x, y: m.sign(x) + m.sign((y * 2).astype(np.int32)),
    "prod": lambda m, x, y: m.prod(y, 1, keepdims=True) + m.cumprod(y, 1) + y.cumprod(1),
    "stack": lambda m, x, y: m.stack([x, y], -1).reshape(x.shape[0], -1),
    "stack in front": lambda m, x, y: m.stack([x, y, x])[1],
    "broadcast_to": lambda m, x, y: m.broadcast_to(x[:, :1], y.shape),
    "squeeze": lambda m, x, y: m.squeeze(m.expand_dims(x, (0, 2)), (0, 2)) + y[:, None].squeeze(1),
    "flip": lambda m, x, y: m.flip(x, 1) + m.flip(m.flip(y), 0) + m.flip(y > 0, -1),
    "view": lambda m, x, y: (y.view(np.int32) & 0x7FFF0000).view(np.float32),
    "narrower view": lambda m, x, y: y.view(np.uint8),
    "wider view": lambda m, x, y: y.astype(np.float16).view(np.int64),
}


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", AS_IN_NUMPY)
def test_as_in_numpy(name, target):
    x, y = normal(np.float32, 13, 12), normal(np.float32, 13, 12, seed=1)
    x[0, :5] = np.nan, np.inf, -np.inf, 0, -0.0
    expected = AS_IN_NUMPY[name](np, x, y)
    out = np.zeros(expected.shape, np.float32 if expected.dtype.kind == "f" else expected.dtype)
    matches_eager(by_rows, x, y, out, F=lambda x, y: AS_IN_NUMPY[name](tile, x, y), target=target)
    assert_close(out, expected, 1e-5)


def test_cdiv_rounds_up_everywhere():
    assert [tile.cdiv(a, b) for a, b in [(7, 2), (8, 2), (-7, 2), (7, -2), (0, 3)]] == [
        4,
        4,
        -3,
        -3,
        0,
    ]
    x, y = integers(np.int8, -128, 128, 9, 40), integers(np.int8, 1, 128, 9, 40)
    matches_eager(by_rows, x, y, out := np.zeros_like(x), F=tile.cdiv)
    assert_close(out, np.ceil(x / y))


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x, y: tile.stack([x, y[:, :1]]), "tiles of one shape"),
        (lambda x, y: tile.stack([]), "no tiles"),
        (lambda x, y: tile.squeeze(x, 1), "size is not 1"),
        (lambda x, y: tile.squeeze(x), "only known at run time"),
        (lambda x, y: tile.broadcast_to(x, (3,)), "cannot drop an axis"),
        (lambda x, y: x.view(tile.int64), "joins 2 elements"),
        (lambda x, y: (x > 0).view(tile.int8), "no bytes to view"),
        (lambda x, y: tile.random(1.5, tile.arange(3)), "seed of tile.random"),
        (lambda x, y: tile.random(1, x), "offsets of tile.random"),
        (lambda x, y: tile.random(tile.arange(3), 1), "one integer"),
    ],
)
def test_wrong_use_is_refused(function, message):
    with pytest.raises(tile.CompileError, match=message):
        by_rows.compile(*[tile.Spec((13, 3), tile.float32)] * 3, F=function)


@tile.kernel
def extremes(X, Group, Most, Least, Overall):
    for m in tile.grid(X.shape[0], 16):
        tile.atomic_max(Most, Group[m], X[m])
        tile.atomic_min(Least, slice(None), X[m].min(0))
        tile.atomic_max(Overall, 0, X[m].max())


@pytest.mark.parametrize(
    "target, dtype", [("a2", np.float32), ("950", np.float16), ("950", np.int32)]
)
def test_atomic_max_and_min(target, dtype):
    x, group = integers(dtype, -99, 99, 70, 24), integers(np.int32, 0, 5, 70)
    outs = np.full((5, 24), -100, dtype), np.full(24, 100, dtype), np.full(1, -100, dtype)
    matches_eager(extremes, x, group, *outs, target=target)
    assert_close(outs[0], [x[group == g].max(0) for g in range(5)])
    assert_close(outs[1], x.min(0))
    assert outs[2] == x.max()


def test_atomics_of_two_kinds_race():
    @tile.kernel
    def both(X, Out, ROW: tile.Const):
        for m in tile.grid(X.shape[0], 8):
            if m.index:
                tile.atomic_max(Out, 0, X[m].max(0))
            else:
                tile.atomic_add(Out, ROW, X[m].sum(0))

    x, out = normal(np.float32, 32, 16), np.zeros((2, 16), np.float32)
    matches_eager(both, x, out, ROW=1)
    with pytest.raises(tile.RaceError, match="two kinds do not commute"):
        both(x, out, ROW=0)


def test_an_unsigned_atomic_max_is_refused():
    x, outs = np.ones((70, 24), np.uint8), [np.ones(s, np.uint8) for s in [(5, 24), 24, 1]]
    with pytest.raises(tile.CompileError, match="atomic max for uint8"):
        extremes(x, np.zeros(70, np.int32), *outs)


@tile.kernel
def draw(Offsets, Out, seed, BLOCK: tile.Const = 128):
    for i in tile.grid(Out.shape[0], BLOCK):
        Out[i] = tile.random(seed, Offsets[i])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_random_is_philox(target, dtype):
    limits = np.iinfo(dtype)
    offsets, out = integers(dtype, limits.min, limits.max, 300), np.zeros(300, np.float32)
    offsets[:4] = range(4)
    for seed, first in [
        (0, [0x6627E8D5 / 2**31]),  # Random123's known answer for a key and counter of zero
        (7, [0.0908057392, 0.813920736, 0.0121502569, 0.780398071]),  # Triton's tl.rand
        (-(2**40) - 5, []),
    ]:
        matches_eager(draw, offsets, out, seed, tolerance=0, target=target)
        np.testing.assert_allclose(out[: len(first)], first, rtol=1e-6)
        assert 0 <= out.min() < 0.05 and 0.95 < out.max() < 1


def test_random_needs_no_int64_on_a2():
    specs = tile.Spec((256,), tile.int32), tile.Spec((256,), tile.float32)
    assert "xi64" not in draw.compile(*specs, 1).mlir()


def test_one_random_number_can_steer():
    @tile.kernel
    def coin(Out, seed):
        for b in tile.grid(Out.shape[0]):
            if tile.random(seed, b) < 0.5:
                Out[b] = 1

    matches_eager(coin, out := np.zeros(40, np.int32), 3)
    assert 10 < out.sum() < 30
