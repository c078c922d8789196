"""Each piece of advice is followed, and must gain about what it said."""

import html

import pytest

import tilelang_ascend as tile

f16, f32 = tile.float16, tile.float32


def estimate(kernel, *shapes, dtype=f32, **consts):
    return kernel.compile(*(tile.Spec(shape, dtype) for shape in shapes), **consts).estimate()


def advice_of(report, kind):
    return next((a for a in report.to_dict()["advice"] if a["kind"] == kind), None)


def follow(kind, at, before, after):
    """The advice stands at a line with the text `at`, and `after` has followed it."""
    advice, gain = advice_of(before, kind), before.seconds - after.seconds
    assert at in advice["source"] and gain > 0.03 * before.seconds
    if advice["basis"] == "modelled":
        assert advice["gain_seconds"] == pytest.approx(gain, rel=0.5)
    elif advice["basis"] == "bound":
        assert gain <= advice["gain_seconds"] * 1.02
    return advice["message"]


@tile.kernel
def double(X, Out, BM: tile.Const, BN: tile.Const):
    for m, n in tile.grid(Out.shape, (BM, BN)):
        Out[m, n] = X[m, n] * 2


@tile.kernel
def walk(X, Out, BM: tile.Const, BN: tile.Const):
    for share in tile.grid(X.shape[0], 4096):
        for m in tile.steps(share.stop, BM, start=share.start):
            for n in tile.steps(X.shape[1], BN):
                Out[m, n] = X[m, n] * 2


def test_short_rows():
    before, after = (
        estimate(walk, *[(8192, 256)] * 2, BM=m, BN=n) for m, n in ((1024, 8), (64, 128))
    )
    assert "rows of 32 bytes" in follow("short rows", "X[m, n]", before, after)
    assert not advice_of(after, "short rows")


def test_unaligned_rows():
    before = estimate(double, (8192, 1025), (8192, 1024), BM=64, BN=128)
    after = estimate(double, (8192, 1152), (8192, 1024), BM=64, BN=128)
    assert "Pad them to 4,608 bytes" in follow("unaligned rows", "X[m, n]", before, after)
    assert not advice_of(after, "unaligned rows")


def test_small_transfers():
    before, after = (estimate(double, *[(4096, 64)] * 2, BM=m, BN=64) for m in (1, 32))
    assert "256 bytes at a time" in follow("small transfers", "X[m, n]", before, after)
    assert not advice_of(after, "small transfers")


@tile.kernel
def rows(X, Out, BM: tile.Const):
    for m in tile.grid(X.shape[0], BM):
        for n in tile.steps(X.shape[1], 128):
            Out[m, n] = tile.exp(X[m, n])


def test_idle_cores():
    before, after = (estimate(rows, *[(192, 8192)] * 2, BM=m) for m in (64, 4))
    assert "Only 3 of the 48 cores" in follow("idle cores", "tile.grid", before, after)
    assert not advice_of(after, "idle cores")


def test_the_page_tries_other_tile_sizes():
    before, after = (estimate(rows, *[(192, 8192)] * 2, BM=m) for m in (64, 32))
    page = html.unescape(before._repr_html_())
    assert f"Set BM=32. Compiled so, it takes {after.seconds * 1e6:.1f} us" in page
    assert "Set BM=128" not in page


@tile.kernel
def total(X, Out, TWICE: tile.Const):
    for i in tile.grid(X.shape[0], 4096):
        x = X[i]
        again = X[i] if TWICE else x
        Out[i] = x + again


def test_a_tile_that_two_lines_load():
    before, after = (estimate(total, *[(2**22,)] * 2, TWICE=twice) for twice in (True, False))
    assert "loads `X` again" in follow("loaded twice", "again = X[i]", before, after)
    assert not advice_of(after, "loaded twice")


@tile.kernel
def product(A, B, C, BM: tile.Const):
    for m, n in tile.grid(C.shape, (BM, 256)):
        acc = tile.zeros((m, n), f32)
        for k in tile.steps(A.shape[1], 256):
            acc += A[m, k] @ B[k, n]
        C[m, n] = acc


def test_a_tile_that_many_blocks_load():
    before, after = (estimate(product, *[(1536, 1536)] * 3, dtype=f16, BM=m) for m in (32, 64))
    assert "`B` is loaded 48 times" in follow("loaded twice", "B[k, n]", before, after)


@tile.kernel
def pinned(X, Out, SLOTS: tile.Const):
    for share in tile.grid(X.shape[0], 2**16):
        for i in tile.steps(share.stop, 4096, start=share.start):
            x = tile.pin(X[i], tile.UB, buffers=SLOTS)
            Out[i] = tile.exp(x) + x


