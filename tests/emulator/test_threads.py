"""SIMT on the 950: which loops become threads, what they cost, and the faults that are found."""

import numpy as np
import pytest
from embedding import embedding
from histogram import histogram
from support import integers, matches_eager, normal, vendor_verifies

import tilelang_ascend as tile

f32, i32 = np.float32, np.int32


@tile.kernel
def gather_elements(X, Ids, Out):
    for i in tile.grid(Ids.shape[0], 64):
        Out[i] = X[Ids[i], 1] * 2


@tile.kernel
def scatter_rows(X, Ids, Out):
    for _ in tile.grid(1):
        Out[Ids[:], :] = X[:, :] + 1


@tile.kernel
def add_rows(X, Ids, Out):
    for i in tile.grid(Ids.shape[0], 16):
        tile.atomic_add(Out, Ids[i], X[i, :])


@tile.kernel
def count_down(X, Steps, Out):
    for i in tile.grid(Steps.shape[0], 256):
        for t in tile.threads(i):
            value, left = X[t, 0], Steps[t]
            while left > 0:
                if left % 3 == 0:
                    value = value * 0.5
                else:
                    value = value + 1
                left -= 1
            Out[t] = value


IRREGULAR = {
    "rows gathered": (embedding, (70, 13)),
    "elements gathered": (gather_elements, (70,)),
    "rows scattered to repeated indices": (scatter_rows, (20, 13)),
    "rows added atomically": (add_rows, (20, 13)),
    "divergent loop": (count_down, (70,)),
}


@pytest.mark.parametrize("name", IRREGULAR)
def test_irregular_code_is_simt_on_the_950_only(name):
    kernel, shape = IRREGULAR[name]
    for target in ("a2", "950"):
        arguments = normal(f32, 70, 13), integers(i32, 0, 20, 70), np.zeros(shape, f32)
        report = matches_eager(kernel, *arguments, target=target)
        assert (report.busy("SIMT") > 0) == (target == "950")
    vendor_verifies(kernel.compile(*arguments, target="950").mlir("hivm"), "950")


def test_dense_code_around_threads_stays_on_registers():
    x, counts = normal(f32, 1000), np.zeros(8, i32)
    report = matches_eager(histogram, x, counts, -2.0, 0.5, target="950")
    assert report.bytes("UB", "REG") == x.nbytes
    assert report.bytes("UB", "GM") == 1000 * 4


def test_a_warp_pays_for_its_slowest_thread():
    def time(steps):
        arguments = normal(f32, 256, 1), steps.astype(i32), np.zeros(256, f32)
        return matches_eager(count_down, *arguments, target="950").busy("SIMT")

    position = np.arange(256)
    together, spread = np.where(position < 8, 200, 0), np.where(position % 32 == 0, 200, 0)
    assert time(spread) > 4 * time(together)


@tile.kernel
def marks(Ids, Out):
    for i in tile.grid(Ids.shape[0], 64):
        for t in tile.threads(i):
            Out[Ids[t]] = t


@pytest.mark.parametrize(
    ("twin", "message"),
    [
        (40, "thread 3 writes bytes 12 to 15 of `Out`, and thread 40 writes"),
        (100, "block 0 .* block 1"),
    ],
)
def test_two_threads_that_write_one_element_race(twin, message):
    ids, out = np.arange(128, dtype=i32), np.zeros(128, i32)
    matches_eager(marks, ids, out, target="950")
    ids[twin], before = 3, out.copy()
    with pytest.raises(tile.RaceError, match=rf"(?s){message}.*Out\[Ids\[t\]\] = t"):
        marks(ids, out, target="950")
    np.testing.assert_array_equal(out, before)


@tile.kernel
def neighbours(X, Out, REACH: tile.Const):
    for i in tile.grid(X.shape[0], 64):
        row = tile.alloc((64,), tile.float32, tile.UB)
        row[:] = X[i]
        for t in tile.threads(63):
            seen = row[t + REACH]
            row[t] = seen + 1
        Out[i] = row[:]


