"""Segments, masks and threads change neither results nor findings, and memory stays bounded."""

import tracemalloc

import numpy as np
import pytest
from flash_attention import attention
from softmax import softmax
from support import TARGETS, integers, normal

import tilelang_ascend as tile
from tilelang_ascend.emulator import interpreter, run
from tilelang_ascend.emulator.checks import races
from tilelang_ascend.emulator.replay import parallel, tape

f16, f32, i32 = np.float16, np.float32, np.int32


def fresh(kernel, **settings):
    return tile.kernel(**settings)(kernel.__wrapped__)


@tile.kernel
def long_loop(X, Out, trips):
    for _ in tile.grid(2):
        scale, total = X[0] * 2, tile.zeros((8,), tile.float32)
        for trip in range(trips):
            total += X[trip % 64] * scale
            tile.atomic_add(Out, slice(None), total * 0)
        tile.atomic_add(Out, slice(None), total)


def test_the_memory_of_a_loop_does_not_grow_with_its_trips(monkeypatch):
    monkeypatch.setattr(interpreter, "SEGMENT_EVENTS", 500)
    monkeypatch.setattr(races, "_LEAST_IN_GM", 100)
    monkeypatch.setattr(run, "MOST_KEPT_EVENTS", 500)
    monkeypatch.setattr(tape, "_MOST_STEPS", 100)

    def peak(trips):
        x, out = np.ones((64, 8), f32), np.zeros(8, f32)
        program = fresh(long_loop).compile(x, out, trips)
        tracemalloc.start()
        program(x, out, trips)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (out == 4 * trips).all()
        return found

    peak(2)
    assert peak(600) - peak(200) < 100 * 400


@tile.kernel(sync="manual")
def late_fault(X, Out, FAULT: tile.Const):
    """`first` is loaded at the start, and only a flag at the end orders that with its store."""
    first, row = tile.alloc((64,), tile.float32, tile.UB), tile.alloc((64,), tile.float32, tile.UB)
    tile.copy(X[0], first)
    for _ in tile.steps(50, 1):
        row[:] = 1
        tile.barrier("V")
    if not FAULT:
        tile.set_flag("MTE2", "MTE3", 0)
        tile.wait_flag("MTE2", "MTE3", 0)
    tile.copy(first, Out[0])


def test_a_race_across_many_segments_is_found(monkeypatch):
    monkeypatch.setattr(interpreter, "SEGMENT_EVENTS", 4)
    x = normal(f32, 1, 64)
    late_fault(x, x * 0, FAULT=False)
    with pytest.raises(tile.RaceError, match=r"pipe MTE2 writes .* pipe MTE3 reads"):
        late_fault(x, x * 0, FAULT=True)


@pytest.mark.parametrize("target", TARGETS)
def test_short_segments_raise_no_false_alarm(target, monkeypatch):
    q = normal(f16, 3, 200, 32)
    program = fresh(attention).compile(q, q, q, q, CAUSAL=True, BM=16, BN=64, target=target)
    outs, reports = [np.zeros_like(q), np.zeros_like(q)], []
    for out, events in zip(outs, (10**6, 150)):
        monkeypatch.setattr(interpreter, "SEGMENT_EVENTS", events)
        monkeypatch.setattr(races, "_LEAST_IN_GM", 1)
        program._earlier.clear()
        reports.append(program(q, q, q, out))
    assert outs[0].tobytes() == outs[1].tobytes() and reports[0].to_dict() == reports[1].to_dict()


@tile.kernel
def ragged(X, Lengths, Starts, Sums, Out):
    for row in tile.grid(Sums.shape[0]):
        total = tile.zeros((1,), tile.float32)
        for n in tile.steps(Starts[row] + Lengths[row], 48, start=Starts[row]):
            x = tile.exp(X[n].astype(tile.float32)) * X[row]
            total += tile.sum(x, axis=0, keepdims=True)
            Out[n] = x
        Sums[row : row + 1] = total


def ragged_arguments():
    lengths = integers(i32, 0, 100, 70)
    starts = (np.cumsum(lengths) - lengths).astype(i32)
    x = normal(f16, int(lengths.sum()))
    return x, lengths, starts, np.zeros(70, f32), np.zeros(len(x), f32)


@pytest.mark.parametrize("target", TARGETS)
def test_tails_under_a_mask_give_what_separate_events_give(target, monkeypatch):
    found = []
    for least in (3, 1000):
        monkeypatch.setattr(interpreter, "LEAST_LENGTHS", least)
        report = fresh(ragged)(*(arguments := ragged_arguments()), target=target)
        ((_, outcome),) = report._runs
        assert any(event.tails for event in outcome.log[0].logged) == (least == 3)
        summary = {key: report.to_dict()[key] for key in ("paths", "peak")}
        found.append(([x.tobytes() for x in arguments], summary, pytest.approx(report.seconds)))
    assert found[0] == found[1]


def test_one_element_too_many_under_a_mask_is_found():
    x, lengths, starts, sums, out = ragged_arguments()
    longer = lengths + (np.arange(70) == 20).astype(i32)
    with pytest.raises(tile.RaceError, match=f"bytes {4 * starts[21]:,} to {4 * starts[21] + 3:,}"):
        ragged(x, longer, starts, sums, out)
    starts[20] = len(x) - lengths[20] + 1
    with pytest.raises(tile.AccessError, match=r"outside axis 0 of `X`.*block 20"):
        ragged(x, lengths, starts, sums, out)


@pytest.mark.parametrize("target", TARGETS)
def test_any_number_of_threads_gives_the_same_bits(target, monkeypatch):
    monkeypatch.setattr(parallel, "LEAST_WORK", 16)
    x, q, results = normal(f16, 75, 301), integers(f16, -2, 3, 2, 64, 16), set()
    for threads in ("1", "3"):
        monkeypatch.setenv("TILE_ASCEND_THREADS", threads)
        outs, used = (np.zeros_like(x), np.zeros_like(q)), parallel._pool.cache_info()
        fresh(softmax)(x, outs[0], target=target)
        fresh(attention)(q, q, q, outs[1], BM=16, BN=32, target=target)
        results.add(b"".join(out.tobytes() for out in outs))
        assert (parallel._pool.cache_info() == used) == (threads == "1")
    assert len(results) == 1
    monkeypatch.setenv("TILE_ASCEND_THREADS", "many")
    with pytest.raises(tile.TileError, match="TILE_ASCEND_THREADS must be a positive"):
        fresh(softmax)(x, outs[0], target=target)
