"""A verdict is about the kernel, and not about its chip or how its blocks fall on cores."""

import numpy as np
import pytest
from support import TARGETS, assert_close, matches_eager, normal

import tilelang_ascend as tile

f16, f32, i32 = np.float16, np.float32, np.int32
MAPPINGS = [
    pytest.param(
        {"target": target, "options": tile.Options(blockify=looped)}, id=f"{target}-{looped}"
    )
    for target in TARGETS
    for looped in (True, False)
]


@tile.kernel
def shifted(X, BY: tile.Const):
    for m in tile.grid(X.shape[0] - BY):
        X[m] = X[m + BY] * 2


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("by", [47, 48, 64])
def test_blocks_race_on_whichever_cores_they_fall(by, mapping):
    matches_eager(shifted, normal(f32, 200, 8), BY=0, **mapping)
    with pytest.raises(
        tile.RaceError, match=rf"block 0 reads .* block {by} writes|block {by} writes"
    ):
        shifted(normal(f32, 200, 8), BY=by, **mapping)


@tile.kernel
def two_products(X, W, Out, BY: tile.Const):
    for b in tile.grid(100):
        hidden = tile.exp(X[b] @ W[:, :]).astype(tile.float16)
        Out[b % BY] = hidden @ W[:, :]


@pytest.mark.parametrize(("target", "cores"), [("a2", 24), ("950", 32)])
def test_so_do_the_blocks_of_a_pipelined_loop(target, cores):
    args = normal(f16, 100, 16, 16) / 8, normal(f16, 16, 16), np.zeros((100, 16, 16), f32)
    assert "pipelined_blocks" in two_products.compile(*args, BY=cores, target=target).mlir()
    matches_eager(two_products, *args, BY=100, tolerance=1e-2, target=target)
    with pytest.raises(tile.RaceError, match=f"block 0 writes .* block {cores} writes"):
        two_products(*args, BY=cores, target=target)


@tile.kernel
def among_blocks(X, Out, STEP: tile.Const):
    for b in tile.grid(X.shape[0]):
        STEP(X, Out, b)


@tile.kernel
def among_threads(X, Out, STEP: tile.Const):
    for _ in tile.grid(1):
        for t in tile.threads(X.shape[0]):
            STEP(X, Out, t)


def own(X, Out, i):
    Out[i] += X[i]


def accumulates(X, Out, i):
    Out[0] += X[i]


def overwrites(X, Out, i):
    Out[0] = X[i]


def reads_a_neighbour(X, Out, i):
    Out[i] = Out[i + 1]


def clears_what_others_add_to(X, Out, i):
    if i == 0:
        Out[0] = 0
    tile.atomic_add(Out, 0, X[i])