def test_a_thread_that_reads_what_another_writes_races():
    x = normal(f32, 128)
    matches_eager(neighbours, x, np.zeros_like(x), REACH=0, target="950")
    with pytest.raises(
        tile.RaceError, match=r"(?s)thread 0 reads .* thread 1 writes.*seen = .*row\[t\] ="
    ):
        neighbours(x, np.zeros_like(x), REACH=1, target="950")


@tile.kernel
def positive_only(X, Out):
    for i in tile.grid(X.shape[0], 64):
        kept = tile.alloc((i,), tile.float32, tile.UB)
        for t in tile.threads(i):
            if X[t] > 0:
                kept[t - i.start] = X[t]
        Out[i] = kept[:] * 2


def test_an_element_that_no_thread_wrote_is_found():
    x = abs(normal(f32, 100)) + 1
    matches_eager(positive_only, x, np.zeros_like(x), target="950")
    x[77] = -1
    with pytest.raises(tile.AccessError, match=r"(?s)never written.*kept\[:\] \* 2"):
        positive_only(x, np.zeros_like(x), target="950")


def test_an_index_out_of_range_names_the_line():
    ids = np.array([1, 20, 2], i32)
    with pytest.raises(
        tile.AccessError, match=r"(?s)index 20 is outside axis 0 of `Table`.*Ids\[m\]"
    ):
        embedding(normal(f32, 20, 8), ids, np.zeros((3, 8), f32), target="950")


@tile.kernel
def large_tile(X, Ids, Out, GATHER: tile.Const):
    for m in tile.grid(Out.shape[0], 57):
        Out[m, :] = X[Ids[m], :] if GATHER else X[m, :]


def test_threads_take_their_cache_out_of_ub():
    x, ids = tile.Spec((57, 1024), f32), tile.Spec((57,), i32)
    assert (
        large_tile.compile(x, ids, x, GATHER=False, target="950").estimate().peak("UB") > 216 * 1024
    )
    with pytest.raises(tile.CapacityError, match="there are 221,184 beside the threads' cache"):
        large_tile.compile(x, ids, x, GATHER=True, target="950")


@tile.kernel
def scaled_rows(X, Ids, Out):
    for m in tile.grid(Ids.shape[0], 16):
        for t in tile.threads(m):
            Out[t, :] = tile.exp(X[Ids[t], :])


def test_threads_that_do_tile_arithmetic_run_on_the_vector_unit():
    arguments = normal(f32, 20, 13), integers(i32, 0, 20, 30), np.zeros((30, 13), f32)
    report = matches_eager(scaled_rows, *arguments, target="950")
    assert report.busy("SIMT") == 0 < report.busy("V")


@tile.kernel
def windows(X, Starts, Out):
    for i in tile.grid(X.shape[0], 8):
        for t in tile.threads(i):
            Out[Starts[t], :, :] = X[t, :, :]


def test_threads_that_copy_to_the_same_rows_race():
    x, starts = normal(f32, 8, 3, 10), np.arange(8, dtype=i32)[::-1].copy()
    matches_eager(windows, x, starts, np.zeros_like(x), target="950")
    starts[5] = starts[2]
    with pytest.raises(tile.RaceError, match=r"thread 2 writes bytes 600 to .* thread 5 writes"):
        windows(x, starts, np.zeros_like(x), target="950")


def test_an_assertion_holds_in_threads_and_does_not_cost_them():
    @tile.kernel
    def share(X, Out):
        for block in tile.grid(X.shape[0], 64):
            for i in tile.threads(block):
                assert X[i] != 0, "nobody to share with"
                Out[i] = 720 // int(X[i])

    x, out = np.arange(1, 101, dtype=np.int32), np.zeros(100, np.int32)
    assert share(x, out, target="950").busy("SIMT") > 0
    np.testing.assert_array_equal(out, 720 // x)
    with pytest.raises(tile.CheckError, match="nobody to share with"):
        share(x - 70, out, target="950")
