"""Kernels in TileLang's npuir dialect, `T.Parallel`, and telling the dialects apart."""

import runpy

import numpy as np
import pytest

import tilelang_ascend as tile
from tilelang_ascend.frontends.tilelang import module_named
from tilelang_ascend.runtime.session import overriding

tilelang, T = module_named("tilelang"), module_named("tilelang.language")


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def through_ub(operation, x, shape):
    @T.prim_func
    def main(X: T.Tensor(x.shape, x.dtype), Y: T.Tensor(shape, "float32")):
        with T.Kernel(1, is_npu=True):
            given, result = T.alloc_shared(x.shape, x.dtype), T.alloc_shared(shape, "float32")
            T.copy(X, given)
            operation(given, result)
            T.copy(result, Y)

    return tilelang.compile(main, out_idx=[1], target="npuir")


@T.macro
def softmax(x, y):
    row = T.alloc_shared((5, 1), "float32")
    T.reduce_max(x, row, dim=1)
    T.vsub(x, row, y)
    T.vexp(y, y)
    T.reduce(y, row, dims=[1], reduce_mode="sum")
    T.vdiv(y, row, y)


@T.macro
def transposed(x, y):
    for i, j in T.Parallel(12, 5):
        y[i, j] = x[j, i] * 2 + j


@T.macro
def lower_triangle(x, y):
    for i in T.Parallel(5):
        for j in T.Parallel(12):
            if j <= i and x[i, j] > 0:
                y[i, j] = x[i, j]
            else:
                y[i, j] = -1


@T.macro
def shifted(x, y):
    for i, j in T.Parallel(5, 12):
        y[i, j] = T.if_then_else(j < 11, x[i, j + 1], 0)


