"""What TileLang kernels are estimated to take: their sync, their pipelines and `estimate()`."""

import numpy as np
import pytest
from support import assert_close, normal

import tilelang_ascend as tile
from tilelang_ascend.frontends.tilelang import module_named
from tilelang_ascend.target.chips import chip_named
from tilelang_ascend.target.costs import costs_of

tilelang, T = module_named("tilelang"), module_named("tilelang.language")
AUTO = {
    "tl.ascend_auto_sync": True,
    "tl.ascend_auto_cv_combine": True,
    "tl.ascend_auto_cross_core_sync": True,
}
CHIP = chip_named("a2")
COSTS, HERTZ = costs_of(CHIP), CHIP.megahertz * 1e6


def row_sums(length, width=8, stages=0, every=1, blocks=1, cores=2):
    """Adds up `length` runs of `width` elements, leaving out all but each `every`-th."""

    @T.prim_func
    def main(
        X: T.Tensor((blocks, 2, length, width), "float32"),
        Y: T.Tensor((blocks, 2, width), "float32"),
    ):
        with T.Kernel(blocks, is_npu=True) as (block, core):
            x, total = T.alloc_ub((width,), "float32"), T.alloc_ub((width,), "float32")
            if core < cores:
                T.tile.fill(total, 0.0)
                for step in T.Pipelined(X.shape[2], num_stages=stages):
                    T.copy(X[block, core, step, :], x)
                    T.tile.exp(x, x)
                    if every == 1 or step % every == 0:
                        T.tile.add(total, total, x)
                T.copy(total, Y[block, core, :])

    return tilelang.compile(main, out_idx=[1], pass_configs=AUTO)


def test_an_estimate_is_the_report_of_a_run():
    kernel = row_sums(40)
    kernel(normal(np.float32, 1, 2, 40, 8))
    assert kernel.estimate().seconds == kernel.report.seconds
    assert kernel.estimate().bytes("GM", "UB") == 2 * 40 * 32


def test_symbolic_sizes_need_a_call():
    kernel = row_sums(T.symbolic("length"))
    with pytest.raises(tile.TileError, match="depends on `X`"):
        kernel.estimate()
    with pytest.raises(tile.TileError, match=r"`X` is declared with shape \(1, 2, 5, 8\)"):
        kernel.estimate(tile.Spec((1, 2, 5, 9), tile.float32))
    short = kernel.estimate(np.zeros((1, 2, 5, 8), np.float32))
    assert kernel.estimate(tile.Spec((1, 2, 50, 8), tile.float32)).seconds > short.seconds


def test_millions_of_small_reads_mostly_find_their_line_in_l2():
    steps = 5_000_000
    report = row_sums(steps).estimate()
    assert report.transfers("GM", "UB") == 2 * steps
    assert COSTS.l2_latency < report.seconds * HERTZ / steps < COSTS.hbm_latency


def test_a_sample_of_many_blocks_finds_the_same_lines_in_l2():
    few, many = (row_sums(4096, blocks=24 * waves).estimate().seconds for waves in (1, 2000))
    assert many == pytest.approx(2000 * few, rel=0.02)


def test_a_load_waits_for_all_vector_work_unless_the_loop_is_pipelined():
    serial, pipelined = (row_sums(64, 8192, stages).estimate() for stages in (0, 2))
    assert serial.seconds > serial.busy("MTE2") + serial.busy("V")
    assert pipelined.seconds < serial.seconds - 0.9 * serial.busy("V")


def test_a_branch_in_a_loop_drains_the_core():
    assert "PIPE_ALL" not in row_sums(9).get_kernel_source()
    assert row_sums(9, every=2).get_kernel_source().count("PIPE_ALL") == 2


def test_blocks_that_use_one_vector_core_run_twice_as_many_at_once():
    both, one = (row_sums(1000, blocks=96, cores=n).estimate().seconds for n in (2, 1))
    assert one == pytest.approx(both / 2, rel=0.02)


def test_each_further_block_of_a_core_takes_time_to_start():
    few, many = (row_sums(1, blocks=24 * waves).estimate().seconds for waves in (1, 101))
    assert 100 * COSTS.block_seconds < many - few < 150 * COSTS.block_seconds


def chained(steps, stages, carried=False):
    """Sums p * (p @ k) over `steps` tiles k, where p is exp(q @ k)."""

    @T.prim_func
    def main(
        Q: T.Tensor((64, 64), "float16"),
        K: T.Tensor((steps, 64, 64), "float16"),
        Out: T.Tensor((64, 64), "float32"),
        workspace_s: T.Tensor((1, 64, 64), "float32"),
        workspace_p: T.Tensor((1, 64, 64), "float16"),
        workspace_o: T.Tensor((1, 64, 64), "float32"),
    ):
        with T.Kernel(1, is_npu=True) as (block, core):
            a, k = T.alloc_L1((64, 64), "float16"), T.alloc_L1((64, 64), "float16")
            product = T.alloc_L0C((64, 64), "float32")
            x, kept = T.alloc_ub((32, 64), "float32"), T.alloc_ub((32, 64), "float32")
            total, half = T.alloc_ub((32, 64), "float32"), T.alloc_ub((32, 64), "float16")
            T.tile.fill(total, 0.0)
            for step in T.Pipelined(steps, num_stages=stages):
                T.copy(Q, a)
                T.copy(K[step, :, :], k)
                T.gemm_v0(a, k, product, init=True)
                T.copy(product, workspace_s[block, :, :])
                T.copy(workspace_s[block, core * 32 : core * 32 + 32, :], x)
                T.tile.exp(kept, x)
                if carried:
                    T.tile.mul(total, total, 0.5)
                T.copy(kept, half)
                T.copy(half, workspace_p[block, core * 32 : core * 32 + 32, :])
                T.copy(workspace_p[block, :, :], a)
                T.copy(K[step, :, :], k)
                T.gemm_v0(a, k, product, init=True)
                T.copy(product, workspace_o[block, :, :])
                T.copy(workspace_o[block, core * 32 : core * 32 + 32, :], x)
                T.tile.mul(x, x, kept)
                T.tile.add(total, total, x)
            T.copy(total, Out[core * 32 : core * 32 + 32, :])

    return tilelang.compile(main, out_idx=[2], workspace_idx=[3, 4, 5], pass_configs=AUTO)


@pytest.mark.parametrize(("steps", "stages"), [(8, 2), (7, 3), (2, 4)])
def test_a_pipeline_over_both_cores_keeps_the_result(steps, stages):
    q, k = normal(np.float16, 64, 64) / 8, normal(np.float16, steps, 64, 64) / 8
    assert_close(chained(steps, stages)(q, k), chained(steps, 0)(q, k))


def test_more_stages_overlap_the_cores_more():
    times = [chained(64, stages).estimate().seconds for stages in (0, 2, 4)]
    assert times[0] * 0.8 > times[1] > times[2]


def test_parts_that_share_a_carried_buffer_stay_in_order():
    q, k = normal(np.float16, 64, 64) / 8, normal(np.float16, 4, 64, 64) / 8
    kernel = chained(4, 2, carried=True)
    assert_close(kernel(q, k), chained(4, 0, carried=True)(q, k))
    assert "also carries data between iterations" in str(kernel._programs.latest.remarks)
