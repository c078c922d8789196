"""One program for every size: calls, refusals, bounds, whole tensors and saved files."""

import numpy as np
import pytest
from open_examples import EXAMPLES, at, half, single
from support import assert_close, matches_eager, normal, vendor_verifies

import tilelang_ascend as tile
from tilelang_ascend.backends.description import describe

SIZES = [
    {
        "count": 5000,
        "rows": 37,
        "cols": 1001,
        "m": 130,
        "k": 70,
        "n": 300,
        "heads": 2,
        "tokens": 150,
    },
    {"count": 0, "rows": 0, "cols": 1, "m": 5, "k": 0, "n": 7, "heads": 3, "tokens": 0},
]


def agrees_with_eager(kernel, program, specs, sizes, **consts):
    arrays = [normal(x.dtype, *x.shape, seed=at_) for at_, x in enumerate(at(specs, sizes))]
    expected = [array.copy() for array in arrays]
    kernel.eager(*expected, **consts)
    report = program(*arrays)
    assert_close(arrays[-1], expected[-1], 4e-3)
    return report


@pytest.mark.parametrize(
    ("name", "target"),
    [("add", "a2"), ("softmax", "950"), ("matmul", "a3"), ("causal attention", "950")],
)
def test_the_saved_text_serves_every_size(name, target, tmp_path):
    kernel, specs, consts = EXAMPLES[name]
    text = kernel.compile(*specs, target=target, **consts).mlir()
    vendor_verifies(text, target)
    (path := tmp_path / "open.mlir").write_text(text)
    program = tile.load(path)
    for sizes in SIZES:
        agrees_with_eager(kernel, program, specs, sizes, **consts)


def test_open_sizes_cost_little():
    kernel, specs, _ = EXAMPLES["matmul"]  # its tiles fill L0, which leaves no room for an empty k
    fixed = at(specs, {"m": 2048, "k": 2048, "n": 2048})
    special = kernel.compile(*fixed).estimate()
    assert kernel.compile(*specs).estimate(*fixed).seconds < 1.1 * special.seconds


@tile.kernel
def double(X, Out):
    for m in tile.grid(X.shape[0], 8):
        Out[m, :] = X[m, :] * 2


@pytest.mark.parametrize(
    ("given", "out", "message"),
    [
        ((4, 80), (4, 80), "`cols` is 80 in axis 1 of `X`, but double takes at most 64"),
        ((4, 8), (4, 8), "at least 16"),
        ((4, 20), (4, 20), "only multiples of 8"),
        ((4, 16), (5, 16), "`rows` is 4 in axis 0 of `X`, but 5 in axis 0 of `Out`"),
        ((16,), (4, 16), "takes 2 axes"),
    ],
)
def test_a_call_outside_the_bounds_writes_nothing(given, out, message):
    bounded, named = single("rows", tile.Size("cols", 16, 64, 8)), single("rows", "cols")
    result = np.zeros(out, np.float32)
    with pytest.raises(tile.TileError, match=message):
        double.compile(bounded, named)(np.ones(given, np.float32), result)
    assert not result.any()


def test_sizes_that_must_agree_are_compared_at_the_call():
    narrow = [single(None, tile.Size(name, max=64)) for name in ("in", "out")]
    program = double.compile(*narrow)
    program(np.ones((3, 5), np.float32), out := np.zeros((3, 5), np.float32))
    assert (out == 2).all()
    with pytest.raises(tile.TileError, match="needs in == out, but `in` is 5 and `out` is 6"):
        program(np.ones((3, 5), np.float32), np.zeros((3, 6), np.float32))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tile.Size("a b"), "letters, digits"),
        (lambda: tile.Size("n", max=-1), "from 0 up"),
        (lambda: tile.Size("n", 9, 15, 8), "no value"),
        (lambda: double.compile(*[single("r", "c")] * 2), r'Size\("c", max=4096\)(.|\n)*X\[m, :\]'),
        (
            lambda: double.compile(single(tile.Size("r", 9), 8), single(tile.Size("r", 0, 8), 8)),
            "no value",
        ),
        (lambda: double.compile(*[single("r", 8)] * 2).estimate(), "leaves `r` open"),
        (lambda: double(*[single("r", 8)] * 2), "a call needs numbers"),
    ],
)
def test_bad_sizes_are_named(make, message):
    with pytest.raises(tile.TileError, match=message):
        make()


