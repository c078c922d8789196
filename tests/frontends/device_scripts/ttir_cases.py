"""Offsets, masks and control flow of Triton kernels. Run by test_device_scripts.py."""

import random
import runpy

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra.cann import extension

import tilelang_ascend as tile

ROWS, COLUMNS = 4, 8
# Each means the same in Triton and in NumPy. `i` and `j` are positions, and `r` is loaded.
ROW_TERMS = ["i", "i + n", "(i + n) % 5", "r", "3 - i", "tl.minimum(i + n, 5)", "i * 0", "i // 2"]
COLUMN_TERMS = ["j", "j * 2", "j * n", "(j + n) % 16", "(j + 8 * n) // 8", "(j << 1) + 1", "j ^ 1"]
TESTS = [
    "i < n", "j < n", "j >= n", "j * 3 > n", "n - j > 0", "j == n", "j != n", "~(j < n)", "r > 2",
    "i >= j", "i * 8 + j < 7 * n", "(j < 2) | (j > n)", "~((i > n) | (j > 5))", "j * n < 9",
    "j * 0 + n > 2", "j % 2 == 0",
]  # fmt: skip
KERNEL = """
import triton, triton.language as tl

@triton.jit(do_not_specialize=["n"])
def kernel(x, rows, loaded, counts, n):
    i, j = tl.arange(0, 4)[:, None], tl.arange(0, 8)[None, :]
    r = tl.load(rows + i)
    at, on = {at}, {on}
    tl.store(loaded + i * 8 + j, tl.load(x + at, mask=on, other=-1))
    tl.atomic_add(counts + at, i * 8 + j + 1, mask=on)
"""


@pytest.mark.parametrize("seed", range(16))
def test_random_accesses_touch_exactly_their_lanes(seed, tmp_path):
    pick = random.Random(seed).choice
    at = f"({pick(ROW_TERMS)}) * {pick([1, 8, 40])} + ({pick(COLUMN_TERMS)})"
    on = f"({TESTS[seed % len(TESTS)]}) & ({pick(TESTS)})"
    (tmp_path / "made.py").write_text(KERNEL.format(at=at, on=on))
    kernel = runpy.run_path(str(tmp_path / "made.py"))["kernel"]
    rows, (i, j) = np.array([5, 0, 5, 3], np.int32), np.indices((ROWS, COLUMNS))
    for n in (0, 3, 6, 13):
        names = {"i": i, "j": j, "r": rows[:, None], "n": n, "tl": np}
        places, mask = eval(at, names), eval(on, names)
        x = np.arange(places[mask].max(initial=0) + 1, dtype=np.int32)  # ends at the last lane
        counts = np.bincount(places[mask], (i * 8 + j + 1)[mask], len(x))
        given = [torch.tensor(a).int().npu() for a in (x, rows, i, counts * 0)]
        with tile.record() as reports:
            kernel[(1,)](*given, n)
        assert given[2].tolist() == np.where(mask, places, -1).tolist(), (at, on, n)
        assert given[3].tolist() == counts.tolist(), (at, on, n)
        assert reports[0].bytes("UB", "GM") == 4 * (mask.size + mask.sum())


def test_pointers_that_a_loop_moves_stay_one_transfer():
    @triton.jit
    def total(x, out, n):
        tile_ = x + tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8)[None, :]
        block = tl.make_block_ptr(x, (64, 8), (8, 1), (0, 0), (4, 8), (1, 0))
        found, step = tl.zeros((4, 8), tl.float32), 0
        while step < n:
            if tl.load(x + step) > 0:
                tile_ += 32
                block = tl.advance(block, (8, 0))
            found += tl.load(tile_) + tl.load(block)
            step += 1
        tl.store(out + tl.arange(0, 32).reshape(4, 8), found)

    x, out = torch.arange(512.0).npu(), torch.zeros(32).npu()
    with tile.record() as reports:
        total[(1,)](x, out, 3)
    assert torch.equal(out, x.view(16, 32)[[0, 1, 2, 0, 2, 4]].sum(0))
    assert (reports[0].transfers("GM", "UB"), reports[0].transfers("UB", "GM")) == (6, 1)


