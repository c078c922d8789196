"""Kernels in TileLang's ascendc_pto dialect, on NumPy arrays and with strict checks."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilelang_ascend as tile
from tilelang_ascend.frontends.tilelang import module_named
from tilelang_ascend.runtime.session import overriding

tilelang, T = module_named("tilelang"), module_named("tilelang.language")
KEYS = tilelang.PassConfigKey
AUTO = {
    KEYS.TL_ASCEND_AUTO_SYNC: True,
    KEYS.TL_ASCEND_AUTO_CV_COMBINE: True,
    KEYS.TL_ASCEND_AUTO_CV_SYNC: True,
}


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def on_rows(operation, x, shape=None, dtype="float32"):
    """`operation(y, x)` on a part of x for each Vector core."""
    shape = shape or x.shape[1:]

    @T.prim_func
    def main(X: T.Tensor(x.shape, x.dtype), Y: T.Tensor((2, *shape), dtype)):
        with T.Kernel(1, is_npu=True) as (_, core):
            given, result = T.alloc_ub(x.shape[1:], x.dtype), T.alloc_ub(shape, dtype)
            T.copy(X[core, :, :], given)
            operation(result, given)
            T.copy(result, Y[core, :, :])

    return tilelang.compile(main, out_idx=[1], pass_configs=AUTO)(x)


@pytest.mark.parametrize(
    ("operation", "reference"),
    [
        (lambda y, x: T.tile.exp(y, x), np.exp),
        (lambda y, x: T.tile.sub(y, x, 2.0), lambda x: x - 2),
        (lambda y, x: T.tile.silu(y, x), lambda x: x / (1 + np.exp(-x))),
        (lambda y, x: T.tile.leaky_relu(y, x, 0.1), lambda x: np.where(x > 0, x, x / 10)),
        (lambda y, x: T.tile.clamp(y, x, -0.5, 0.25, 128), lambda x: x.clip(-0.5, 0.25)),
        (lambda y, x: T.tile.cast(y, x, "CAST_FLOOR", 128), np.floor),
    ],
)
def test_elementwise(operation, reference):
    x = normal(2, 8, 16)
    np.testing.assert_allclose(on_rows(operation, x), reference(x), rtol=1e-5)


def test_compare_packs_eight_results_in_a_byte():
    x = normal(2, 1, 256)
    mask = on_rows(lambda y, x: T.tile.compare(y, x, 0.0, "GT"), x, (1, 32), "uint8")
    np.testing.assert_array_equal(mask, np.packbits(x > 0, axis=-1, bitorder="little"))


def test_gather_offsets_count_bytes():
    @T.macro
    def reverse(y, x):
        signed, offsets = T.alloc_ub(64, "int32"), T.alloc_ub(64, "uint32")
        T.tile.arith_progression(signed, 252, -4, 64)
        T.reinterpretcast(offsets, signed, "uint32_t")
        T.tile.gather(y, x, offsets, 0)

    x = normal(2, 1, 64)
    np.testing.assert_array_equal(on_rows(reverse, x), x[..., ::-1])


def test_topk_gives_pairs_of_value_and_position():
    x = normal(2, 1, 64)
    pairs = on_rows(lambda y, x: T.tile.topk(y, x, 8, 50), x, (1, 16))
    np.testing.assert_array_equal(pairs[..., ::2], -np.sort(-x[..., :50])[..., :8])
    np.testing.assert_array_equal(pairs[..., 1::2], np.argsort(-x[..., :50])[..., :8])


def test_a_copy_stops_at_the_edge_and_pads():
    rows = T.symbolic("rows")

    @T.prim_func
    def main(X: T.Tensor((rows, 20), "float"), Y: T.Tensor((rows,), "float")):
        with T.Kernel(T.ceildiv(rows, 16), is_npu=True) as (block, core):
            x, most = T.alloc_ub((8, 32), "float"), T.alloc_ub(8, "float")
            T.copy(X[block * 16 + core * 8, 0], x, pad_value=-T.infinity("float"))
            T.reduce_max(x, most, dim=-1)
            T.copy(most, Y[block * 16 + core * 8])

    kernel = tilelang.compile(main, out_idx=-1, pass_configs=AUTO)
    for count in (3, 37):
        x = -abs(normal(count, 20)) - 1
        np.testing.assert_array_equal(kernel(x), x.max(1))


def doubling(synced):
    @T.prim_func
    def main(X: T.Tensor((2, 64), "float32"), Y: T.Tensor((2, 64), "float32")):
        with T.Kernel(1, is_npu=True) as (_, core), T.Scope("V"):
            x = T.alloc_ub(64, "float32")
            T.copy(X[core, :], x)
            if synced:
                T.set_flag("mte2", "v", 0)
                T.wait_flag("mte2", "v", 0)
            T.tile.add(x, x, x)
            T.barrier_all()
            T.copy(x, Y[core, :])

    return main


def test_sync_by_hand_is_checked_and_not_completed():
    x = normal(2, 64)
    kernel = tilelang.compile(doubling(True), out_idx=[1])
    np.testing.assert_array_equal(kernel(x), 2 * x)
    assert kernel.get_kernel_source().count("set_flag") == 1
    with pytest.raises(tile.RaceError, match=r"(?s)T\.copy\(X\[core.*T\.tile\.add"):
        tilelang.compile(doubling(False), out_idx=[1])(x)
    repaired = tilelang.compile(doubling(False), out_idx=[1], pass_configs=AUTO)
    np.testing.assert_array_equal(repaired(x), 2 * x)


def test_memory_planning_orders_only_the_buffers_that_it_overlays():
    @T.prim_func
    def main(X: T.Tensor((2, 32768), "float32"), Y: T.Tensor((2, 32768), "float32")):
        with T.Kernel(1, threads=1, is_npu=True):
            first = T.alloc_ub(32768, "float")
            second = T.alloc_ub(32768, "float")
            for row, x in enumerate([first, second]):
                T.copy(X[row, :], x)
                T.barrier_all()
                T.copy(x, Y[row, :])

    x, planned = normal(2, 32768), {KEYS.TL_ASCEND_MEMORY_PLANNING: True}
    np.testing.assert_array_equal(tilelang.compile(main, 1, pass_configs=planned)(x), x)
    with pytest.raises(tile.CapacityError):
        tilelang.compile(main, 1, target="ascendc")(x)


def test_memories_are_inferred_and_two_threads_share_the_rows():
    @T.prim_func
    def main(
        A: T.Tensor((32, 40), "float16"),
        B: T.Tensor((48, 40), "float16"),
        C: T.Tensor((32, 48), "float32"),
    ):
        with T.Kernel(1, threads=2, is_npu=True):
            a, b = T.alloc_shared((32, 32), "float16"), T.alloc_shared((48, 32), "float16")
            total, c = T.alloc_fragment((32, 48), "float"), T.alloc_shared((32, 48), "float")
            for k in T.Pipelined(2, num_stages=2):
                T.copy(A[0, k * 32], a)
                T.copy(B[0, k * 32], b)
                T.gemm_v0(a, b, total, transpose_B=True, init=k == 0)
            T.copy(total, c)
            T.tile.abs(c, c)
            T.copy(c, C[0, 0])

    a, b = normal(32, 40, dtype=np.float16), normal(48, 40, dtype=np.float16)
    with tile.record() as reports:
        c = tilelang.compile(main, out_idx=[2], pass_configs=AUTO)(a, b)
    np.testing.assert_allclose(c, abs(a.astype("f") @ b.astype("f").T), atol=1e-4)
    assert reports[0].peak("UB") == c.nbytes // 2
    assert reports[0].bytes("GM", "L1") == a.nbytes + b.nbytes


def test_a_name_bound_in_a_loop_is_new_but_a_variable_lasts():
    @T.macro
    def count(y, x):
        start, total = 1, T.alloc_var("int32", init=0)
        for i in T.serial(8):
            start = start + i
            total += start
            y[0, i] = total

    found = on_rows(count, normal(2, 1, 8), dtype="int32")
    np.testing.assert_array_equal(found[0, 0], np.arange(1, 9).cumsum())


def test_persistent_and_swizzled_blocks_cover_each_tile_once():
    @T.prim_func
    def main(Y: T.Tensor((2, 5, 7, 8), "float32")):
        with T.Kernel(4, threads=1, is_npu=True) as block:
            ones = T.alloc_ub(8, "float32")
            T.tile.fill(ones, 1)
            for row, column in T.Persistent([5, 7], 4, block):
                T.tile.atomic_add(Y[0, row, column, :], ones)
            for turn in T.serial(block, 35, 4):
                number = T.use_swizzle(turn, 5, 7, 1, 1, 1, off=3)
                T.tile.atomic_add(Y[1, number // 7, number % 7, :], ones)

    assert (
        tilelang.compile(main, out_idx=[0], pass_configs=AUTO)(np.zeros((2, 5, 7, 8), "f")) == 1
    ).all()


def test_refusals_quote_the_line():
    x = normal(2, 1, 8)
    with pytest.raises(tile.CompileError, match=r"(?s)only one device.*operation\(result"):
        on_rows(lambda y, x: T.shmem_put_nbi(y, x, 8, 1), x)
    with pytest.raises(tile.TileError, match="`X` is declared float32, but is float16"):
        tilelang.compile(doubling(True), out_idx=[1])(np.zeros((2, 64), np.float16))
    with overriding(dialect="npuir"), pytest.raises(tile.CompileError, match=r"tile.exp.*npuir"):
        on_rows(lambda y, x: T.tile.exp(y, x), x)


def test_the_example_runs_unchanged():
    script = Path(__file__).parents[2] / "examples" / "tilelang_matmul_relu.py"
    command = [sys.executable, "-m", "tilelang_ascend", "run", "--dialect=ascendc_pto", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "L0C -> GM" in done.stdout and "The results match." in done.stdout, done.stderr


def test_parts_written_one_after_the_other_run_concurrently():
    @T.prim_func
    def main(
        A: T.Tensor((16, 16), "float16"),
        C: T.Tensor((16, 16), "float32"),
        shared: T.Tensor((16, 16), "float16"),
    ):
        with T.Kernel(1, is_npu=True) as (_, core):
            a, total = T.alloc_L1((16, 16), "float16"), T.alloc_L0C((16, 16), "float32")
            half = T.alloc_ub((8, 16), "float16")
            T.copy(shared, a)
            T.gemm_v0(a, a, total, init=True)
            T.copy(total, C)
            T.copy(A[core * 8, 0], half)
            T.tile.abs(half, half)
            T.copy(half, shared[core * 8, 0])

    a = normal(16, 16, dtype=np.float16)
    c = tilelang.compile(main, out_idx=[1], workspace_idx=[2], pass_configs=AUTO)(a)
    np.testing.assert_allclose(c, abs(a.astype("f")) @ abs(a.astype("f")), atol=1e-4)


@pytest.mark.parametrize("across_rows", [False, True])
def test_two_threads_only_halve_work_that_is_row_by_row(across_rows):
    @T.prim_func
    def main(X: T.Tensor((16, 16), "float32"), Y: T.Tensor((16, 16), "float32")):
        with T.Kernel(1, threads=2, is_npu=True):
            x, sums = T.alloc_shared((16, 16), "float32"), T.alloc_shared((16,), "float32")
            T.copy(X, x)
            T.reduce_sum(x, sums, dim=0 if across_rows else 1)
            for i, j in T.Parallel(16, 16):
                x[i, j] += sums[j if across_rows else i]
            T.copy(x, Y)

    x = normal(16, 16)
    with tile.record() as reports:
        y = tilelang.compile(main, out_idx=[1], pass_configs=AUTO)(x)
    np.testing.assert_allclose(y, x + x.sum(0 if across_rows else 1, keepdims=True), atol=1e-5)
    assert reports[0].transfers("GM", "UB") == (1 if across_rows else 2)


@T.macro
def every_third(y, x):
    pattern = T.alloc_ub(8, "uint32")
    T.tile.fill(pattern, 0b1001001001001001)
    T.tile.fill(y, 0)
    T.tile.gathermask_experiment(y, x, pattern, True, 16, [1, 4, 2, 0], 0)


@T.macro
def sorted_in_runs(y, x):
    positions, pairs = T.alloc_ub(64, "int32"), T.alloc_ub(128, "float32")
    T.tile.createvecindex(positions, 0)
    T.tile.sort32(pairs, x, positions)
    T.tile.gather_mask(y, pairs, "P0101")


@T.macro
def interpolated(y, x):
    offsets, weights = T.alloc_ub(16, "int32"), T.alloc_ub(8, "float32")
    T.tile.fill(offsets, 32)
    T.tile.fill(weights, 1.5)
    T.tile.bilinear_interpolation(y, x, offsets, weights, 64, 2, False, 1, 64, 1)


@T.macro
def striped(y, x):
    T.copy(x, y)
    T.tile.fill_experiment(y, 0, [0b110], 8, 1, 1)


@T.macro
def halving(y, x):
    left = T.alloc_var("int32", 64)
    T.copy(x, y)
    while left > 1:
        left = left // 2
        y[0, left] = 0


@pytest.mark.parametrize(
    ("operation", "reference"),
    [
        (every_third, lambda x: np.pad(x.reshape(4, 16)[:, ::3].ravel(), (0, 40))),
        (sorted_in_runs, lambda x: -np.sort(-x.reshape(2, 32))),
        (interpolated, lambda x: np.tile(3 * x[8:16], 8)),
        (striped, lambda x: x.reshape(8, 8) * [1, 0, 0, 1, 1, 1, 1, 1]),
        (halving, lambda x: x * ~np.isin(np.arange(64), [1, 2, 4, 8, 16, 32])),
        (lambda y, x: T.tile.brcb_experiment(y, x, 1, 1, 8), lambda x: x[:8].repeat(8)),
        (
            lambda y, x: T.tile.block_reduce_max(y, x, 1, 64, 1, 1, 8),
            lambda x: x.reshape(8, 8).max(1),
        ),
        (lambda y, x: T.tile.wholereducesum(y, x, 8, 8, 1, 1, 1), lambda x: x.reshape(8, 8).sum(1)),
    ],
)
def test_operations_on_blocks_and_repeats(operation, reference):
    x = normal(2, 1, 64)
    wanted = reference(x[1, 0]).ravel()
    np.testing.assert_allclose(on_rows(operation, x, (1, wanted.size))[1, 0], wanted, atol=1e-5)


@pytest.mark.parametrize("outer, inner", [(1, 3), (3, 1)])
def test_parts_that_answer_each_other_meet_in_every_iteration(outer, inner):
    @T.prim_func
    def main(
        A: T.Tensor((3, 16, 16), "float16"),
        C: T.Tensor((3, 16, 16), "float32"),
        there: T.Tensor((16, 16), "float16"),
        back: T.Tensor((16, 16), "float32"),
    ):
        with T.Kernel(1, is_npu=True) as (_, core):
            a, total = T.alloc_L1((16, 16), "float16"), T.alloc_L0C((16, 16), "float32")
            row, half = T.alloc_ub((16,), "float16"), T.alloc_ub((8, 16), "float32")
            for i in T.serial(outer):
                for _ in T.serial(inner):
                    T.copy(there, a)
                    T.gemm_v0(a, a, total, init=True)
                    T.copy(total, back)
                for j in T.serial(inner):
                    for at in T.serial(8):
                        T.copy(A[i + j, core * 8 + at, :], row)
                        T.copy(row, there[core * 8 + at, :])
                    T.copy(back[core * 8, 0], half)
                    T.copy(half, C[i + j, core * 8, 0])

    a = normal(3, 16, 16, dtype=np.float16)
    c = tilelang.compile(main, out_idx=[1], workspace_idx=[2, 3], pass_configs=AUTO)(a)
    np.testing.assert_allclose(c, a.astype("f") @ a.astype("f"), atol=1e-4)


@T.prim_func
def double_rows(
    X: T.Tensor((10**6, 16), "float32"), Y: T.Tensor((10**6, 16), "float32"), rows: T.int32
):
    with T.Kernel(rows // 2, is_npu=True) as (block, core):
        x = T.alloc_ub((16,), "float32")
        T.copy(X[block * 2 + core, :], x)
        T.tile.mul(x, x, 2.0)
        T.copy(x, Y[block * 2 + core, :])


def test_a_tensor_may_have_fewer_rows_than_declared():
    kernel, x = tilelang.compile(double_rows, pass_configs=AUTO), normal(6, 16)
    kernel(x, y := np.zeros_like(x), 6)
    np.testing.assert_array_equal(y, 2 * x)
    with pytest.raises(tile.AccessError, match="out of bounds"):
        kernel(x, y, 8)
    with pytest.raises(tile.TileError, match=r"declared with shape \(1000000, 16\), but has"):
        kernel(normal(6, 15), y, 6)


def test_arguments_may_share_memory():
    kernel, x = tilelang.compile(double_rows, pass_configs=AUTO), normal(8, 16)
    before = x.copy()
    kernel(x, x, 8)
    np.testing.assert_array_equal(x, 2 * before)
    kernel(x[4:], x, 4)
    np.testing.assert_array_equal(x[:4], 4 * before[4:])
    with pytest.raises(tile.RaceError):
        kernel(x[1:], x, 4)


def test_the_ascendc_compiler_orders_vector_and_scalar_work():
    @T.prim_func
    def main(X: T.Tensor((2, 8), "float32"), Y: T.Tensor((2, 8), "float32")):
        with T.Kernel(1, is_npu=True) as (_, core):
            x, y = T.alloc_ub((8,), "float32"), T.alloc_ub((8,), "float32")
            T.copy(X[core, :], x)
            T.barrier_all()
            T.tile.mul(y, x, x)
            T.tile.add(y, y, x)
            y[0] = y[1]
            T.copy(y, Y[core, :])

    x = normal(2, 8)
    expected = (x * x + x)[:, [1, *range(1, 8)]]
    np.testing.assert_array_equal(tilelang.compile(main, out_idx=[1])(x), expected)
    with pytest.raises(tile.RaceError, match="pipe V writes"):
        tilelang.compile(main, out_idx=[1], compile_flags="--cce-auto-sync=off")(x)
