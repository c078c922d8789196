"""Kernels that data steers: estimates from that data alone, tuning, and strategies for it."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from support import TARGETS, integers, normal

import tilelang_ascend as tile
from tilelang_ascend import testing
from tilelang_ascend.emulator import interpreter

f16, f32 = np.float16, np.float32
SETTINGS = hypothesis.settings(
    max_examples=40, deadline=None, database=None, derandomize=True, phases=["generate", "shrink"]
)


@tile.kernel
def paged(Q, K, Table, Lengths, Out):
    page = K.shape[1]
    for b in tile.grid(Q.shape[0]):
        total = tile.zeros((Q.shape[1], 1))
        for n in tile.steps(Lengths[b], page):
            total += tile.exp(Q[b] @ K[Table[b, n.index], : n.size].T).sum(1, keepdims=True)
        Out[b] = total


@tile.kernel
def grouped(X, W, Offsets, Y, BM: tile.Const = 32):
    for e in tile.grid(W.shape[0]):
        for m in tile.steps(Offsets[e + 1], BM, start=Offsets[e]):
            Y[m] = X[m] @ W[e]


@tile.kernel
def longest(X, W, Lengths, Y):
    """The Cube's loop is steered by a value that the Vector side computes."""
    for b in tile.grid(Lengths.shape[0], 4):
        for m in tile.steps(tile.max(Lengths[b] * 2), 16):
            Y[b.index, m] = tile.exp(X[m] @ W[:])


@tile.kernel
def counted(X, Counts, Ends, Y):
    """One launch makes what steers the next."""
    for _ in tile.grid(1):
        Ends[:] = tile.cumsum(Counts[:], 0)
    for g in tile.grid(Counts.shape[0]):
        for m in tile.steps(Ends[g], 8, start=Ends[g] - Counts[g]):
            Y[m] = X[m] * 2


@tile.kernel
def threaded(X, Counts, Y):
    for block in tile.grid(X.shape[0], 32):
        for i in tile.threads(block):
            total = X[i, 0]
            for j in range(Counts[i]):
                total += X[i, j]
            Y[i] = total


def zeros(dtype, *shape):
    return np.zeros(shape, dtype)


TABLE = np.random.default_rng(0).permutation(40).astype(np.int32).reshape(5, 8)
COUNTS = np.int32([3, 0, 40, 17, 1, 9, 0, 30])
# The kernel, its arguments, and the positions of those that must be real.
CASES = {
    "paged": (
        paged,
        [
            zeros(f16, 5, 16, 32),
            zeros(f16, 40, 32, 32),
            TABLE,
            COUNTS[:5] * 6,
            zeros(f32, 5, 16, 1),
        ],
        [2, 3],
    ),
    "grouped": (
        grouped,
        [zeros(f16, 100, 32), zeros(f16, 3, 32, 48), np.int64([0, 7, 7, 100]), zeros(f32, 100, 48)],
        [2],
    ),
    "computed": (
        longest,
        [zeros(f16, 80, 32), zeros(f16, 32, 16), COUNTS, zeros(f32, 2, 80, 16)],
        [2],
    ),
    "two launches": (
        counted,
        [zeros(f32, 100, 64), COUNTS, zeros(np.int32, 8), zeros(f32, 100, 64)],
        [1],
    ),
    "threads": (threaded, [zeros(f32, 40, 9), integers(np.int32, 0, 9, 40), zeros(f32, 40)], [1]),
}


def with_specs(arguments, real):
    return [x if at in real else tile.Spec(x.shape, x.dtype) for at, x in enumerate(arguments)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CASES)
def test_an_estimate_from_the_steering_data_equals_a_run(name, target):
    kernel, arguments, real = CASES[name]
    program = kernel.compile(*arguments, target=target)
    estimate, run = program.estimate(*with_specs(arguments, real)), program(*arguments)
    assert estimate.to_dict()["paths"] == run.to_dict()["paths"]
    assert estimate.seconds == pytest.approx(run.seconds, rel=0.01)


def test_only_what_steers_is_computed(monkeypatch):
    kernel, arguments, _ = CASES["computed"]
    performed, perform = set(), interpreter.Machine.perform

    def spy(machine, event):
        performed.add(event.instruction.op.name.rpartition(".")[2])
        return perform(machine, event)

    monkeypatch.setattr(interpreter.Machine, "perform", spy)
    kernel.compile(*arguments).estimate(*arguments)
    assert "vreduce" in performed and not performed & {"mmadL1", "vexp", "nd2nz", "fixpipe"}


def test_an_estimate_writes_nothing():
    x, ends = zeros(f32, 100, 64), zeros(np.int32, 8)
    counted.compile(x, COUNTS, ends, x).estimate(x, COUNTS, ends, x)
    assert not ends.any()