def stores_and_reads_back(X, Out, i):
    Out[0] = 1
    Out[i + 1] = Out[0]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("kernel", "peers"), [(among_blocks, "Blocks"), (among_threads, "Threads")]
)
@pytest.mark.parametrize(
    ("step", "cure"),
    [
        (accumulates, "to accumulate in one place, use tile.atomic_add"),
        (overwrites, "give each its own part"),
        (reads_a_neighbour, "write to another array"),
        (clears_what_others_add_to, "make the plain access"),
        (stores_and_reads_back, ""),
    ],
)
def test_the_advice_is_the_cure_that_applies(kernel, peers, step, cure, target):
    x, out = normal(f32, 70), np.zeros(71, f32)
    matches_eager(kernel, x, out, STEP=own, target=target)
    with pytest.raises(tile.RaceError, match=f"{peers} run in any order: {cure}"):
        kernel(x, out, STEP=step, target=target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kernel", [among_blocks, among_threads])
def test_equal_stores_are_a_warning_for_as_long_as_they_are_equal(kernel, target):
    x, out = np.full(70, 3, f32), np.zeros(1, f32)
    with pytest.warns(tile.DeviceWarning, match=r"(?s)equal stores.*Out\[0\] = X\[i\]") as issued:
        reports = [tile.kernel(kernel.__wrapped__)(x, out, STEP=overwrites, target=target)]
    assert out[0] == 3 and len(issued) == len(reports[0].warnings) == 1
    assert "equal stores" in str(reports[0]) and reports[0].to_dict()["warnings"]
    program = tile.kernel(kernel.__wrapped__).compile(x, out, STEP=overwrites, target=target)
    with pytest.warns(tile.DeviceWarning) as issued:
        assert program(x, out).warnings and program(x, out).warnings
    assert len(issued) == 1
    x[69] = 4
    with pytest.raises(tile.RaceError):
        program(x, out)


@tile.kernel
def overlapping_copies(X, Out, SHIFT: tile.Const):
    for b in tile.grid(7):
        Out[b * 8 : b * 8 + 16] = X[b * 8 + SHIFT * b : b * 8 + SHIFT * b + 16]


def test_stores_that_overlap_in_part_are_compared_where_they_do():
    x, out = normal(f32, 80), np.zeros(64, f32)
    with pytest.warns(tile.DeviceWarning, match="equal stores"):
        overlapping_copies(x, out, SHIFT=0)
    assert_close(out, x[:64])
    with pytest.raises(tile.RaceError):
        overlapping_copies(x, out, SHIFT=1)


@pytest.mark.parametrize("target", TARGETS)
def test_threads_that_do_tile_arithmetic_race_too(target):
    def halves(X, Out, i):
        Out[i // 2] = tile.exp(X[i]) * 2

    x = normal(f32, 4, 16)
    with pytest.raises(tile.RaceError, match=r"thread 0 writes .* thread 1 writes"):
        among_threads(x, x * 0, STEP=halves, target=target)


@pytest.mark.parametrize("target", TARGETS)
def test_threads_race_in_a_buffer_that_they_share(target):
    @tile.kernel
    def neighbours(X, Out, REACH: tile.Const):
        for i in tile.grid(X.shape[0], 64):
            row = tile.alloc((64,), tile.float32, tile.UB)
            row[:] = X[i]
            for t in tile.threads(63):
                row[t] = row[t + REACH] + 1
            Out[i] = row[:]

    x = normal(f32, 128)
    matches_eager(neighbours, x, np.zeros_like(x), REACH=0, target=target)
    with pytest.raises(tile.RaceError, match=r"thread 0 reads .* of UB, and thread 1 writes"):
        neighbours(x, np.zeros_like(x), REACH=1, target=target)


@tile.kernel
def through_scratch(X, Count, Out, USED: tile.Const):
    rows = tile.alloc((4, 64), tile.float32, tile.GM)
    for b in tile.grid(4):
        if b < Count[0]:
            rows[b] = X[b]
    for b in tile.grid(4):
        Out[b] = tile.where(tile.arange(64) + b * 64 < USED * 64, rows[b], 0)


@pytest.mark.parametrize("target", TARGETS)
def test_scratch_that_no_launch_wrote_must_not_reach_a_result(target):
    x, out = normal(f32, 4, 64), np.zeros((4, 64), f32)
    through_scratch(x, i32([3]), out, USED=3, target=target)
    assert_close(out, x * (np.arange(4) < 3)[:, None])
    for _ in range(2):
        through_scratch(x, i32([4]), out, USED=4, target=target)
        with pytest.raises(tile.AccessError, match=r"(?s)never written.*rows\[b\], 0"):
            through_scratch(x, i32([3]), out, USED=4, target=target)


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize(("memory", "address"), [(tile.GM, None), (tile.UB, None), (tile.UB, 64)])
def test_a_block_cannot_rely_on_what_the_one_before_left(memory, address, mapping):
    @tile.kernel
    def inherits(X, Out, WRITERS: tile.Const):
        for b in tile.grid(X.shape[0]):
            row = tile.alloc((8,), tile.float32, memory, address)
            if b < WRITERS:
                row[:] = X[b]
            Out[b] = row[:]

    x = normal(f32, 100, 8)
    matches_eager(inherits, x, np.zeros_like(x), WRITERS=100, **mapping)
    with pytest.raises(tile.AccessError, match="never written"):
        inherits(x, np.zeros_like(x), WRITERS=64, **mapping)


@tile.kernel
def part_of_l0a(A, B, C, ROWS: tile.Const, COLUMNS: tile.Const):
    for _ in tile.grid(1):
        a: tile.L0A = A[:, :]
        (top, bottom), (left, right) = ROWS, COLUMNS
        C[top:bottom, :] = a[top:bottom, left:right] @ B[left:right, :]


@pytest.mark.parametrize(
    ("rows", "columns", "packed_on"),
    [
        ((0, 60), (0, 120), ["a2", "950"]),
        ((0, 60), (64, 120), ["950"]),
        ((0, 60), (0, 64), ["950"]),
        ((0, 32), (0, 120), ["a2"]),
        ((16, 32), (64, 120), ["a2"]),
    ],
)
@pytest.mark.parametrize("target", TARGETS)
def test_a_product_takes_only_packed_parts_of_l0(rows, columns, packed_on, target):
    args = normal(f16, 60, 120), normal(f16, 120, 32), np.zeros((60, 32), f32)
    if target in packed_on:
        matches_eager(part_of_l0a, *args, ROWS=rows, COLUMNS=columns, target=target, tolerance=1e-3)
        return
    with pytest.raises(tile.CompileError, match=r"(?s)tile in L0A.*no strides.*a\[top:bottom"):
        part_of_l0a.compile(*args, ROWS=rows, COLUMNS=columns, target=target)


def test_the_compiler_does_not_cut_a_pinned_operand_and_the_emulator_would_see_it(monkeypatch):
    args = normal(f16, 64, 128), normal(f16, 128, 256), np.zeros((64, 256), f32)
    matches_eager(part_of_l0a, *args, ROWS=(0, 64), COLUMNS=(0, 128), tolerance=1e-3)
    monkeypatch.setattr("tilelang_ascend.schedule.analysis.packing._is_packed", lambda *_: True)
    with pytest.raises(tile.AccessError, match=r"not packed: .* L0A"):
        tile.kernel(part_of_l0a.__wrapped__)(*args, ROWS=(0, 64), COLUMNS=(64, 128))
