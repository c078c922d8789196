"""`tile.testing`: each kind of failure beside a twin that passes."""

import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import find, given, settings
from matmul import matmul, matmul_pinned
from softmax import reference as softmax_reference
from softmax import softmax

import tilelang_ascend as tile
from tilelang_ascend.runtime.session import overriding
from tilelang_ascend.testing import Case, Counterexample, arrays, cases, check, sizes

PLANTED = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "planted_bugs.py"))


@tile.kernel
def row_sum(X, Out, LOSE: tile.Const = False, COLS: tile.Const = 16):
    for m in tile.grid(X.shape[0], 4):
        total = tile.zeros((m,), tile.float32)
        for n in tile.steps(X.shape[1], COLS):
            if not LOSE or m.index == 0 or n.index == 0:
                total += tile.sum(X[m, n], axis=1)
        Out[m] = total


def test_failure_is_shrunk_and_names_element_block_and_line():
    with pytest.raises(Counterexample) as caught:
        check(row_sum, "m n -> m", reference=lambda x: x.sum(1), LOSE=[False, True], seed=0)
    error, message = caught.value, str(caught.value)
    assert error.shapes == {"m": 5, "n": 17} and error.case.consts == {"LOSE": True}
    assert "Out[4] is" in message and "Block 1 wrote it" in message and "Out[m] = total" in message
    assert pickle.loads(pickle.dumps(error)).shapes == error.shapes
    names = {"tile": tile, "row_sum": row_sum}
    exec(message[message.index("def test_") :], names)
    with pytest.raises(Counterexample, match=r"Out\[4\] is"):
        names["test_row_sum_regression"]()


def test_block_is_the_grids_even_when_cores_loop():
    @tile.kernel
    def copy(X, Out):
        for i in tile.grid(X.shape[0], 2):
            Out[i] = X[i] + (1 if i.index == 70 else 0)

    with pytest.raises(Counterexample, match=r"(?s)Out\[140\] is.*Block 70 wrote"):
        Case("n -> n", {"n": 200}).check(copy, lambda x: x)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_tolerance_passes_a_long_sum_and_fails_one_lost_element(dtype):
    for values in ("normal", "positive", "wide"):
        case = Case("m n -> m: float32", {"m": 8, "n": 4097}, dtype, values, consts={"COLS": 4096})
        case.check(row_sum, lambda x: x.sum(1))
        with pytest.raises(Counterexample, match="expected"):
            case.check(row_sum, lambda x: x[:, :-1].sum(1))


