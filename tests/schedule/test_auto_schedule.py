"""What the auto-scheduler fuses, where it cuts, and what it says about both."""

import numpy as np
import pytest
from support import vendor_verifies

import tilelang_ascend as tile


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def run(kernel, *arrays, tolerance=1e-4):
    """Check against eager; return the report and the explanation."""
    got, wanted = ([np.copy(array) for array in arrays] for _ in range(2))
    kernel.eager(*wanted)
    program = kernel.compile(*got)
    report = program(*got)
    for a, b in zip(got, wanted):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
    return report, program.explain()


def launches(report):
    return [launch["blocks"] for launch in report.to_dict()["launches"]]


@tile.kernel
def softmax(X, Out, AXIS: tile.Const = -1):
    e = tile.exp(X - tile.max(X, axis=AXIS, keepdims=True))
    Out[...] = e / tile.sum(e, axis=AXIS, keepdims=True)


@pytest.mark.parametrize("shape, axis", [((3, 70, 101), -1), ((500, 90), 0), ((2, 40000), 1)])
def test_softmax_moves_each_byte_once(shape, axis):
    x = tile.Spec(shape, np.float32)
    report = softmax.compile(x, x, AXIS=axis).estimate()
    assert report.bytes("GM", "UB") == report.bytes("UB", "GM") == 4 * np.prod(shape)


def test_few_long_rows_are_shared_between_cores():
    x = normal(2, 100_003)
    report, said = run(softmax, x, x, tolerance=1e-7)
    assert min(launches(report)) > 40
    assert report.bytes("GM", "UB") < 3.02 * x.nbytes
    assert "rows do not fit UB" in said
    assert "tile.max(X, axis=AXIS" in said


def test_many_long_rows_are_walked_in_one_kernel():
    x = tile.Spec((96, 100_000), np.float32)
    program = softmax.compile(x, x)
    assert len(launches(program.estimate())) == 1
    assert "loads them again" in program.explain()


def test_outputs_that_share_work_share_a_kernel():
    @tile.kernel
    def add_norm(X, Residual, Out, Scale):
        Residual += X
        scale = tile.rsqrt(tile.mean(Residual * Residual, axis=1, keepdims=True))
        Scale[...] = scale
        Out[...] = Residual * scale

    x = normal(100, 300)
    report, _ = run(add_norm, x, x + 1, x, x[:, :1])
    assert len(launches(report)) == 1
    assert report.bytes("GM", "UB") == 2 * x.nbytes


def test_reshapes_split_loops_and_cost_nothing():
    @tile.kernel
    def group_centre(X, Shift, Out):
        x = (X + Shift).reshape(4, 3, -1)
        Out[...] = (x - tile.mean(x, axis=2, keepdims=True)).reshape(X.shape) * Shift

    x = normal(4, 12, 200)
    report, _ = run(group_centre, x, normal(12, 1), x)
    assert len(launches(report)) == 1
    assert report.bytes("GM", "UB") < 1.1 * x.nbytes


def test_prologue_and_epilogue_join_the_product():
    @tile.kernel
    def layer(X, W, Bias, Out):
        Out[...] = tile.tanh(tile.abs(X) @ W.T + Bias)

    report, said = run(layer, normal(70, 50), normal(33, 50), normal(33), normal(70, 33))
    assert len(launches(report)) == 1
    assert "fused: abs, matmul, add, tanh" in said


def test_intermediates_reuse_the_workspace():
    @tile.kernel
    def chain(X, W, Out):
        x = X[...]
        for _ in range(5):
            x = tile.tanh(x @ W)
        Out[...] = x

    x, w = normal(40, 32), normal(32, 32) / 6
    report, said = run(chain, x, w, x)
    assert len(launches(report)) == said.count("cut:") + 1 == 5
    text = chain.compile(x, w, x).mlir("hfusion")
    assert "workspace1" in text
    assert "workspace2" not in text
    vendor_verifies(text, "a2")


def test_long_contraction_is_shared_between_cores():
    @tile.kernel
    def gram(X, Out):
        Out[...] = X.T @ X / len(X)

    report, said = run(gram, normal(30_001, 8), normal(8, 8))
    assert launches(report)[0] == 24
    assert "divide the inner axis" in said


def test_input_is_saved_before_it_is_overwritten():
    @tile.kernel
    def symmetrise(X):
        X[...] = X + X.T

    assert "overwritten" in run(symmetrise, normal(200, 200))[1]


def test_argmax_and_scan_of_long_rows():
    @tile.kernel
    def both(X, Counts, Where, Totals):
        Where[...] = tile.argmax(X, axis=1)
        Totals[...] = tile.cumsum(Counts, axis=1)

    x = normal(3, 70_000).round()
    x[1, 50_000] = np.nan
    counts = (x > 0).astype(np.int32)
    run(both, x, counts, np.zeros(3, np.int32), counts, tolerance=0)


def test_empty_tensors():
    @tile.kernel
    def total(X, Doubled, Sums):
        Doubled[...] = X * 2
        Sums[...] = tile.sum(X, axis=0)

    run(total, normal(0, 5), normal(0, 5), normal(5))


def test_whole_tensors_around_a_grid():
    @tile.kernel
    def mixed(X, Y, Out):
        Y[...] = tile.tanh(X @ X) @ X
        for m in tile.grid(len(X), 8):
            Out[m, :] = Y[m, :] + 1

    x = normal(20, 20)
    assert "tiled by its author" in run(mixed, x, x, x)[1]


def test_control_flow_runs_as_one_block():
    @tile.kernel
    def guarded(X, Out):
        if X[0] > 0:
            Out[...] = X * 2

    report, said = run(guarded, np.ones(64, np.float32), normal(64))
    assert launches(report) == [1]
    assert "runs as one block" in said
    assert "if X[0] > 0" in said


def test_overflow_says_why_nothing_was_tiled():
    @tile.kernel
    def scatter(X, Rows, Out):
        Out[Rows[...]] = X

    x = tile.Spec((3000, 100), np.float32)
    with pytest.raises(tile.CapacityError, match="runs as one block, because it holds"):
        scatter.compile(x, tile.Spec((3000,), np.int32), x)


@pytest.mark.needs("vendor")
def test_vendor_backend_takes_the_tiles():
    x, out = normal(300, 1000), normal(300, 1000)
    softmax(x, out, options=tile.Options(backend="bishengir"))
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