@T.macro
def repeated_rows(x, y):
    for i, j in T.Parallel(10, 12):
        y[i, j] = x[i // 2, j]


@T.macro
def row_sums(x, y):
    T.clear(y)
    for i, j in T.Parallel(5, 12):
        y[i] += x[i, j]


@pytest.mark.parametrize(
    ("operation", "reference"),
    [
        (softmax, lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        (transposed, lambda x: x.T * 2 + np.arange(5)),
        (lower_triangle, lambda x: np.where(np.tril(x) > 0, x, -1)),
        (shifted, lambda x: np.pad(x[:, 1:], ((0, 0), (0, 1)))),
        (repeated_rows, lambda x: x.repeat(2, 0)),
        (row_sums, lambda x: x.sum(1)),
        (lambda x, y: T.flip(x, y, 0), lambda x: x[::-1]),
        (lambda x, y: T.cumsum(x, y, 1, reverse=True), lambda x: x[:, ::-1].cumsum(1)[:, ::-1]),
        (lambda x, y: T.interleave(x, x, y), lambda x: x.repeat(2, 1)),
        (lambda x, y: T.deinterleave(x, y, index_mode="CHANNEL_1"), lambda x: x[:, 1::2]),
        (lambda x, y: T.concat(x, x, y, 1), lambda x: np.hstack([x, x])),
        (lambda x, y: T.pad(x, y, 0, [1, 2], [0, 1]), lambda x: np.pad(x, ((1, 0), (2, 1)))),
        (lambda x, y: T.gather(x, y, [3, 0]), lambda x: x[:, [3, 0]]),
        (lambda x, y: T.transpose(x, y, [1, 0]), lambda x: x.T),
    ],
)
def test_vector_operations(operation, reference):
    x = normal(5, 12)
    wanted = reference(x)
    np.testing.assert_allclose(through_ub(operation, x, wanted.shape)(x), wanted, atol=1e-5)


def test_a_linear_parallel_loop_is_vector_code():
    source = through_ub(transposed, normal(5, 12), (12, 5)).get_kernel_source()
    assert "hivm.hir.vmul" in source and "scf.for" not in source


def test_a_kernel_without_cube_work_runs_once_for_each_block():
    @T.prim_func
    def main(X: T.Tensor((T.symbolic("n"),), "float32"), Y: T.Tensor((8,), "float32"), n: T.int32):
        with T.Kernel(T.ceildiv(n, 8), is_npu=True) as (block, _):
            x, size = T.alloc_ub((8,), "float32"), T.min(8, n - block * 8)
            T.copy(X[block * 8], x, size=[size])
            T.atomic_add(Y[0], x, [size])

    y = np.zeros(8, np.float32)
    tilelang.compile(main)(np.ones(19, np.float32), y, 19)
    np.testing.assert_array_equal(y, [3, 3, 3, 2, 2, 2, 2, 2])


@pytest.mark.parametrize("rescale", [False, True])
def test_an_accumulator_may_be_cleared_or_changed_on_the_vector_core(rescale):
    @T.prim_func
    def main(A: T.Tensor((16, 64), "float16"), C: T.Tensor((16, 16), "float32")):
        with T.Kernel(1, is_npu=True):
            a, total = T.alloc_shared((16, 32), "float16"), T.alloc_fragment((16, 16), "float32")
            T.clear(total)
            for k in T.Pipelined(2):
                T.copy(A[0, k * 32], a)
                if rescale:
                    T.vmul(total, 0.5, total)
                T.gemm(a, a, total, b_transpose=True)
            T.copy(total, C)

    a = normal(16, 64, dtype=np.float16)
    first, second = (half @ half.T for half in np.hsplit(a.astype("f"), 2))
    found = tilelang.compile(main, out_idx=[1])(a)
    np.testing.assert_allclose(found, first * (0.5 if rescale else 1) + second, atol=1e-4)


def test_buffers_of_one_loop_share_memory_when_they_must():
    @T.prim_func
    def main(X: T.Tensor((4, 32768), "float32"), Y: T.Tensor((4, 32768), "float32")):
        with T.Kernel(1, is_npu=True):
            a, b = T.alloc_ub((32768,), "float32"), T.alloc_ub((32768,), "float32")
            for i in T.serial(2):
                T.copy(X[i, :], a)
                T.copy(a, Y[i + 2, :])
                T.copy(X[i + 2, :], b)
                T.copy(b, Y[i, :])

    x = normal(4, 32768)
    np.testing.assert_array_equal(tilelang.compile(main, 1, target="npuir")(x), np.roll(x, 2, 0))


def test_autotune_keeps_the_best_estimate_that_fits():
    @tilelang.autotune(
        configs={"block": [64, 4096, 65536]}, supply_prog=lambda _: [np.ones(65536, "f")]
    )
    @tilelang.jit(out_idx=[1], target="npuir")
    def copying(size, block):
        @T.prim_func
        def main(X: T.Tensor((size,), "float32"), Y: T.Tensor((size,), "float32")):
            with T.Kernel(size // block, is_npu=True) as (at, _):
                x = T.alloc_ub((block,), "float32")
                T.copy(X[at * block], x)
                T.copy(x, Y[at * block])

        return main

    assert copying(65536).config == {"block": 4096}


@pytest.mark.parametrize(
    ("body", "word"), [("pass", "neither"), ("T.tile.fill(X, 0); T.vexp(X, X)", "both")]
)
def test_an_ambiguous_dialect_is_refused(body, word, tmp_path, monkeypatch):
    monkeypatch.delenv("TILELANG_ASCEND_MODE", raising=False)
    script = tmp_path / "script.py"
    script.write_text(
        "@T.prim_func\ndef main(X: T.Tensor((8,))):\n"
        f"    with T.Kernel(1, is_npu=True):\n        {body}\n"
    )
    with pytest.raises(tile.CompileError, match=f"`main` uses names from {word}.*--dialect"):
        tilelang.compile(runpy.run_path(str(script), {"T": T})["main"])


def test_a_symbolic_size_stays_open_unless_it_sets_a_buffer():
    rows, cols = T.symbolic("rows"), T.symbolic("cols")

    @T.prim_func
    def main(X: T.Tensor((rows, cols), "float32"), Y: T.Tensor((rows, cols), "float32")):
        with T.Kernel(rows, is_npu=True) as (row, _):
            x = T.alloc_shared((1, cols), "float32")
            T.copy(X[row, 0], x)
            T.vexp(x, x)
            T.copy(x, Y[row, 0])

    kernel, compiled = tilelang.compile(main, out_idx=[1], target="npuir"), []
    with overriding(on_compile=compiled.append):
        for shape in [(3, 8), (70, 8), (3, 24), (1, 24)]:
            np.testing.assert_allclose(kernel(normal(*shape)), np.exp(normal(*shape)), 1e-6)
    assert len(compiled) == 2
    assert any("`cols` is fixed at 24" in remark for remark in compiled[1].remarks)