def test_a_pointer_may_be_into_either_of_two_tensors():
    @triton.jit
    def pick(x, y, out):
        at = tl.arange(0, 8)
        source = x if tl.program_id(0) == 0 else y
        tl.store(out + tl.program_id(0) * 16 + at, tl.load(source + at))
        tl.store(out + tl.program_id(0) * 16 + 8 + at, tl.load(tl.where(at < 3, x + at, y + at)))

    x, y, out = torch.arange(8.0).npu(), -torch.arange(8.0).npu(), torch.zeros(32).npu()
    pick[(2,)](x, y, out)
    assert torch.equal(out, torch.cat([x, x[:3], y[3:], y, x[:3], y[3:]]))


@triton.jit
def _sign(x):
    if x > 0:
        return 1
    if x < 0:
        return -1
    return 0


def test_early_returns():
    @triton.jit
    def signs(x, out):
        at = tl.program_id(0)
        if at > 0:  # noqa: SIM102
            if at == 2 or at == 5 or at == 7:
                return
        for k in range(2):
            tl.store(out + 2 * at + k, _sign_plus(tl.load(x + at), k))

    x, out = torch.tensor([-3, 0, 9, 4]).int().npu(), torch.full((4, 2), 7).int().npu()
    signs[(4,)](x, out)
    assert out.tolist() == [[-1, 0], [0, 1], [7, 7], [1, 2]]


@triton.jit
def _sign_plus(x, k):
    sign = _sign(x)
    return sign + k


@triton.jit
def _compose(a, b, c, d):
    return a * c, b * c + d


@triton.constexpr_function
def _twice(number):
    return sum([number, number])


def test_a_combiner_keeps_its_order():
    @triton.jit
    def recur(a, b, out):
        at = tl.arange(0, 8)
        pair = (tl.load(a + at), tl.load(b + at))
        tl.store(out + at, tl.associative_scan(pair, 0, _compose)[1])
        tl.store(out + _twice(4), tl.reduce(pair, 0, _compose)[1])

    (a, b), out, states = torch.rand(2, 8).npu(), torch.zeros(9).npu(), [0]
    recur[(1,)](a, b, out)
    for factor, shift in zip(a.tolist(), b.tolist()):
        states.append(states[-1] * factor + shift)
    assert out.tolist() == pytest.approx([*states[1:], states[-1]])


def test_what_triton_ascend_computes_otherwise_is_right_and_warned_of():
    @triton.jit
    def both(x, out):
        value = tl.load(x + tl.arange(0, 4))
        tl.store(out + tl.arange(0, 4), tl.umulhi(value, value))
        tl.store(out + 4, tl.sum(value < 0))

    x, out = torch.tensor([-3, -100, 2**30, 5]).int().npu(), torch.zeros(5).int().npu()
    with tile.record() as reports:
        both[(1,)](x, out)
    assert out.tolist() == [-6, -200, 2**28, 0, 2]
    said = "\n".join(map(str, reports[0].warnings))
    assert "tl.umulhi(" in said and "tl.sum(" in said


def test_a_mask_of_bytes_is_refused_at_its_line():
    @triton.jit
    def keep(x, flags):
        at = tl.arange(0, 8)
        tl.store(x + at, tl.load(x + at, mask=(at < 5) & tl.load(flags + at)))

    with pytest.raises(tile.CompileError, match=r"(?s)1-bit.*tl\.store"):
        keep[(1,)](torch.ones(8).npu(), torch.ones(8).bool().npu())


def test_a_maximum_skips_nan_unless_that_does_not_fit():
    @triton.jit
    def shift(x, y, N: tl.constexpr):
        at = tl.arange(0, N)[:, None] * 128 + tl.arange(0, 128)[None, :]
        value = tl.load(x + at)
        tl.store(y + at, value - tl.max(value, 1)[:, None])

    x, y = torch.randn(256, 128).npu(), torch.zeros(256, 128).npu()
    with pytest.warns(tile.DeviceWarning, match=r"(?s)does not skip NaN.*tl\.max"):
        shift[(1,)](x, y, 256)
    assert torch.equal(y, x - x.amax(1, keepdim=True))
    x[0, 0] = float("nan")
    shift[(1,)](x, y, 8)
    assert y[0, 1:].max() == 0


def test_each_vector_core_knows_its_number():
    @triton.jit
    def square(x, product, out):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tl.store(product + at, tl.dot(tl.load(x + at), tl.load(x + at)))
        half = extension.sub_vec_id() * 128 + tl.arange(0, 256 // extension.sub_vec_num())
        tl.store(out + half, tl.load(product + half) + extension.sub_vec_id())

    x, product, out = torch.randn(3, 16, 16).npu()
    square[(1,)](x, product, out)
    torch.testing.assert_close(out, x @ x + (torch.arange(16).npu() // 8)[:, None])
