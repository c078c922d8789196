"""Huawei's compiler as a backend."""

import re

import numpy as np
import pytest
from embedding import embedding
from flash_attention import attention
from linear_gelu import linear_gelu
from matmul import matmul, matmul_pinned
from production_kernels import CASES
from softmax import softmax
from support import TARGETS, matches_eager, normal

import tilelang_ascend as tile
from tilelang_ascend.target import toolchain
from tilelang_ascend.target.chips import chip_named

pytestmark = pytest.mark.needs("vendor")

f16, f32 = np.float16, np.float32
VENDOR = tile.Options(backend="bishengir")
ONE_TRY = tile.Options(backend="bishengir", multibuffer=False)


@pytest.mark.parametrize("target", TARGETS)
def test_more_blocks_than_cores(target):
    x = normal(f32, 1001, 50)
    report = matches_eager(softmax, x, np.zeros_like(x), target=target, options=VENDOR)
    assert report.to_dict()["launches"][0]["blocks"] == chip_named(target).vector_cores


def test_a_pipelined_loop_over_blocks_runs_each_block_once():
    arguments = normal(f16, 160, 32), normal(f16, 32, 256), normal(f32, 256)
    out, consts = np.zeros((160, 256), f32), {"BM": 16, "BN": 64, "BK": 32}
    report = matches_eager(
        linear_gelu, *arguments, out, tolerance=1e-3, target="950", options=VENDOR, **consts
    )
    assert report.bytes("UB", "GM") == out.nbytes


@pytest.mark.parametrize("target", TARGETS)
def test_a_product_that_starts_from_a_bias(target):
    @tile.kernel
    def linear(X, W, Bias, Out):
        for m in tile.grid(X.shape[0], 32):
            Out[m, :] = X[m, :] @ W[:, :] + Bias[:]

    arguments = normal(f16, 96, 32), normal(f16, 32, 48), normal(f32, 48), np.zeros((96, 48), f32)
    report = matches_eager(linear, *arguments, target=target, options=ONE_TRY)
    assert report.seconds > 0


def test_causal_attention_passes_every_check():
    q, k, v = normal(f16, 3, 1, 100, 32)
    consts = {"CAUSAL": True, "BM": 64, "BN": 64}
    matches_eager(attention, q, k, v, np.zeros_like(q), tolerance=2e-3, options=VENDOR, **consts)


@pytest.mark.parametrize("target", TARGETS)
def test_a_product_moves_the_same_bytes_as_ours(target):
    arguments = normal(f16, 256, 512), normal(f16, 512, 256), np.zeros((256, 256), f32)
    ours = matmul(*arguments, target=target)
    theirs = matches_eager(matmul, *arguments, tolerance=1e-3, target=target, options=ONE_TRY)
    for path in (("GM", "L1"), ("L1", "L0A"), ("L1", "L0B"), ("L0C", "GM"), ("GM", "UB")):
        assert theirs.bytes(*path) == ours.bytes(*path)


def test_flags_inside_a_product_are_checked(tmp_path):
    arguments = normal(f16, 64, 128), normal(f16, 128, 64), np.zeros((64, 64), f32)
    text = matmul.compile(*arguments, options=ONE_TRY, BK=64).mlir()
    (tmp_path / "whole.mlir").write_text(text)
    tile.load(tmp_path / "whole.mlir")(*arguments)
    unset = re.sub(r".*set_flag\[<PIPE_MTE2>, <PIPE_MTE1>.*\n", "", text, count=1)
    (tmp_path / "unset.mlir").write_text(unset)
    with pytest.raises(tile.SyncError, match="deadlock"):
        tile.load(tmp_path / "unset.mlir")(*arguments)


def test_a_pin_is_refused():
    specs = [tile.Spec((256, 256), dtype) for dtype in (f16, f16, f32)]
    with pytest.raises(tile.CompileError, match=r"(?s)would ignore.*strip: tile.L1"):
        matmul_pinned.compile(*specs, options=VENDOR)


