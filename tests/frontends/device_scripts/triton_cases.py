"""Run by test_device_scripts.py, under `pytest --npu`."""

from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra.ascend import libdevice

import tilelang_ascend as tile
from tilelang_ascend.runtime.session import overriding


@triton.jit
def scale(x, y, n, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, mask=at < n) * factor, mask=at < n)


@pytest.mark.parametrize("n", [0, 1, 64, 1000])
def test_a_masked_tail_moves_only_its_own_bytes(n):
    x, y = torch.randn(n).npu(), torch.zeros(n + 5).npu()
    with tile.record() as reports:
        scale[(triton.cdiv(n, 64),)](x, y, n, 3.0, BLOCK=64)
    assert torch.equal(y[:n], x * 3) and not y[n:].any()
    assert sum(report.bytes("GM", "UB") for report in reports) == 4 * n


def test_one_program_serves_every_grid():
    compiled = []
    with overriding(on_compile=compiled.append):
        for n in (17, 49, 3001):
            x, y = torch.randn(n).npu(), torch.zeros(n).npu()
            scale[(triton.cdiv(n, 32),)](x, y, n, 3.0, BLOCK=32)
            assert torch.equal(y, x * 3)
    assert len(compiled) == 1


def test_arguments_may_share_a_storage():
    x = torch.arange(200.0).npu()
    scale[(2,)](x, x, 100, 2.0, BLOCK=64)
    scale[(2,)](x[:100], x[100:], 100, -1.0, BLOCK=64)
    assert torch.equal(x, torch.cat([2 * torch.arange(100.0), -2 * torch.arange(100.0)]).npu())
    with pytest.raises(tile.RaceError):
        scale[(2,)](x, x[1:], 128, 1.0, BLOCK=64)


def test_an_overrun_quotes_the_triton_line_and_changes_nothing():
    y = torch.zeros(128).npu()
    with pytest.raises(tile.AccessError, match=r"(?s)`x`.*triton_cases.py:\d+.*tl\.load\(x \+ at"):
        scale[(2,)](torch.ones(100).npu(), y, 128, 1.0, BLOCK=64)
    assert not y.any()


def test_a_tile_that_does_not_fit():
    x = torch.ones(1 << 16).npu()
    with pytest.raises(tile.CapacityError, match=r"(?s)UB.*tl\.load"):
        scale[(1,)](x, x.clone(), len(x), 2.0, BLOCK=len(x))


def test_three_grid_axes():
    @triton.jit
    def number(out):
        at = (tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)) * 5 + tl.program_id(2)
        tl.store(out + at, at)

    out = torch.zeros(60, dtype=torch.int32).npu()
    number[3, 4, 5](out)
    assert out.tolist() == list(range(60))


def test_matmul_with_ragged_edges():
    @triton.jit
    def matmul(a, b, c, M, N, K, B: tl.constexpr):
        m = tl.program_id(0) * B + tl.arange(0, B)[:, None]
        n = tl.program_id(1) * B + tl.arange(0, B)[None, :]
        total = tl.zeros((B, B), tl.float32)
        for start in range(0, K, B):
            k = start + tl.arange(0, B)
            left = tl.load(a + m * K + k[None, :], mask=(m < M) & (k[None, :] < K), other=0)
            right = tl.load(b + k[:, None] * N + n, mask=(k[:, None] < K) & (n < N), other=0)
            total += tl.dot(left, right)
        tl.store(c + m * N + n, total, mask=(m < M) & (n < N))

    a, b, c = (
        torch.randn(45, 70).half().npu(),
        torch.randn(70, 33).half().npu(),
        torch.zeros(45, 33).npu(),
    )
    matmul[2, 2](a, b, c, 45, 33, 70, 32)
    torch.testing.assert_close(c, a.float() @ b.float(), rtol=1e-4, atol=1e-4)


def test_masked_off_lanes_of_a_gather_touch_nothing():
    @triton.jit
    def gather(x, positions, y):
        lane = tl.arange(0, 16)
        at = tl.load(positions + lane)
        tl.store(y + lane, tl.load(x + at, mask=at >= 0, other=0.0))

    x, y = torch.randn(8).npu(), torch.ones(16).npu()
    gather[(1,)](x, torch.arange(-8, 8).npu(), y)
    assert torch.equal(y, torch.cat([x.new_zeros(8), x]))


