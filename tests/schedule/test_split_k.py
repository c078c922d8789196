"""Dividing a block's long loop between several blocks."""

import numpy as np
import pytest
from flash_attention import attention, reference
from matmul import matmul
from support import TARGETS, assert_close, matches_eager, normal

import tilelang_ascend as tile

f16, f32 = np.float16, np.float32


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("depth", "shares"), [(1000, 3), (130, 5)])
def test_a_product(target, depth, shares):
    args = normal(f16, 70, depth), normal(f16, depth, 40), np.ones((70, 40), f32)
    tiles = {"BM": 64, "BN": 32, "BK": 64}
    report = matches_eager(matmul, *args, tolerance=1e-4, target=target, split_k=shares, **tiles)
    assert [launch["blocks"] for launch in report.to_dict()["launches"]] == [4 * shares, 4]


@pytest.mark.parametrize("causal", [False, True])
def test_attention_with_shares_that_some_rows_cannot_see(causal):
    q, k, v = normal(f16, 3, 2, 200, 32)
    out = np.empty_like(q)
    attention(q * 4, k, v, out, CAUSAL=causal, BM=64, BN=16, split_k=4)
    assert_close(out, reference(q * 4, k, v, causal), 3e-3)


@tile.kernel
def folded(X, Out, F: tile.Const):
    for m in tile.grid(X.shape[0], 4):
        total = X[m, 0:64]
        for k in tile.steps(X.shape[1], 64, 64):
            total = F(total, X[m, k.start : k.start + 64])
        Out[m, :] = total


@pytest.mark.parametrize("fold", [tile.maximum, tile.minimum, lambda a, b: b + a])
def test_the_start_of_a_fold_counts_once(fold):
    args = normal(f32, 6, 640), np.empty((6, 64), f32)
    matches_eager(folded, *args, F=fold, split_k=4)


@pytest.mark.parametrize(
    "fold",
    [
        lambda a, b: a * 0.5 + b,
        lambda a, b: a + a * b,
        lambda a, b: a * tile.exp(a - tile.maximum(a, b)) + b,
    ],
)
def test_a_recurrence_that_is_not_associative_is_refused(fold):
    with pytest.raises(tile.CompileError, match=r"`split_k` cannot divide.*no sum, maximum or"):
        folded(normal(f32, 6, 640), np.empty((6, 64), f32), F=fold, split_k=2)


def test_a_single_step_has_nothing_to_divide():
    specs = [tile.Spec((16, 16), f16)] * 3
    assert "no loop to divide" in str(matmul.compile(*specs, split_k=2).remarks)


def test_a_loop_that_stores_is_refused():
    @tile.kernel
    def running(X):
        for _ in tile.grid(1):
            total = tile.zeros((8,), tile.float32)
            for i in range(X.shape[0]):
                total += X[i, :]
                X[i, :] = total

    with pytest.raises(tile.CompileError, match="writes memory"):
        running(normal(f32, 9, 8), split_k=2)
    with pytest.raises(tile.TileError, match="split_k must be a whole number from 1 up, not 0"):
        running(normal(f32, 9, 8), split_k=0)


def test_tune_splits_only_where_cores_would_idle():
    def tuned(side, depth):
        shapes = (side, depth), (depth, side), (side, side)
        specs = [tile.Spec(shape, f16) for shape in shapes]
        space = {"BM": [64, 128], "BN": [128]}
        return specs, tile.tune(matmul, *specs, space=space)

    specs, skinny = tuned(128, 65536)
    whole = min(trial.seconds for trial in skinny.trials if "split_k" not in trial.consts)
    assert matmul.compile(*specs, **skinny.best).estimate().seconds < whole / 3
    assert "agrees with eager mode" in str(skinny)
    assert [trial.consts.keys() for trial in tuned(2048, 2048)[1].trials] == [{"BM", "BN"}] * 2
