"""The time model against arithmetic done by hand, against full runs, and against devices."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from flash_attention import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_gelu import linear_gelu
from support import ALL_TARGETS, TARGETS, assert_close, integers, normal

import tilelang_ascend as tile
from tilelang_ascend.emulator.timing import pipes, reuse, streams, survey
from tilelang_ascend.emulator.timing.launch import LaunchTime
from tilelang_ascend.emulator.timing.schedule import Schedule
from tilelang_ascend.target.chips import chip_named
from tilelang_ascend.target.costs import costs_of
from tilelang_ascend.target.validation import MEASURED, PRODUCTS

f16, f32 = np.float16, np.float32
CHIP = chip_named("a2")
COSTS, HERTZ = costs_of(CHIP), CHIP.megahertz * 1e6


@tile.kernel
def matmul(A, B, C, BM: tile.Const = 128, BN: tile.Const = 256, BK: tile.Const = 64):
    for m, n in tile.grid(C.shape, (BM, BN)):
        acc = tile.zeros((m, n), tile.float32)
        for k in tile.steps(A.shape[1], BK):
            acc += A[m, k] @ B[k, n]
        C[m, n] = acc


@tile.kernel
def causal(Q, K, Out, BM: tile.Const = 16):
    for m in tile.grid(Q.shape[0], BM):
        acc = tile.zeros((m, Q.shape[1]), tile.float32)
        for n in tile.steps(m.stop, BM):
            acc = acc * 0.5 + tile.tanh(Q[m, :] @ K[n, :].T).astype(K.dtype) @ K[n, :]
        Out[m, :] = acc


@tile.kernel
def wandering(X, Out, count):
    """Carries a counter, a toggle and a shift register, all of which decide what is loaded."""
    for m in tile.grid(X.shape[0], 2):
        total, counter, toggle, last = tile.zeros((m, 64), tile.float32), m.index, 0, 0
        for i in range(count):
            if toggle == 1 or last % 5 == 3:
                total += X[m, :]
            last, counter, toggle = counter, counter + i % 3, 1 - toggle
        while counter > 3:
            total, counter = total * X[m, :], counter // 4
        Out[m, :] = total


@tile.kernel
def passes(X, Out, COUNT: tile.Const):
    for share in tile.grid(X.shape[0], X.shape[0] // 48):
        total = tile.zeros((8192,), tile.float32)
        for _ in range(COUNT):
            for i in tile.steps(share.stop, 8192, share.start):
                total += X[i]
        Out[share.index, :] = total


def gemm_estimate(size, **settings):
    return matmul.compile(*[tile.Spec((size, size), f16)] * 3, **settings).estimate()


def assert_agrees_with_every_event(program, *args):
    """The run's own log, played with nothing folded, is the oracle."""
    ran, estimated = program(*args), program.estimate(*args)
    assert ran.to_dict() == estimated.to_dict()
    ((launch, outcome),), (time,) = ran._runs, ran._times
    workload = streams.logged(launch, outcome.log, time._cost_model)
    assert workload.counts == time.workload.counts
    played = Schedule(workload, time._prices(1), time.costs, launch.resident)
    assert time._uncrowded.cycles == pytest.approx(played.cycles, rel=0.02)


@settings(max_examples=6)
@given(st.integers(1, 200), st.integers(1, 200), st.integers(1, 700), st.sampled_from(ALL_TARGETS))
def test_a_product_of_any_shape_agrees_with_its_run(m, n, k, target):
    args = normal(f16, m, k), normal(f16, k, n), np.empty((m, n), f32)
    assert_agrees_with_every_event(matmul.compile(*args, target=target, BM=16, BN=32, BK=16), *args)


@pytest.mark.parametrize("target", TARGETS)
def test_cores_that_wait_for_each_other_agree_with_their_run(target):
    args = normal(f16, 650, 16), normal(f16, 650, 16), np.empty((650, 16), f32)
    assert_agrees_with_every_event(causal.compile(*args, target=target), *args)


@pytest.mark.parametrize("count", [0, 1, 23])
def test_carried_scalars_agree_with_a_run(count):
    args = normal(f32, 101, 64), np.empty((101, 64), f32), count
    assert_agrees_with_every_event(wandering.compile(*args), *args)


def test_a_nest_taken_in_pieces_gives_the_same_figures():
    program = matmul.compile(*[tile.Spec((1000, 1000), f16)] * 3, BM=32, BN=32, BK=48)
    (whole,) = program.estimate()._times
    pieces = LaunchTime(whole.launch, whole._binding, None)
    for each in pieces.surveys:
        each.most_points = 2000
    assert sum(isinstance(node, survey.Loop) for node in pieces.surveys[0].tree()) > 5
    assert pieces.workload.traffic == whole.workload.traffic
    assert pieces.seconds == pytest.approx(whole.seconds, rel=0.01)


