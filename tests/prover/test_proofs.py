"""Planted bugs, each beside its right twin, and what a proof must not claim."""

import numpy as np
import pytest
from open_examples import EXAMPLES

import tilelang_ascend as tile
from tilelang_ascend.cli import main
from tilelang_ascend.ir.builders.base import Builder
from tilelang_ascend.ir.mlir import parse, print_mlir

pytestmark = pytest.mark.needs("prove")

ROWS = tile.Spec(("rows", 8), tile.float32)
WIDE = tile.Spec(("rows", "cols"), tile.float32)
IDS = tile.Spec(("rows",), tile.int32)


@tile.kernel
def neighbour(X, Out, BUG: tile.Const):
    for b in tile.grid(X.shape[0] - 1 + BUG):
        Out[b, :] = X[b + 1, :]


@tile.kernel
def halo(X, Out, BUG: tile.Const):
    for m in tile.grid(X.shape[0], 16):
        Out[m.start : m.stop + BUG, :] = X[m.start : m.stop + BUG, :] + m.index


@tile.kernel
def in_place(X, Out, BUG: tile.Const):
    for b in tile.grid(X.shape[0]):
        Out[b, :] = Out[max(b - BUG, 0), :] + X[b, :]


@tile.kernel
def same_core(X, Out, BUG: tile.Const):
    """Blocks 0 and 48 take turns on one core here, but need not on another chip."""
    for b in tile.grid(X.shape[0]):
        Out[0 if BUG and b == 48 else b, :] = X[b, :]


@tile.kernel
def total(X, Out, BUG: tile.Const):
    for b in tile.grid(X.shape[0]):
        if BUG:
            Out[0, :] += X[b, :]
        else:
            tile.atomic_add(Out, 0, X[b, :])