def test_masked_off_rows_touch_nothing():
    @triton.jit
    def move_rows(x, rows, y):
        row = tl.load(rows + tl.arange(0, 4))[:, None]
        at = row * 8 + tl.arange(0, 8)[None, :]
        tl.store(y + at, tl.load(x + at, mask=row >= 0, other=0.0), mask=row >= 0)

    x, y = torch.randn(3, 8).npu(), torch.zeros(3, 8).npu()
    move_rows[(1,)](x, torch.tensor([2, -9, 0, -1]).npu(), y)
    assert torch.equal(y, x * torch.tensor([1, 0, 1]).npu()[:, None])


def test_blocks_may_store_interleaved_lanes():
    @triton.jit
    def interleave(x, y):
        lane = tl.arange(0, 16)
        mine = (lane % 2 == tl.program_id(0)) & (lane < 13)
        tl.store(y + lane, tl.load(x + lane, mask=mine, other=0.0) + tl.program_id(0), mask=mine)

    x, y = torch.randn(13).npu(), torch.zeros(13).npu()
    interleave[(2,)](x, y)
    assert torch.equal(y, x + torch.arange(13).npu() % 2)


def test_atomics():
    @triton.jit
    def update(x, total, most, swapped):
        lane = tl.arange(0, 8)
        row = tl.load(x + tl.program_id(0) * 8 + lane)
        tl.atomic_add(total + lane, row)
        tl.atomic_max(most + lane, row)
        tl.atomic_cas(swapped + lane, lane % 2, lane + 10)

    x = torch.randint(1, 99, (5, 8), dtype=torch.int32).npu()
    total, most, swapped = (torch.zeros(8, dtype=torch.int32).npu() for _ in range(3))
    update[(5,)](x, total, most, swapped)
    assert total.tolist() == x.sum(0).tolist() and most.tolist() == x.amax(0).tolist()
    assert swapped.tolist() == [10, 0, 12, 0, 14, 0, 16, 0]


def test_helpers_and_libdevice():
    @triton.jit
    def several(x, out):
        at = tl.arange(0, 4)[:, None] * 16 + tl.arange(0, 16)[None, :]
        value = tl.load(x + at)
        tl.store(out + at, tl.sort(value, dim=1, descending=True))
        tl.store(out + 64 + at, tl.cumsum(value, 0))
        tl.store(out + 128 + at, libdevice.tanh(value))
        tl.store(out + 192 + at, tl.flip(value, 1))
        tl.store(out + 256 + at, value * 0 + tl.argmax(value, 1)[:, None])

    x, out = torch.randn(4, 16).npu(), torch.zeros(5, 4, 16).npu()
    several[(1,)](x, out)
    best = x.argmax(1, keepdim=True).expand(4, 16).float()
    expected = [x.sort(1, descending=True).values, x.cumsum(0), x.tanh(), x.flip(1), best]
    torch.testing.assert_close(out, torch.stack(expected))


def test_bfloat16_rounds_at_casts_and_not_between_operations():
    @triton.jit
    def cancel(x, kept, rounded):
        lane = tl.arange(0, 16)
        value = tl.load(x + lane)
        big = tl.full((16,), 1024, tl.bfloat16)
        tl.store(kept + lane, value + big - big)
        tl.store(rounded + lane, (value.to(tl.float32) + 1024).to(tl.bfloat16) - big)

    x, kept, rounded = (torch.ones(16).bfloat16().npu() for _ in range(3))
    cancel[(1,)](x, kept, rounded)
    assert (kept == 1).all() and (rounded == 0).all()


def test_device_print(capsys):
    @triton.jit
    def show(x):
        tl.device_print("<b>seen", tl.load(x + tl.program_id(0) * 2 + tl.arange(0, 2)))

    show[(2,)](torch.arange(4).npu())
    assert capsys.readouterr().out.splitlines() == ["<b>seen: [0 1]", "<b>seen: [2 3]"]


def test_device_assert():
    @triton.jit
    def positive(x):
        tl.device_assert(tl.load(x + tl.arange(0, 8)) > 0, "not positive")

    positive[(1,)](torch.ones(8).npu(), debug=True)
    with pytest.raises(tile.CheckError, match=r"(?s)not positive.*tl\.device_assert"):
        positive[(1,)](torch.arange(8.0).npu(), debug=True)