def test_the_work_of_an_estimate_does_not_grow_with_the_problem(monkeypatch):
    calls, issue = [], pipes.Player._issue
    monkeypatch.setattr(pipes.Player, "_issue", lambda *args: calls.append(0) or issue(*args))
    report = gemm_estimate(8192, BM=32, BN=32, BK=32)
    assert report.seconds > report.busy("M") > 0
    assert report.bytes("GM", "L1") == 256**3 * 2 * 32 * 32 * 2
    assert report.transfers("L0C", "GM") == 256**2
    assert 0 < len(calls) < 2000


def test_the_cube_works_at_its_published_rate():
    report = gemm_estimate(6144)
    products = 6144**3 // (128 * 256 * 64 * 24)
    cycles = products * (128 * 256 * 64 / 4096 + COSTS.product_start)
    assert report.busy("m") == pytest.approx(cycles / HERTZ)
    assert report.busy("V") == report.busy("SIMT") == 0


def test_without_a_second_buffer_loads_and_products_take_turns():
    one = gemm_estimate(2048, BK=256, options=tile.Options(multibuffer=False))
    two = gemm_estimate(2048, BK=256)
    assert two.seconds < two.busy("MTE2") + two.busy("M") / 2 < one.seconds
    assert (one.to_dict()["limit"], two.to_dict()["limit"]) == ("waiting", "MTE2")


def test_flags_order_the_pipes():
    @tile.kernel(sync="manual")
    def relay(X, Out):
        for _ in tile.grid(1):
            x = tile.alloc((4096,), tile.float32)
            tile.copy(X, x)
            tile.set_flag("MTE2", "MTE3")
            tile.wait_flag("MTE2", "MTE3")
            tile.copy(x, Out)

    report = relay.compile(*[tile.Spec((4096,), f32)] * 2).estimate()
    load, store = 16384 / 59 + COSTS.hbm_latency, 16384 / 109 + COSTS.l2_latency
    cycles = COSTS.issue + load + COSTS.flag_latency + store + 2 * COSTS.row_cycles["UB"]
    assert report.seconds == pytest.approx(COSTS.vector_launch_seconds + cycles / HERTZ)


@pytest.mark.parametrize(("megabytes", "times_from_hbm"), [(96, 1), (384, 3)])
def test_only_what_fits_l2_is_fetched_once(megabytes, times_from_hbm):
    specs = tile.Spec((megabytes << 18,), f32), tile.Spec((48, 8192), f32)
    report = passes.compile(*specs, COUNT=3).estimate()
    size = megabytes << 20
    expected = size * times_from_hbm / COSTS.hbm_bytes_per_second
    expected += size * (3 - times_from_hbm) / COSTS.l2_bytes_per_second
    assert report.seconds == pytest.approx(expected, rel=0.05)
    assert "HBM bandwidth" in str(report)


def test_an_update_in_place_goes_back_to_hbm_once():
    @tile.kernel
    def double(X, TIMES: tile.Const):
        for i in tile.grid(X.shape[0], 8192):
            for _ in range(TIMES):
                X[i] = X[i] * 2

    spec = tile.Spec((2**28,), f32)
    through_hbm, through_l2 = 2**31 / COSTS.hbm_bytes_per_second, 2**31 / COSTS.l2_bytes_per_second
    once, twice = (double.compile(spec, TIMES=n).estimate().seconds for n in (1, 2))
    assert once == pytest.approx(through_hbm, rel=0.05)
    assert through_hbm + through_l2 <= twice < 2 * once


def test_sampling_a_long_loop_does_not_swell_the_tiles_that_it_reuses(monkeypatch):
    specs = [tile.Spec((32768, 64), f16)] * 2 + [tile.Spec((32768, 64), f32)]
    (time,) = causal.compile(*specs, BM=64).estimate()._times
    whole = time.memory_seconds
    monkeypatch.setattr(reuse, "_MOST_POINTS", 2**13)
    sampled = LaunchTime(time.launch, time._binding, None).memory_seconds
    assert sum(sampled.values()) == pytest.approx(sum(whole.values()), rel=0.03)


@tile.kernel
def ragged(X, Counts, Out):
    for m in tile.grid(X.shape[0], 1):
        x = X[m, :]
        for _ in range(Counts[m.index]):
            x = tile.tanh(x)
        Out[m, :] = x


def test_control_flow_on_data_asks_for_a_run_and_is_timed_from_it():
    x, counts = normal(f32, 4, 4096), np.full(4, 2, np.int32)
    program = ragged.compile(x, counts, x.copy())
    with pytest.raises(tile.TileError, match=r"(?s)depends on its data.*Run.*Counts\[m.index\]"):
        program.estimate()
    short, long = program(x, counts, x.copy()), program(x, counts * np.int32(10), x.copy())
    assert long.busy("V") > 8 * short.busy("V") > 0
    assert long.seconds > short.seconds


def test_addresses_from_data_need_no_run():
    @tile.kernel
    def pages(Table, Ids, Out):
        for m in tile.grid(Ids.shape[0]):
            Out[m, :] = Table[Ids[m], :]

    args = normal(f32, 50, 256), integers(np.int32, 0, 50, 200), np.empty((200, 256), f32)
    program = pages.compile(*args)
    assert program.estimate().to_dict() == program(*args).to_dict()