def test_the_launch_description_has_formulas():
    kernel, specs, _ = EXAMPLES["linear_gelu"]
    program = kernel.compile(*specs)
    described = describe(program._compiled.launches[0], (), "hivm", ())
    sizes = {"m": 130, "k": 70, "n": 300}
    report = agrees_with_eager(kernel, program, specs, sizes).to_dict()
    assert described["format"] == 2 and eval(described["blocks"], sizes) == 6
    assert report["launches"][0]["blocks"] == 6 and eval(described["workspace_bytes"], sizes) > 0
    assert described["sizes"][0]["axes"][0] == {"argument": "X", "axis": 0}
    assert [x["value"] for x in described["arguments"] if x["role"] == "size"] == ["m", "k", "n"]
    assert described["arguments"][1]["strides"] == ("k", 1)


def clipped(X, Out, lo, hi):
    Out[lo : min(lo + 64, hi)] = X[lo : min(lo + 64, hi)] * 2


def guarded(X, Out, lo, hi):
    if lo >= 0 and 0 < hi - lo <= 64:
        Out[lo:hi] = X[lo:hi] + tile.zeros((hi - lo, 1), tile.float32)


def skipped(X, Out, lo, hi):
    if hi > 64:
        return
    Out[:hi] = X[:hi] * 2


def remainder(X, Out, lo, hi):
    Out[: hi % 64] = X[: hi % 64] * 2


def masked(X, Out, lo, hi):
    Out[lo : lo + (hi & 63)] = X[lo : lo + (hi & 63)] * 2


def halved(X, Out, lo, hi):
    count = min(max(hi, 0), 128) // 2
    Out[:count] = X[:count] * tile.arange(count)[:, None]


@tile.kernel
def sliced(X, Ends, Out, F: tile.Const):
    for _ in tile.grid(1):
        F(X, Out, Ends[0], Ends[1])


@pytest.mark.parametrize("take", [clipped, guarded, skipped, remainder, masked, halved])
def test_bounds_follow_index_arithmetic(take):
    x = normal(np.float32, 1000, 128)  # too large for UB
    for ends in ([10, 40], [990, 1200], [5, 3], [0, 64]):
        report = matches_eager(sliced, x, np.int32(ends), np.zeros_like(x), F=take)
        assert report.peak("UB") <= 3 * 64 * 128 * 4


def test_a_slice_that_outgrows_its_bound_is_an_error():
    x = normal(np.float32, 1000, 128)
    with pytest.raises(tile.TileError, match="ends at a negative position"):
        sliced(x, np.int32([0, -5]), np.zeros_like(x), F=clipped)


@pytest.mark.parametrize("multiple", [1, 8])
def test_a_tail_is_reshaped(multiple):
    @tile.kernel
    def unpack(W, Out):
        for n in tile.grid(Out.shape[1], 128):
            q = W[:, n.start // 8 : n.stop // 8][:, :, None] >> (tile.arange(8) * 4)
            Out[:, n] = (q & 15).reshape(W.shape[0], n.size)

    specs = [tile.Spec((4, n), tile.int32) for n in ("words", tile.Size("n", multiple_of=multiple))]
    words = np.arange(100, dtype=np.int32).reshape(4, 25) * 12345
    out, expected = np.zeros((2, 4, 200), np.int32)
    unpack.compile(*specs)(words, out)
    unpack.eager(words, expected)
    assert_close(out, expected)


def softmax(X, Out):
    e = tile.exp(X - X.max(-1, keepdims=True))
    Out[...] = e / e.sum(-1, keepdims=True)


def heads(X, W, Out):
    b, t, _ = X.shape
    Out[...] = (X @ W).reshape(b, t, 2, 16).swapaxes(1, 2)


def shifted_sum(X, Out):
    assert X.shape[1] >= 1 and Out.shape[0] == 1
    Out[0] = (X[:, 1:] - X[:, :-1]).sum()


@pytest.mark.parametrize(
    ("function", "specs", "target"),
    [
        (softmax, [single("b", tile.Size("t", min=1))] * 2, "a2"),
        (heads, [half("b", "t", 48), half(48, 32), single("b", 2, "t", 16)], "950"),
        (shifted_sum, [single("b", "t"), single(1)], "a2"),
    ],
)
def test_whole_tensors(function, specs, target):
    kernel = tile.kernel(function)
    program = kernel.compile(*specs, target=target)
    for b, t in [(3, 70), (0, 1), (1, 1), (2, 4200)]:
        agrees_with_eager(kernel, program, specs, {"b": b, "t": t})