@tile.kernel
def walked(X, Out, BUG: tile.Const):
    for _ in tile.grid(1):
        at = 0
        for _ in range((X.shape[0] + BUG) // 3):
            Out[at + 2, :] = X[at, :]
            at += 3


@tile.kernel
def searched(X, Out, BUG: tile.Const):
    for _ in tile.grid(1):
        at = 0
        while at < X.shape[0] + BUG:
            Out[at, :] = X[at, :]
            at += 2


@tile.kernel
def halves(X, Out, BUG: tile.Const):
    for b in tile.grid(X.shape[0] // 2):
        for core in tile.vector_cores():
            Out[2 * b + core * (1 - BUG), :] = X[2 * b + core, :]


@tile.kernel
def flat(X, Out, BUG: tile.Const):
    rows, cols = X.shape
    for b, n in tile.grid((rows, cols), (None, 64)):
        start = b * (cols - BUG) + n.start
        for at in range(n.size):
            Out.reshape(-1)[start + at] = X[b, n.start + at]


@tile.kernel
def narrow(X, Out, BUG: tile.Const):
    for b in tile.grid(X.shape[0]):
        at = (np.int32(b) * 4096 // 4096) if BUG else b
        Out[b, :] = X[at, :]


PLANTED = [
    (neighbour, ROWS, tile.AccessError, {"rows": 1}),
    (halo, ROWS, tile.RaceError, {"rows": 17}),
    (in_place, ROWS, tile.RaceError, {"rows": 2}),
    (same_core, ROWS, tile.RaceError, {"rows": 49}),
    (total, ROWS, tile.RaceError, {"rows": 2}),
    (walked, ROWS, tile.AccessError, {"rows": 2}),
    (searched, ROWS, tile.AccessError, {"rows": 0}),
    (halves, ROWS, tile.RaceError, {"rows": 2}),
    (flat, WIDE, tile.RaceError, {"rows": 2, "cols": 1}),
    (narrow, ROWS, tile.AccessError, {"rows": 2**19 + 1}),
]


@pytest.mark.parametrize(("kernel", "spec", "error", "sizes"), PLANTED)
def test_a_planted_bug_is_found_at_the_least_sizes(kernel, spec, error, sizes):
    assert kernel.compile(spec, spec, BUG=0).prove().holds
    with pytest.raises(error, match=__file__[-14:]) as caught:
        kernel.compile(spec, spec, BUG=1).prove()
    assert caught.value.sizes == sizes
    assert ("too large to run" if kernel is narrow else "confirms") in str(caught.value)


def test_equal_stores_are_a_race():
    @tile.kernel
    def clear(X, Out):
        for _ in tile.grid(X.shape[0]):
            Out[0, :] = 0

    with pytest.raises(tile.RaceError) as caught:
        clear.compile(ROWS, ROWS).prove()
    assert caught.value.sizes == {"rows": 2}


@pytest.mark.parametrize("target", ["a2", "950"])
def test_an_index_from_data_is_proved_only_once_it_is_clamped(target):
    @tile.kernel
    def lookup(X, Ids, Out, CLAMP: tile.Const):
        for b in tile.grid(X.shape[0]):
            at = int(Ids[b])
            Out[b, :] = X[min(max(at, 0), X.shape[0] - 1) if CLAMP else at, :]

    assert lookup.compile(ROWS, IDS, ROWS, CLAMP=True, target=target).prove().holds
    proof = lookup.compile(ROWS, IDS, ROWS, CLAMP=False, target=target).prove()
    assert not proof.holds and not proof
    assert [
        "data" in str(entry) and "Out[b, :] = X[" in str(entry) for entry in proof.undecided
    ] == [1]


def test_an_integer_argument_takes_any_value_unless_it_is_a_size():
    @tile.kernel
    def row(X, Out, at):
        for _ in tile.grid(1):
            Out[0, :] = X[at, :]

    table = tile.Spec((10, 8), tile.float32)
    assert row.compile(table, table, tile.Size("at", max=9)).prove().holds
    with pytest.raises(tile.AccessError) as caught:
        row.compile(table, table, 0).prove()
    assert caught.value.sizes == {"at": 10}


def test_running_out_of_time_proves_nothing():
    proof = halo.compile(ROWS, ROWS, BUG=1).prove(seconds=1e-9)
    assert not proof.holds and "in its time" in str(proof)
    with pytest.raises(tile.TileError, match="seconds"):
        halo.compile(ROWS, ROWS, BUG=0).prove(seconds=0)


def uncut_tail(module):
    module.find("arith.minsi")[-1].name = "arith.maxsi"


def overlapping_shares(module):
    (loop,) = module.find("scf.for")
    loop.set_group("step", [Builder.before(loop).constant(47)])


def buffer_beyond_ub(module):
    cast = module.find("hivm.hir.pointer_cast")[0]
    cast.set_group("addresses", [Builder.before(cast).constant(196_576, cast.operands[0].type)])


@pytest.mark.parametrize(
    ("damage", "error"),
    [
        (uncut_tail, tile.AccessError),
        (overlapping_shares, tile.RaceError),
        (buffer_beyond_ub, tile.AccessError),
    ],
)
def test_the_shipped_code_is_proved_and_not_the_source(tmp_path, damage, error):
    module = parse(halo.compile(ROWS, ROWS, BUG=0).mlir())
    damage(module)
    (tmp_path / "broken.mlir").write_text(print_mlir(module))
    with pytest.raises(error):
        tile.load(tmp_path / "broken.mlir").prove()


def test_command_line(capsys):
    words = ["prove", f"{__file__}:neighbour", *["--arg", "rows<=99%3,8:float32"] * 2, "--const"]
    assert main([*words, "BUG=0"]) == 0
    assert "proved for every allowed rows" in capsys.readouterr().out
    assert main([*words, "BUG=1"]) == 1
    assert "AccessError: at rows = 3" in capsys.readouterr().err


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_dense_example_is_proved(name):
    kernel, specs, consts = EXAMPLES[name]
    target = "950" if name in ("softmax", "linear_gelu", "causal attention") else "a2"
    assert kernel.compile(*specs, target=target, **consts).prove().holds