def test_a_missing_array_is_named():
    kernel, arguments, _ = CASES["paged"]
    program = kernel.compile(*arguments)
    with pytest.raises(tile.TileError, match=r"(?s)real array for `Lengths`;.*tile.steps"):
        program.estimate(*with_specs(arguments, [2]))
    # Without the page table, no page is taken to be read twice.
    exact = program.estimate(*arguments).seconds
    assert program.estimate(*with_specs(arguments, [3])).seconds == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize("real", [[0, 1, 2, 3], [2]])
def test_tune_keeps_offsets_valid(real):
    offsets = np.int64([0, 300, 310, 700, 1000])
    arguments = [zeros(f16, 1000, 32), zeros(f16, 4, 32, 48), offsets, zeros(f32, 1000, 48)]
    tuned = tile.tune(grouped, *with_specs(arguments, real), space={"BM": [16, 64]})
    assert tuned.best == {"BM": 64} and "agrees with eager mode on shapes 67x32" in str(tuned)


@tile.kernel
def scatter(X, Slots, Out, ROWS: tile.Const):
    for m in tile.grid(X.shape[0], ROWS):
        Out[Slots[m]] = X[m]


def test_tune_blames_only_the_callers_own_indices():
    x, space = normal(f32, 300, 16), {"ROWS": [8]}
    slots = np.random.default_rng(0).permutation(300).astype(np.int32)
    assert "agrees" in str(tile.tune(scatter, x, slots, x.copy(), space=space))
    unknown = tile.tune(scatter, x, tile.Spec((300,), tile.int32), x.copy(), space=space)
    assert "not verified, since it needs valid values in `Slots`" in str(unknown)
    with pytest.raises(tile.TileError, match="RaceError"):
        tile.tune(scatter, x, slots % 7, x.copy(), space=space)


def test_tune_does_not_blame_a_length_that_it_left_too_long():
    @tile.kernel
    def prefix(X, Out, count, BLOCK: tile.Const):
        for _ in tile.grid(1):
            for i in tile.steps(count, BLOCK):
                Out[i] = X[i] + 1

    specs = [tile.Spec((5000,), f32)] * 2
    assert "shapes 5000" in str(tile.tune(prefix, *specs, 4000, space={"BLOCK": [256]}))


@SETTINGS
@hypothesis.given(st.data(), st.integers(1, 6), st.integers(0, 200))
def test_what_is_drawn_is_valid(data, count, limit):
    offsets = data.draw(testing.offsets(count, limit, 16, dtype="int64"))
    assert (offsets.shape, offsets.dtype, offsets[0], offsets[-1]) == ((count + 1,), "i8", 0, limit)
    assert (np.diff(offsets) >= 0).all()
    lengths = data.draw(testing.lengths(count, limit + 1, min_length=1))
    assert lengths.shape == (count,) and 1 <= lengths.min() <= lengths.max() <= limit + 1
    table = data.draw(testing.page_tables(count, 3, 18 + limit))
    assert table.shape == (count, 3) and len({*table.flat} & {*range(18 + limit)}) == table.size
    assert sorted(data.draw(testing.permutations(st.just(count)))) == list(range(count))


def test_they_shrink_and_stay_valid():
    def least(strategy, condition):
        return hypothesis.find(strategy, condition, settings=SETTINGS).tolist()

    assert least(testing.offsets(st.integers(1, 9), 50), lambda x: len(x) > 3) == [0, 0, 0, 50]
    assert least(testing.lengths(3, 99), lambda x: True) == [0, 0, 0]
    assert least(testing.page_tables(2, 2, 99), lambda x: True) == [[0, 1], [2, 3]]
    assert least(testing.permutations(4), lambda x: x[0] > 0) == [1, 0, 2, 3]


@pytest.mark.parametrize(
    "strategy, message",
    [
        (testing.page_tables(3, 4, 11), "12 distinct pages"),
        (testing.offsets(0, 5), "no groups"),
        (testing.lengths(2, 300, dtype="int8"), "holds 300"),
        (testing.permutations(-1), "whole number"),
    ],
)
def test_what_cannot_be_drawn_is_refused(strategy, message):
    with pytest.raises(tile.TileError, match=message):
        hypothesis.find(strategy, lambda x: True, settings=SETTINGS)


def test_a_signature_can_ask_for_them():
    few = {"examples": 8, "seed": 0, "max_size": 70, "layouts": ["dense"]}
    signature = "m 32, e 32 16, e+1 = offsets(m) -> m 16: float32"
    assert testing.check(grouped, signature, dtype=f16, **few).passed >= 4
    assert testing.check(scatter, "m d, m = distinct(m) -> m d", ROWS=8, **few).passed == 8

    @tile.kernel
    def drops_the_tail(X, Lengths, Out):
        for b in tile.grid(X.shape[0]):
            for n in tile.steps(Lengths[b] // 8 * 8, 8):
                Out[b, n] = X[b, n]

    def reference(x, lengths):
        return x * (np.arange(x.shape[1]) < lengths[:, None])

    with pytest.raises(testing.Counterexample) as failure:
        testing.check(drops_the_tail, "b n, b = lengths(n) -> b n = 0", reference=reference, **few)
    assert max(failure.value.shapes.values()) <= 3