def test_a_buffer_that_could_be_doubled():
    before, after = (estimate(pinned, *[(2**18,)] * 2, SLOTS=slots) for slots in (1, 2))
    assert "`x: X[i]` has one slot in UB" in follow("single buffer", "X[i]", before, after)
    assert not advice_of(after, "single buffer")


def test_a_buffer_too_large_to_double():
    before, after = (estimate(rows, *[(512, 8192)] * 2, BM=m) for m in (256, 128))
    assert "make the tiles smaller" in advice_of(before, "single buffer")["message"]
    assert not advice_of(after, "single buffer") and after.seconds < 0.5 * before.seconds


@tile.kernel(sync="manual")
def by_hand(X, Out, TILE: tile.Const = 2048, SLOTS: tile.Const = 1, BARRIER: tile.Const = False):
    for share in tile.grid(X.shape[0], 2**15):
        x = tile.alloc((SLOTS, TILE), X.dtype, tile.UB)
        for slot in range(SLOTS):
            tile.set_flag("MTE3", "MTE2", slot)
        for i in tile.steps(share.stop, TILE, start=share.start):
            turn = i.index % SLOTS
            tile.wait_flag("MTE3", "MTE2", turn)
            tile.copy(X[i], x[turn])
            if BARRIER:
                tile.barrier("ALL")
            else:
                tile.set_flag("MTE2", "MTE3", turn)
                tile.wait_flag("MTE2", "MTE3", turn)
            tile.copy(x[turn], Out[i])
            tile.set_flag("MTE3", "MTE2", turn)
        for slot in range(SLOTS):
            tile.wait_flag("MTE3", "MTE2", slot)


SHARES = [(2**17,)] * 2


def test_a_buffer_that_could_be_doubled_by_hand():
    before, after = (estimate(by_hand, *SHARES, SLOTS=slots) for slots in (1, 2))
    assert "a flag for each" in follow("single buffer", "tile.copy(X[i]", before, after)
    assert not advice_of(after, "single buffer")


def test_a_barrier_that_could_be_a_flag():
    before, after = (estimate(by_hand, *SHARES, SLOTS=4, BARRIER=b) for b in (True, False))
    assert "the barrier on ALL" in follow("long wait", "tile.barrier", before, after)


def test_a_pipe_that_waits_on_one_flag():
    before, after = (estimate(by_hand, *SHARES, TILE=size) for size in (2048, 8192))
    message = follow("long wait", "tile.copy(X[i]", before, after)
    assert "flag 0 from MTE3 to MTE2" in message and "larger tiles" in message


@tile.kernel
def stepped(X, Out, STEP: tile.Const):
    for share in tile.grid(X.shape[0], 2**14):
        for i in tile.steps(share.stop, STEP, start=share.start):
            Out[i] = tile.exp(tile.exp(X[i]))


def test_a_single_step_that_nothing_overlaps():
    before, after = (estimate(stepped, *[(2**16,)] * 2, STEP=step) for step in (2**14, 2**12))
    assert "in a few steps" in follow("long wait", "X[i]", before, after)


@tile.kernel
def incremented(X, Out, WHOLE: tile.Const):
    for i in tile.grid(X.shape[0], 256):
        x = tile.alloc((256,), X.dtype, tile.UB)
        tile.copy(X[i], x)
        if WHOLE:
            x[:] = x + 1
        else:
            for at in range(256):
                x[at] = x[at] + 1
        tile.copy(x, Out[i])


def test_scalar_work():
    before, after = (estimate(incremented, *[(256 * 48,)] * 2, WHOLE=w) for w in (False, True))
    assert "whole tiles" in follow("scalar work", "x[at] + 1", before, after)
    assert not advice_of(after, "scalar work")


def test_tiles_that_the_compiler_chose_are_shown_and_get_no_advice():
    @tile.kernel
    def whole(A, B, C):
        C[:, :] = tile.exp(A[:, :] @ B[:, :])

    program = whole.compile(*[tile.Spec((64, 64), f16)] * 3)
    report = program.estimate()
    assert not report.to_dict()["advice"]
    assert program.explain().splitlines()[0] in html.unescape(html.unescape(report._repr_html_()))


def test_a_kernel_at_the_memorys_limit_gets_no_advice():
    report = estimate(double, *[(8192, 4096)] * 2, BM=2, BN=4096)
    assert (report.to_dict()["limit"], report.to_dict()["advice"]) == ("HBM", [])