def test_narrow_arithmetic_is_allowed_for_but_a_narrow_accumulator_is_not():
    @tile.kernel
    def gelu(X, Out):
        for i in tile.grid(X.shape[0], 512):
            x = X[i]
            Out[i] = 0.5 * x * (1 + tile.tanh(0.8 * (x + 0.04 * x * x * x)))

    def exact(x):
        return 0.5 * x * (1 + np.tanh(0.8 * (x + 0.04 * x**3)))

    for values in ("normal", "negative", "wide"):
        Case("n -> n", {"n": 5000}, "float16", values).check(gelu, exact)

    @tile.kernel
    def column_sum(X, Out):
        for n in tile.grid(X.shape[1], 64):
            total = tile.zeros((n,), X.dtype)
            for row in range(X.shape[0]):
                total += X[row, n]
            Out[n] = total

    case = Case("m n -> n", {"m": 50, "n": 64}, "float16", "positive")
    with pytest.raises(Counterexample, match="rounds to float16 at every step"):
        case.check(column_sum, lambda x: x.sum(0))
    case.check(column_sum, lambda x: x.sum(0), tolerance=1e-2)


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
def test_unwritten_elements_fail_even_against_eager(dtype):
    @tile.kernel
    def whole_tiles(X, Out):
        for i in tile.grid(X.shape[0] // 8 * 8, 8):
            Out[i] = X[i]

    Case("n -> n", {"n": 16}, dtype).check(whole_tiles)
    with pytest.raises(Counterexample, match=r"Out\[16\] is never written"):
        Case("n -> n", {"n": 17}, dtype).check(whole_tiles)


def test_changed_input_fails_unless_it_is_declared():
    @tile.kernel
    def scale(X, factor, Out):
        for i in tile.grid(X.shape[0], 8):
            X[i] *= factor
            Out[i] = X[i]

    with pytest.raises(Counterexample, match=r"X\[0\] is an input, but changed"):
        Case("n, float -> n", {"n": 3}).check(scale)
    check(scale, "n!, float -> n", reference=lambda x, f: (x * f, x * f), examples=6, seed=0)


def test_indices_start_values_and_derived_axes():
    @tile.kernel
    def histogram(Ids, Weights, Out):
        for i in tile.grid(Ids.shape[0], 16):
            tile.atomic_add(Out, Ids[i], Weights[i, 0] + Weights[i, 1])

    def reference(ids, weights):
        return np.bincount(ids, weights.sum(1), 10)

    check(histogram, "n < 10, n 2 -> 2*4+2 = 0", reference=reference, examples=6, seed=0)


def test_special_values_are_drawn_on_request():
    @tile.kernel
    def relu(X, Out):
        for i in tile.grid(X.shape[0], 32):
            Out[i] = tile.where(X[i] > 0, X[i], 0)

    settings = {"reference": lambda x: np.maximum(x, 0), "seed": 0}
    check(relu, "n -> n", special=["zeros", "denormal", "large", "inf"], examples=20, **settings)
    with pytest.raises(Counterexample, match="expected nan"):
        check(relu, "n -> n", special=["nan"], **settings)


def test_what_does_not_fit_is_counted_and_never_passed():
    rows = {"ROWS": [1, 64], "seed": 0, "examples": 8}
    with pytest.warns(UserWarning, match="did not fit"):
        summary = check(softmax, "64 2000 -> 64 2000", reference=softmax_reference, **rows)
    assert summary.passed and summary.too_large and summary.passed + summary.too_large == 8
    with pytest.raises(AssertionError, match="nothing was tested"):
        check(softmax, "8 40000 -> 8 40000")


def test_race_is_a_counterexample():
    @tile.kernel
    def racy(X, Out):
        for i in tile.grid(X.shape[0], 8):
            Out[:] = tile.max(X[i])

    with pytest.raises(Counterexample, match="RaceError") as caught:
        check(racy, "n -> 1", min_size=1, seed=0)
    assert caught.value.shapes == {"n": 9}


@pytest.mark.parametrize(
    ("signature", "keywords", "message"),
    [
        ("m n", {}, "has no output"),
        ("m n -> m -> n", {}, "more than one"),
        ("m n? -> m n", {}, "cannot read 'm n\\?'"),
        ("m n, m -> m n, m", {}, "do not fit softmax"),
        ("m n -> m n", {"COLS": 3}, "do not fit softmax"),
        ("m n -> m n", {"ROWS": []}, "choices is empty"),
        ("m n -> m n", {"max_size": {"k": 3}}, "no axis `k`"),
        ("m n -> m n", {"special": ["huge"]}, "special must be among"),
        ("m n -> m n", {"targets": ["a1"]}, "unknown target"),
        ("m n -> m n", {"examples": 0}, "from 1 up"),
        ("m n -> m n", {"reference": lambda x: x.sum()}, "gives shape"),
        ("m n -> m n", {"reference": lambda x: None}, "must return 1"),
    ],
)
def test_wrong_use_is_explained(signature, keywords, message):
    with pytest.raises(tile.TileError, match=message):
        check(softmax, signature, **keywords)


@pytest.mark.parametrize("size", [0, 1, 15, 17, 99, 100, 101, 131, 201])
def test_sizes_reach_the_edges(size):
    assert find(sizes(100, dtype="float16"), lambda n: n == size) == size


def test_arrays_come_in_every_layout():
    found = find(arrays((3, sizes(8, min_size=2))), lambda x: not x.flags.forc)
    assert found.shape == (3, 2) and np.isfinite(found).all()


@settings(max_examples=5)
@given(cases(softmax, "m n -> m n", min_size=1, ROWS=[2, 8]))
def test_cases_combine_with_given(case):
    x, out = case.arguments()
    report = softmax(x, out, **case.consts)
    np.testing.assert_allclose(out.sum(1), 1, 1e-5)
    tile.testing.assert_reads_once(report)
    tile.testing.assert_writes_once(report)


def test_traffic_assertions():
    a, b = np.ones((16, 32), np.float16), np.ones((32, 48), np.float16)
    arguments = a, b, np.empty((16, 48), np.float32)
    plain, pinned = (kernel(*arguments, BN=16) for kernel in (matmul, matmul_pinned))
    tile.testing.assert_reads_once(pinned)
    tile.testing.assert_reads_once(plain, "B")
    with pytest.raises(AssertionError, match=r"(?s)reads A\[0, 0\] 3 times.*A\[m, k\]"):
        tile.testing.assert_reads_once(plain)
    tile.testing.assert_traffic(pinned, "GM", "L1", at_most=a.nbytes + b.nbytes)
    with pytest.raises(AssertionError, match="moves 6,144 bytes from GM to L1"):
        tile.testing.assert_traffic(plain, "GM", "L1", at_most=a.nbytes + b.nbytes)
    with pytest.raises(tile.TileError, match="no array `D`"):
        tile.testing.assert_reads_once(plain, "D")


def test_capacity_assertion():
    specs = [tile.Spec((512, 512), "float16")] * 3
    tile.testing.assert_fits(matmul, *specs, target="950", BM=256)
    with pytest.raises(AssertionError, match="L0C overflow"):
        tile.testing.assert_fits(matmul, *specs, target="a2", BM=256)
    with pytest.raises(AssertionError, match="bytes of L1"):
        tile.testing.assert_fits(matmul, *specs, at_most={"L1": 1000})


@pytest.mark.parametrize("bug", PLANTED["BUGS"], ids=lambda bug: bug[1])
def test_planted_bug_still_applies_and_a_sample_is_found(bug):
    example, what, old, new = bug
    assert (PLANTED["EXAMPLES"] / f"{example}.py").read_text().count(old) == 1
    if what in ("dropped tail", "float16 accumulator", "missing flag before a store"):
        assert PLANTED["finding"](example, old, new, seed=0, shrink=False)


def test_a_property_test_compiles_once():
    compiled = []
    with overriding(on_compile=compiled.append):
        summary = check(tile.kernel(softmax.__wrapped__), "m n -> m n", examples=15, seed=1)
    assert summary.passed > 5 and len(compiled) == 1