def test_a_scalar_that_steers_must_be_given():
    spec = tile.Spec((8, 64), f32)
    program = wandering.compile(spec, spec, 1)
    with pytest.raises(tile.TileError, match="depends on the value of `count`"):
        program.estimate()
    assert program.estimate(spec, spec, 40).seconds > program.estimate(spec, spec, 4).seconds


def test_an_unknown_unit_is_refused():
    with pytest.raises(tile.TileError, match="'CUBE' is not a unit; use one of S, V, M"):
        gemm_estimate(2048, BK=256).busy("CUBE")


def test_a_wait_that_nothing_answers_has_no_time():
    @tile.kernel(sync="manual")
    def stuck(X):
        for _ in tile.grid(1):
            with tile.cube():
                tile.wait_cross_flag(3)
            with tile.vector():
                X[:] = X[:] + 1

    report = stuck.compile(tile.Spec((8,), f32)).estimate()
    with pytest.raises(tile.SyncError, match=r"(?s)deadlock.*wait_cross_flag\(3\)"):
        _ = report.seconds
    assert report.to_dict()["seconds"] is None and "No time: deadlock" in str(report)


@pytest.fixture
def validation(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("validate_time")


def test_estimates_are_as_near_published_timings_as_reports_say(validation):
    reports = {row: row.estimate() for row in validation.published_rows()}
    estimates = {row: report.seconds * 1e6 for row, report in reports.items()}
    measured = validation.accuracy(reports)
    assert measured.keys() == MEASURED.keys()
    for name, found in measured.items():
        assert found == pytest.approx(MEASURED[name], abs=0.015), name
    steps = list(validation.steps(estimates))
    assert len(steps) > 30 and all(kept for *_, kept in steps)


def test_a_report_says_how_far_to_trust_it():
    product = gemm_estimate(4096, BK=256)
    trust = product.to_dict()["trust"]
    assert (trust["class"], trust["median_error"]) == (PRODUCTS, MEASURED[PRODUCTS].median)
    assert COSTS.cube_launch_seconds / product.seconds <= trust["guessed"] < 0.03
    assert trust["text"] in str(product)
    tiny = gemm_estimate(16).to_dict()["trust"]
    assert tiny["median_error"] is None and tiny["guessed"] > 0.8
    assert "No published timing checks the model" in tiny["text"]


def test_the_cost_of_a_library_routine_counts_as_a_guess():
    @tile.kernel
    def thrice(X, Out, F: tile.Const):
        for i in tile.grid(X.shape[0], 8192):
            Out[i] = F(F(F(X[i])))

    x = tile.Spec((1 << 24,), f32)
    exp, sin = (thrice.compile(x, x, F=f).estimate().to_dict() for f in (tile.exp, tile.sin))
    assert exp["trust"]["guessed"] < 0.1 and sin["trust"]["guessed"] > 0.5


@pytest.mark.parametrize("version", [0, 4, 8])
def test_the_published_attention_of_the_950_is_a_correct_kernel(validation, version):
    q, k, v = normal(tile.bfloat16, 3, 1, 512, 128)
    program = validation.published_attention.falite(q.shape, "950", CORES=2, VERSION=version)
    out = np.empty_like(q)
    program(q, k.reshape(-1, 128, 128).swapaxes(1, 2).reshape(q.shape), v, out)
    assert_close(out, reference(q, k, v), 1e-2)


def test_the_published_attention_of_a3_is_a_correct_kernel(validation):
    q, k, v = normal(f16, 3, 1, 512, 128)
    kernel = validation.published_tilelang.expert_attention(q.shape, CORES=2, BATCH=2)
    assert_close(kernel(q, k, v), reference(q, k, v), 2e-3)


@pytest.mark.parametrize("settings", [{"BUFFERS": 1}, {"STEPS": (4, 2), "ROUNDS": 2}])
def test_the_published_product_is_a_correct_kernel(validation, settings):
    a, b, c = normal(f16, 256, 512), normal(f16, 192, 512), np.empty((256, 192), f32)
    validation.published_kernels.gemm(a, b, c, SHARE=(128, 128), BASE=(64, 64, 64), **settings)
    assert_close(c, a.astype(f32) @ b.astype(f32).T, 1e-3)


@pytest.mark.needs("vendor")
def test_the_vendors_product_keeps_both_halves_of_l0_busy():
    """Its routine for the 950 picks the half by a counter of its own."""
    report = gemm_estimate(2048, target="950", BK=128, options=tile.Options(backend="bishengir"))
    (time,) = report._times
    spans, _ = time.schedule.spans(0, 100)
    loads, products = ([s for s in spans if s.task.unit == unit] for unit in ("MTE1", "M"))
    assert any(p.start < load.start < p.end for p in products for load in loads)


def test_skipping_a_settled_loop_changes_no_time(monkeypatch):
    def seconds():
        x, bias = tile.Spec((4096, 4096), f16), tile.Spec((4096,), f32)
        return tile.kernel(linear_gelu.__wrapped__).compile(x, x, bias, x).estimate().seconds

    skipped = seconds()
    monkeypatch.setattr(pipes.Player, "_skip", lambda self, frame: None)
    assert skipped == pytest.approx(seconds(), rel=1e-3)
