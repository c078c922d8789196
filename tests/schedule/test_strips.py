"""Tiles that are worked through in strips: their results, and the time that they save."""

import numpy as np
import pytest
from flash_attention import attention, reference
from matmul import matmul
from support import assert_close, matches_eager, normal

import tilelang_ascend as tile
from tilelang_ascend.backends.routes import export
from tilelang_ascend.runtime.program import estimated_seconds

f16, f32 = np.float16, np.float32


def strips(program):
    return [remark for remark in program.remarks if "in strips" in str(remark)]


@pytest.mark.parametrize(
    ("target", "length", "causal", "BM", "BN"),
    [
        ("a2", 1024, False, 256, 512),
        ("a2", 1100, True, 256, 512),
        ("a2", 1030, False, 128, 1024),
        ("a2", 700, True, 512, 256),
        ("950", 700, True, 128, 256),
        ("950", 512, False, 128, 256),
    ],
)
def test_attention_in_tiles_that_fit_no_memory(target, length, causal, BM, BN):
    q, k, v = normal(f16, 3, 1, length, 128 if BM < 512 else 64)
    out = np.empty_like(q)
    program = attention.compile(q, k, v, out, target=target, CAUSAL=causal, BM=BM, BN=BN)
    program(q, k, v, out)
    assert strips(program)
    assert_close(out, reference(q, k, v, causal), 2e-3)


@pytest.mark.parametrize("depth", [1024, 700, 0])
def test_a_deep_operand_is_loaded_once_in_strips(depth):
    a, b, c = normal(f16, 130, depth), normal(f16, depth, 256), np.ones((130, 256), f32)
    report = matmul(a, b, c, BK=512)
    assert_close(c, a.astype(f32) @ b.astype(f32), 1e-3)
    assert report.bytes("GM", "L1") == a.nbytes + 2 * b.nbytes


def test_work_across_rows_stays_whole():
    @tile.kernel
    def centred(A, B, C, Sums):
        for m in tile.grid(A.shape[0], 64):
            product = tile.tanh(A[m, :] @ B[:, :])
            C[m, :] = (product - tile.max(product, axis=0, keepdims=True)) * product[0:1, :]
            Sums[m] = tile.sum(product, axis=1)

    args = normal(f16, 128, 32), normal(f16, 32, 256), np.empty((128, 256), f32), np.empty(128, f32)
    matches_eager(centred, *args, tolerance=1e-3)


@pytest.mark.parametrize(
    ("target", "tiles", "gain"), [("a3", (256, 512), 0.7), ("950", (128, 256), 0.9)]
)
def test_larger_handovers_make_attention_faster(target, tiles, gain):
    specs = [tile.Spec((6, 8192, 128), f16)] * 4
    small, large = (
        attention.compile(*specs, target=target, BM=BM, BN=BN).estimate().seconds
        for BM, BN in ((128, 128), tiles)
    )
    assert large < gain * small


def test_the_route_pto_keeps_the_gain():
    specs = [tile.Spec((6, 8192, 128), f16)] * 4
    program = attention.compile(*specs, target="a3", BM=256, BN=512)
    shipped = export(program._compiled, "pto", estimated_seconds).shipped
    assert estimated_seconds(shipped) < 1.02 * program.estimate().seconds


def test_more_buffers_are_not_slower():
    @tile.kernel
    def product(A, W, C, SLOTS: tile.Const):
        for m, n in tile.grid(C.shape, (128, 128)):
            total = tile.zeros((m, n), tile.int32)
            for k in tile.steps(A.shape[1], 256):
                a = tile.pin(A[m, k], tile.L1, buffers=SLOTS)
                total += a @ tile.pin(W[n, k], tile.L1, buffers=SLOTS).T
            C[m, n] = total

    a, c = tile.Spec((2048, 2048), tile.int8), tile.Spec((2048, 2048), tile.int32)
    two, *more = (product.compile(a, a, c, SLOTS=n).estimate().seconds for n in (2, 3, 4, 8))
    assert max(more) < 1.02 * two
    ones, out = np.ones((128, 4096), np.int8), np.empty((128, 128), np.int32)
    product(ones, ones, out, SLOTS=8)
    assert (out == 4096).all()