def test_overflow_is_a_capacity_error():
    @tile.kernel
    def double(X):
        for row in tile.grid(X.shape[0]):
            X[row] *= 2

    with pytest.raises(tile.CapacityError, match="ub overflow"):
        double.compile(tile.Spec((2, 100_000), f32), options=ONE_TRY)


def test_the_verifier_quotes_its_complaint():
    toolchain.verify("module {}", chip_named("a2"))
    with pytest.raises(tile.CompileError, match=r"no\.such_op"):
        toolchain.verify("no.such_op", chip_named("950"))


def test_a_missing_tool_is_named():
    with pytest.raises(tile.TileError, match="pip install ascendnpu-ir"):
        toolchain.find("bishengir-absent")


@pytest.mark.parametrize("count", [32, 37])
def test_a_gather_with_and_without_a_tail(count):
    ids, out = np.arange(count, dtype=np.int32) % 9, np.zeros((count, 16), f32)
    matches_eager(embedding, normal(f32, 9, 16), ids, out, options=VENDOR)


# Each of these was once refused or miscompiled.
HARD = {
    "a2": "split_k int8_cache_attention combine_experts block_scaled_product packed_words_product",
    "950": "w8a8 greedy gated_scan top_k_by_bisection linear_cross_entropy low_rank_adapter",
}


@pytest.mark.filterwarnings("ignore::tilelang_ascend.DeviceWarning")
@pytest.mark.parametrize(("target", "name"), [(t, n) for t in HARD for n in HARD[t].split()])
def test_production_kernels(target, name):
    CASES[name].verify(CASES[name].compile(target, ONE_TRY))


def test_a_finding_quotes_the_kernel_and_its_hivm():
    ids, out = np.full(32, 9, np.int32), np.zeros((32, 16), f32)
    with pytest.raises(tile.AccessError, match=r"(?s)embedding.py:.*Table\[.*as MLIR at.*hivm.hir"):
        embedding(normal(f32, 9, 16), ids, out, options=VENDOR)


def test_an_atomic_that_needs_a_lock_is_refused_by_name():
    @tile.kernel
    def count(X, Total):
        for i in tile.grid(X.shape[0], 8):
            tile.atomic_add(Total, slice(None), X[i])

    program = count.compile(tile.Spec((32,), np.int64), tile.Spec((8,), np.int64))
    for route in ("hfusion", "hivm"):
        with pytest.raises(tile.CompileError, match=r"(?s)atomic.*tile.atomic_add"):
            program.export(route)


def test_carried_tiles_that_trade_places():
    @tile.kernel
    def shuffle(X, Out):
        for i in tile.grid(X.shape[1], 256):
            a, b, c = X[0, i], X[1, i], X[2, i]
            for _ in range(3):
                tripled = a * 3
                a, b, c = b + 1, c ^ tripled, tripled - 5
            Out[i] = a + b * c

    x = np.arange(3 * 512, dtype=np.int32).reshape(3, 512) % 97
    matches_eager(shuffle, x, np.zeros(512, np.int32), target="950", options=ONE_TRY)


@pytest.mark.filterwarnings("ignore::tilelang_ascend.DeviceWarning")
def test_a_function_of_one_element_in_a_mixed_kernel():
    @tile.kernel
    def decayed(K, Decay, Out):
        for h in tile.grid(K.shape[0]):
            state = tile.zeros((32, 32), tile.float32)
            for t in tile.steps(K.shape[1], 32):
                k = K[h, t, :]
                Out[h, t, :] = k @ state.astype(K.dtype)
                state = state * tile.exp(Decay[h, t].cumsum(axis=0)[-1]) + k.T @ k

    k, decay = np.round(normal(np.float16, 2, 96, 32)), np.zeros((2, 96), f32)
    decay[:, 40] = -200  # so that every result is exact
    matches_eager(decayed, k, decay, np.zeros((2, 96, 32), f32), options=ONE_TRY)
