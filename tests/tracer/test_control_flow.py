"""Loops, branches, helpers and closures give what eager Python gives."""

import subprocess
import sys

import numpy as np
import pytest
from support import TARGETS, assert_close, integers, matches_eager, normal

import tilelang_ascend as tile

KERNELS = []


def case(function):
    """Each takes X [45, 32] float32, N [45] int32 from 0 to 5, and Out like X."""
    KERNELS.append(tile.kernel(function))
    return KERNELS[-1]


@case
def trip_count_from_data(X, N, Out):
    for m in tile.grid(45, 4):
        a, b = X[m, :], tile.zeros((m, 32))
        for _ in range(N[m.start]):
            a, b = b + 1, a
        Out[m, :] = a - b


@case
def while_on_a_reduction(X, N, Out):
    for m in tile.grid(45, 4):
        x, halvings = X[m, :] * 50, 0
        while tile.max(tile.abs(x)) > 1:
            x = x / 2
            halvings += 1
        Out[m, :] = x + halvings


@case
def break_and_continue(X, N, Out):
    for row in tile.grid(45):
        total = 0
        for other in range(45):
            if N[other] == 0:
                continue
            if other > row and N[other] == N[row]:
                break
            total = total + X[other, :]
        else:
            total = -total
        Out[row, :] = total


def sign(value):
    if value > 3:
        return 1
    if value < 2:
        return -1.5
    return 0


def first_above(N, limit):
    for at in range(N.shape[0]):
        if N[at] > limit:
            return at
    return -1


@case
def early_returns(X, N, Out):
    for row in tile.grid(45):
        Out[row, :] = X[row, :] * sign(N[row]) + first_above(N, N[row])


def add_into(total, part):
    total += part


@case
def updates_in_place_reach_every_name(X, N, Out):
    for m in tile.grid(45, 8):
        total = tile.zeros((m, 8))
        alias = total
        for n in tile.steps(32, 8):
            if N[n.index] > 1:
                add_into(total, X[m, n])
        Out[m, :8] = alias


@case
def reading_gives_a_value(X, N, Out):
    for m in tile.grid(45, 8):
        Out[m, :] = X[m, :]
        before = Out[m, :]
        Out[m, :] = 5
        Out[m, :] += before


@case
def python_containers_unroll(X, N, Out):
    for m in tile.grid(45, 8):
        weights, parts = (1, 2, 3, 4), []
        for k in range(4):
            parts.append(X[m, k * 8 : k * 8 + 8] * weights[k])
        Out[m, 8:16] = sum(part for part in parts if part is not None)


@case
def constants_from_loops(X, N, Out):
    block = 1
    while block < 5:
        block *= 2
    for m in tile.grid(45, block):
        double = lambda x: x * 2  # noqa: E731
        Out[m, :] = double(X[m, :]) if N[m.start] > 2 and m.index < 4 else X[m, :]


@case
def last_value_of_a_loop(X, N, Out):
    for m in tile.grid(45, 8):
        for n in tile.steps(32, 16):
            last = X[m, n]
        Out[m, :16] = last


@case
def a_name_is_used_again_for_an_edge_tile(X, N, Out):
    for m in tile.grid(45, 8):
        x = X[m, :16]
        Out[m, :16] = x
        for n in tile.steps(27, 16):
            x = X[m, n]
            Out[m, n] += x


@case
def a_column_from_data_is_broadcast(X, N, Out):
    for m in tile.grid(45, 8):
        at = N[m.start]
        Out[m, :] = X[m, :] - X[m, at : at + 1]


@case
def jumps_in_the_else_of_a_loop(X, N, Out):
    for row in tile.grid(45):
        x = X[row, :]
        for i in range(4):
            for j in range(3):
                if j + i == N[row]:
                    break
                x = x + 1
            else:
                if i == 0:
                    continue
                break
            x = x * 2
        Out[row, :] = x


@case
def pages_from_data(X, N, Out):
    for row in tile.grid(45):
        Out[row, :4] = X[row, N[row] * 4 : (N[row] + 1) * 4] + tile.arange(4)


@case
def slices_from_data(X, N, Out):
    for row in tile.grid(45):
        start = N[row]
        Out[row, :16] = X[row, start : start + 16] + tile.arange(16)
        for n in tile.steps(start + 20, 8, start=16):
            Out[row, n] = tile.sum(X[row, n])


@case
def two_grids_in_order(X, N, Out):
    scratch = tile.alloc(X.shape, tile.float32, tile.GM)
    for m in tile.grid(45, 8):
        scratch[m, :] = X[m, :] + 1
    for _ in range(2):
        for n in tile.grid(32, 8):
            Out[:, n] += scratch[:, n] * tile.sum(scratch[:, :8], axis=1, keepdims=True)