def test_autotune_launches_only_the_best_that_fits():
    configs = [triton.Config({"BLOCK": size}) for size in (8, 2048, 1 << 17)]
    tuned, x = triton.autotune(configs, key=["n"])(scale), torch.ones(1 << 17).npu()
    with tile.record() as reports:
        tuned[lambda given: (len(x) // given["BLOCK"],)](x, x, len(x), 2.0)
    assert tuned.best_config.kwargs == {"BLOCK": 2048}
    assert len(reports) == 1 and (x == 2).all()


def test_do_bench_gives_the_estimate():
    x = torch.ones(256).npu()
    with tile.record() as reports:
        milliseconds = triton.testing.do_bench(lambda: scale[(4,)](x, x, 256, 2.0, BLOCK=64))
    assert [milliseconds] == [pytest.approx(1e3 * report.seconds) for report in reports]


def test_what_cannot_be_compiled_is_refused_at_its_line():
    @triton.jit
    def assembly(x):
        value = tl.load(x + tl.arange(0, 2))
        tl.store(
            x + tl.arange(0, 2), tl.inline_asm_elementwise("", "=l,l", [value], tl.int64, True, 1)
        )

    with pytest.raises(tile.CompileError, match=r"(?s)inline_asm.*triton_cases.py"):
        assembly[(1,)](torch.arange(2).npu())


def test_what_only_the_older_front_end_refuses_runs_with_a_warning():
    @triton.jit
    def shift(x, y):
        at = tl.arange(0, 8) - 3
        tl.store(y + tl.arange(0, 8), tl.load(x + at, mask=at >= 0, other=-1))

    y = torch.zeros(8).npu()
    with pytest.warns(tile.DeviceWarning, match=r"(?s)3\.2\.0's own front end.*tl\.load"):
        shift[(1,)](torch.arange(5.0).npu(), y)
    assert y.tolist() == [-1, -1, -1, 0, 1, 2, 3, 4]


def test_a_table_of_addresses():
    @triton.jit
    def increment(table):
        x = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, 4)
        tl.store(x, tl.load(x) + 1)

    a, b = torch.zeros(4).npu(), torch.ones(8).npu()
    increment[(2,)](torch.tensor([b[2:].data_ptr(), a.data_ptr()]).npu())
    assert a.tolist() == [1] * 4 and b.tolist() == [1, 1, 2, 2, 2, 2, 1, 1]
    with pytest.raises(tile.AccessError, match="behind pointers"):
        increment[(2,)](torch.tensor([a.data_ptr(), 0]).npu())
    assert a.tolist() == [1] * 4


def test_histogram():
    @triton.jit
    def count(x, bins):
        tl.store(bins + tl.arange(0, 4), tl.histogram(tl.load(x + tl.arange(0, 8)), 4))

    bins = torch.zeros(4, dtype=torch.int32).npu()
    count[(1,)](torch.tensor([3, 0, 3, 3, 9, 1, 1, 3], dtype=torch.int32).npu(), bins)
    assert bins.tolist() == [1, 2, 0, 4]


def test_after_a_warning_an_overrun_moves_the_part_inside():
    x, y = torch.randn(100).npu(), torch.ones(90).npu()
    with overriding(checks="warn"), pytest.warns(RuntimeWarning, match="out of bounds"):
        for factor in (2.0, 2.0, 3.0):
            x += 1
            scale[(2,)](x, y, 128, factor, BLOCK=64)
            assert torch.equal(y, x[:90] * factor)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_so_do_the_transfers_of_the_cube(dtype):
    @triton.jit
    def product(x, w, y):
        rows, columns = tl.program_id(0) * 16 + tl.arange(0, 16)[:, None], tl.arange(0, 32)
        right = tl.load(w + columns[:, None] * 32 + columns[None, :])
        tl.store(y + rows * 32 + columns, tl.dot(tl.load(x + rows * 32 + columns), right))

    x, w = (torch.randint(-3, 4, (rows, 32)).half().npu() for rows in (20, 30))
    y = torch.ones(24, 32, dtype=dtype).npu()
    with overriding(checks="warn"), pytest.warns(RuntimeWarning, match="out of bounds"):
        product[(2,)](x, w, y)
    assert torch.equal(y[:20], (x[:, :30] @ w).to(dtype)) and not y[20:].any()


@pytest.mark.parametrize("rows", [3, 4])
def test_a_mask_that_was_flattened(rows):
    @triton.jit
    def count(ids, counts, copy, rows):
        row, column = tl.arange(0, 4)[:, None], tl.arange(0, 4)[None, :]
        on = (row < rows) & (column < 3)
        flat = tl.reshape(tl.load(ids + row * 3 + column, mask=on, other=0), [16])
        tl.atomic_add(counts + flat, tl.full([16], 1, tl.int32), mask=tl.reshape(on, [16]))
        tl.store(copy + tl.arange(0, 16), flat, mask=tl.reshape(on, [16]))

    ids = torch.randint(0, 5, (rows, 3), dtype=torch.int32)
    counts, copy = torch.zeros(5).int().npu(), torch.full((4, 4), -1).int().npu()
    count[(1,)](ids.npu(), counts, copy, rows)
    assert counts.tolist() == ids.flatten().bincount(minlength=5).tolist()
    assert torch.equal(copy.cpu(), torch.nn.functional.pad(ids, (0, 1, 0, 4 - rows), value=-1))


def test_a_float_remainder_has_the_sign_of_the_divisor():
    @triton.jit
    def remainder(x, y):
        lane = tl.arange(0, 4)
        tl.store(x + lane, tl.load(x + lane) % tl.load(y + lane))

    x = torch.tensor([7.0, -7, 7, -6]).npu()
    remainder[(1,)](x, torch.tensor([3.0, 3, -3, 3]).npu())
    assert x.tolist() == [1, 2, -2, 0]


def test_fmod_has_the_sign_of_the_dividend():
    @triton.jit
    def remainder(x, y):
        lane = 0 | tl.arange(0, tl.cdiv(5, 2) + 1)
        tl.store(x + lane, tl.extra.cann.libdevice.fmod(tl.load(x + lane), tl.load(y + lane)))

    x = torch.tensor([7.5, -7, 7, -6]).npu()
    remainder[(1,)](x, torch.tensor([3.0, 3, -3, 3]).npu())
    assert x.tolist() == [1.5, -1, 1, 0]
    assert x.signbit().tolist() == [False, True, False, True]


def test_a_name_that_one_branch_in_a_while_loop_defines_again():
    @triton.jit
    def walk(x, n):
        k = 0
        while k < n:
            if k % 2 == 0:
                i = k
                while i < n:
                    at = x + i
                    tl.store(at, tl.load(at) + 1)
                    i += 1
            at = x + k
            tl.store(at, tl.load(at) * 2)
            i = k + 1
            k = i

    x = torch.zeros(4).npu()
    walk[(1,)](x, 4)
    assert x.tolist() == [2, 2, 4, 4]


def test_short_rows_that_only_fit_without_padding():
    @triton.jit
    def add_one(x, rows):
        row = tl.arange(0, 8192)[:, None]
        at = x + row * 2 + tl.arange(0, 2)[None, :]
        tl.store(at, tl.load(at, mask=row < rows) + 1, mask=row < rows)

    x = torch.randn(8001, 2).npu()
    expected = torch.cat([x[:8000] + 1, x[8000:]])
    add_one[(1,)](x, 8000)
    assert torch.equal(x, expected)


def test_cast_modes_and_a_cast_pointer():
    @triton.jit
    def casts(x, towards_zero, saturated):
        lane = tl.arange(0, 2)
        tl.store(towards_zero + lane, tl.load(x + lane).to(tl.float16, fp_downcast_rounding="rtz"))
        bits = tl.load(x.to(tl.pointer_type(tl.int32)) + lane)
        tl.store(saturated + lane, tl.cast(bits, tl.int8, overflow_mode="saturate"))

    towards_zero, saturated = torch.zeros(2).half().npu(), torch.zeros(2).char().npu()
    casts[(1,)](torch.tensor([1.0009, -1.0009]).npu(), towards_zero, saturated)
    assert towards_zero.tolist() == [1, -1] and saturated.tolist() == [127, -128]


def test_autotune_where_the_data_steers_the_kernel():
    @triton.autotune([triton.Config({"STEP": step}) for step in (1, 64)], key=[])
    @triton.jit
    def increment(x, length, STEP: tl.constexpr):
        for start in range(0, tl.load(length), STEP):
            at = x + start + tl.arange(0, STEP)
            tl.store(at, tl.load(at) + 1)

    x = torch.zeros(64).npu()
    with tile.record() as reports:
        increment[(1,)](x, torch.tensor([64], dtype=torch.int32).npu())
    assert increment.best_config.kwargs == {"STEP": 64} and len(reports) == 1 and (x == 1).all()


def test_autotune_compiles_alike_configurations_once_and_ignores_its_benchmarker():
    configs = [triton.Config({"BLOCK": 64}, num_warps=count) for count in (1, 2, 4)]
    configs.append(triton.Config({"BLOCK": 1 << 17}))
    with pytest.warns(DeprecationWarning):
        tuned = triton.autotune(configs, key=[], warmup=5, rep=5)(triton.jit(scale.fn))
    x, programs = torch.ones(64).npu(), []
    with overriding(on_compile=programs.append), tile.record() as reports:
        tuned[(1,)](x, x, 64, 2.0)
    assert (len(programs), len(reports)) == (1, 1) and (x == 2).all()


def test_an_option_that_is_ignored_is_named():
    x = torch.ones(64).npu()
    with tile.record() as reports:
        scale[(1,)](x, x, 64, 2.0, BLOCK=64, enable_ubuf_saving=True, multibuffer=False)
    (warning,) = reports[0].warnings
    assert "enable_ubuf_saving=True" in str(warning) and "multibuffer" not in str(warning)
    with pytest.raises(KeyError, match="enable_nothing"):
        scale[(1,)](x, x, 64, 2.0, BLOCK=64, enable_nothing=True)


def test_anything_with_an_address_is_a_pointer():
    x = torch.ones(8).npu()
    tail = SimpleNamespace(dtype=x.dtype, data_ptr=x[4:].data_ptr)
    scale[(1,)](tail, tail, 4, 2.0, BLOCK=64)
    assert x.tolist() == [1] * 4 + [2] * 4


def test_such_an_address_reaches_back_to_the_start_of_its_storage():
    @triton.jit
    def flip(x, y, stride):
        tl.store(y + tl.arange(0, 4), tl.load(x + tl.arange(0, 4) * stride))

    x = torch.arange(8.0).npu()
    last = SimpleNamespace(dtype=x.dtype, data_ptr=x[3:].data_ptr)
    flip[(1,)](last, x[4:], -1)
    assert x.tolist() == [0, 1, 2, 3, 3, 2, 1, 0]
    with pytest.raises(tile.AccessError, match="out of bounds"):
        flip[(1,)](last, x[4:], -2)


def test_a_graph_replays_a_launch():
    x, graph = torch.ones(8).npu(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        scale[(1,)](x, x, 8, 2.0, BLOCK=64)
    graph.replay()
    graph.replay()
    assert (x == 4).all()


@triton.jit
def _copy_planes(x, y, count, N: tl.constexpr):
    for plane in range(count):
        at = plane * N + tl.arange(0, N)
        tl.store(y + at, tl.load(x + at))


@triton.jit
def _above_mean(x, out):
    value = tl.load(x + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :])
    column = tl.trans(tl.reshape(value, (1, 4096)))
    mean = tl.sum(tl.sum(tl.exp2(column), 0), 0) / 4096
    tl.store(out + tl.arange(0, 64), tl.sum(tl.where(value > mean, value, 0.0), 0))


def test_a_likely_overflow_of_huaweis_planner_is_warned_of():
    x, y = torch.ones(2, 1 << 16).npu()
    with tile.record() as reports:
        _copy_planes[(1,)](x, y, 2, 1 << 14)
        _copy_planes[(1,)](x, y, 2, 1 << 15)
    assert not reports[0].warnings and "without multi-buffering" in str(reports[1].warnings[0])


def test_huaweis_compiler_gives_its_verdict():
    x, y = torch.ones(2, 1 << 16).npu()
    with overriding(vendor_check=True), tile.record() as reports:
        _copy_planes[(1,)](x, y, 2, 1 << 10)
        _copy_planes[(1,)](x, y, 2, 1 << 15)
        with pytest.raises(tile.CapacityError, match=r"(?s)Huawei.*524,288 bytes.*_above_mean"):
            _above_mean[(1,)](x, y)
    assert not reports[0].warnings and "retried" in str(reports[1].warnings[0])