@case
def products_that_may_not_happen(X, N, Out):
    for m in tile.grid(45, 16):
        acc = tile.zeros((m, 32))
        for k in range(N[m.index]):
            if N[k] > 2:
                acc += X[m, :] @ X[:32, :]
        Out[m, :] = acc


@case
def a_vector_result_steers_the_cube(X, N, Out):
    for m in tile.grid(45, 16):
        x = X[m, :]
        for _ in range(3):
            if tile.sum(x) > 0:
                x = x @ X[:32, :] / 8
        Out[m, :] = x


@case
def a_product_with_a_start(X, N, Out):
    for m in tile.grid(45, 16):
        acc = X[m, :]
        for k in tile.steps(32, 16):
            acc += X[m, k] @ X[k, :]
        Out[m, :] = acc


@case
def threads_with_their_own_loops(X, N, Out):
    for m in tile.grid(45, 16):
        for row in tile.threads(m):
            total = 0.0
            for column in range(N[row]):
                total += X[row, column]
            Out[row, 0] = total


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.__name__)
def test_compiled_equals_eager(kernel, target):
    x, out = normal(np.float32, 45, 32), np.zeros((45, 32), np.float32)
    matches_eager(kernel, x, integers(np.int32, 0, 6, 45), out, tolerance=2e-4, target=target)
    assert out.any()


def test_a_grid_of_run_time_extent():
    @tile.kernel
    def first(X, Out, count):
        for i in tile.grid(count, 4):
            Out[i] = X[i]

    x = normal(np.float32, 500)
    for count in (0, 7, 499):
        out = np.zeros_like(x)
        first(x, out, count)
        assert_close(out, np.where(np.arange(500) < count, x, 0))


def test_a_changed_closure_recompiles():
    factor = 2

    @tile.kernel
    def scale(X, Out):
        for i in tile.grid(X.shape[0], 8):
            Out[i] = X[i] * factor

    x, out = normal(np.float32, 20), np.zeros(20, np.float32)
    for factor in (2, 3):
        scale(x, out)
        assert_close(out, x * factor)


@pytest.mark.needs("dev")
def test_kernels_in_a_notebook_cell():
    cell = (
        "import numpy as np, tilelang_ascend as tile\n"
        "@tile.kernel\ndef ones(Out):\n    for i in tile.grid(5, 2):\n        Out[i] = 1\n"
        "out = np.zeros(5, np.int32)\nprint(ones(out)._repr_html_()[:7], out.sum())"
    )
    script = f"import IPython; IPython.InteractiveShell.instance().run_cell({cell!r})"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "<iframe 5" in done.stdout


@tile.kernel
def scaled_total(X, Scale, Total, Flags):
    scale = Scale[()]
    for a, b, c, n in tile.grid(X.shape, (None, None, None, 4)):
        x = X[a, b, c, n]
        tile.atomic_add(Total, ..., tile.sum(x) * scale)
        Flags[a, b, c, n] = Flags[a, b, c, n] ^ (x > 0)


def test_four_grid_axes_and_arrays_of_no_axes():
    x = integers(np.int32, -9, 9, 2, 3, 2, 7)
    total = np.zeros((), np.int32)
    matches_eager(scaled_total, x, np.array(3, np.int32), total, x % 2 == 0)
    assert total == 3 * x.sum()


@tile.kernel
def sparse_rows(Starts, Columns, Values, X, Out):
    for row in tile.grid(Out.shape[0]):
        total = tile.zeros((X.shape[1],))
        for k in tile.steps(Starts[row + 1], 4, start=Starts[row]):
            total += tile.sum(X[Columns[k], :] * Values[k][:, None], axis=0)
        Out[row, :] = total


@pytest.mark.parametrize("target", TARGETS)
def test_spans_from_data(target):
    starts = np.array([0, 5, 5, 6, 19], np.int64)
    inputs = starts, integers(np.int32, 0, 9, 19), normal(np.float32, 19), normal(np.float32, 9, 5)
    matches_eager(sparse_rows, *inputs, np.ones((4, 5), np.float32), target=target)


@tile.kernel
def two_layers(X, Up, Down, Out, Ids):
    for m in tile.grid(Ids.shape[0], 24):
        hidden = tile.maximum(X[Ids[m], :] @ Up[:, :], 0).astype(X.dtype)
        again = (hidden @ Down[:, :]).astype(X.dtype)
        Out[:, m] = (again.T @ hidden[:, :24])[:, :1] + again.T


@pytest.mark.parametrize("target", TARGETS)
def test_products_of_gathers_and_of_products(target):
    x, up, down = (normal(np.float16, *shape) / 4 for shape in ((9, 20), (20, 40), (40, 12)))
    out, ids = np.zeros((12, 50), np.float32), integers(np.int32, 0, 9, 50)
    matches_eager(two_layers, x, up, down, out, ids, tolerance=5e-3, target=target)
