"""Each finding has a failing kernel beside a passing twin, which differ in `OK`."""

import numpy as np
import pytest
from support import assert_close, by_rows, normal

import tilelang_ascend as tile

f32 = np.float32
TWINS = []


def twin(kind, message, sync="manual", target="a2"):
    """The kernel takes X and Out, both [64, 64] float32."""

    def register(function):
        kernel = tile.kernel(sync=sync)(function)
        TWINS.append(pytest.param(kernel, kind, message, target, id=function.__name__))
        return kernel

    return register


def flag(source, target, event=0):
    tile.set_flag(source, target, event)
    tile.wait_flag(source, target, event)


def ub(*shape, dtype=f32, address=None):
    return tile.alloc(shape, dtype, tile.UB, address)


@twin(tile.RaceError, r'MTE2 writes bytes 0 to 255 of UB.*MTE3 reads.*set_flag\("MTE2", "MTE3"')
def between_pipes(X, Out, OK: tile.Const):
    x = ub(64)
    tile.copy(X[0], x)
    if OK:
        flag("MTE2", "MTE3")
    tile.copy(x, Out[0])


@twin(tile.RaceError, r'barrier\("V"\)')
def on_the_vector_pipe(X, Out, OK: tile.Const):
    x, y = ub(64), ub(64)
    x[:] = 1
    if OK:
        tile.barrier("V")
    y[:] = x * x + 1
    flag("V", "MTE3")
    tile.copy(y, Out[0])


@twin(tile.RaceError, "MTE3 reads.*MTE2 writes")
def around_a_loop(X, Out, OK: tile.Const):
    x = ub(64)
    for row in range(3):
        tile.copy(X[row], x)
        flag("MTE2", "MTE3")
        tile.copy(x, Out[row])
        if OK:
            flag("MTE3", "MTE2")


@twin(tile.RaceError, "bytes 224 to 255 of UB")
def through_a_reused_address(X, Out, OK: tile.Const):
    x, y = ub(64, address=0), ub(64, address=256 if OK else 224)
    tile.copy(X[0], x)
    y[:] = 1


@twin(tile.RaceError, "of `Out`.*block 1")
def interleaved_blocks(X, Out, OK: tile.Const):
    for block in tile.grid(2):
        x = ub(64, 32)
        tile.copy(X[:, :32], x)
        flag("MTE2", "MTE3")
        tile.copy(x, Out[:, block * (32 if OK else 31) :][:, :32])


@twin(tile.RaceError, "pipe MTE2 writes.*pipe S reads")
def before_a_scalar_read(X, Out, OK: tile.Const):
    x, y = ub(64), ub(64)
    tile.copy(X[0], x)
    if OK:
        flag("MTE2", "S")
    y[:] = x[3]


@twin(tile.RaceError, "Vector core 0.*Vector core 1")
def between_vector_cores(X, Out, OK: tile.Const):
    for core in tile.vector_cores():
        x = ub(64)
        x[:] = core
        flag("V", "MTE3")
        tile.copy(x, Out[core if OK else 0])


def product_to(shared, X):
    a, b = (tile.alloc((64, 64), f32, tile.L1) for _ in range(2))
    c = tile.alloc((64, 64), f32, tile.L0C)
    tile.copy(X, a)
    tile.copy(X, b)
    flag("MTE2", "MTE1")
    c[...] = a @ b
    flag("M", "FIX")
    tile.copy(c, shared)


@twin(tile.RaceError, "FIX of the Cube core.*MTE2 of Vector core 0.*set_cross_flag")
def between_cube_and_vector(X, Out, OK: tile.Const):
    for _ in tile.grid(1):
        shared, x = tile.alloc((64, 64), f32, tile.GM), ub(64, 64)
        with tile.cube():
            product_to(shared, X)
            tile.set_cross_flag("FIX" if OK else "MTE2", 0)
        with tile.vector():
            tile.wait_cross_flag(0)
            tile.copy(shared, x)
            flag("MTE2", "MTE3")
            tile.copy(x, Out)


@twin(tile.RaceError, r'barrier\("M"\)')
def small_products(X, Out, OK: tile.Const):
    size = 64 if OK else 48
    a, b, c = (tile.alloc((size, size), f32, m) for m in (tile.L0A, tile.L0B, tile.L0C))
    tile.copy(X[:size, :size], a)
    tile.copy(X[:size, :size], b)
    flag("MTE2", "M")
    c[...] = a @ b
    c += a @ b


@twin(tile.RaceError, "of block", sync="auto")
def across_a_missing_barrier(X, Out, OK: tile.Const):
    for block in tile.grid(8):
        Out[block] = X[block]
        if OK:
            tile.sync_all()
        Out[8 + block] = Out[7 - block]


@twin(tile.SyncError, "all 49 blocks.*48 at a time", sync="auto")
def a_barrier_over_too_many_blocks(X, Out, OK: tile.Const):
    for block in tile.grid(48 if OK else 49):
        tile.sync_all()
        Out[block] = 1


@twin(tile.SyncError, "deadlock.*pipe V.*flag 1 from MTE2 to V")
def a_wait_with_no_set(X, Out, OK: tile.Const):
    tile.set_flag("MTE2", "V", 1 if OK else 0)
    tile.wait_flag("MTE2", "V", 1)


@twin(tile.SyncError, "deadlock")
def pipes_that_wait_for_each_other(X, Out, OK: tile.Const):
    tile.wait_flag("MTE2", "V", 0)  # issued early is fine: it only holds up V
    if not OK:
        tile.wait_flag("V", "MTE2", 0)
    tile.set_flag("MTE2", "V", 0)
    if not OK:
        tile.set_flag("V", "MTE2", 0)


@twin(tile.SyncError, "the Cube core of block 0 waits for cross-core flag 1; Vector core 0")
def cores_that_wait_for_each_other(X, Out, OK: tile.Const):
    with tile.cube():
        if OK:
            tile.set_cross_flag("FIX", 0)
        tile.wait_cross_flag(1)
    with tile.vector():
        tile.wait_cross_flag(0)
        tile.set_cross_flag("MTE3", 1)


@twin(tile.SyncError, "set twice")
def a_flag_set_twice(X, Out, OK: tile.Const):
    for action in (tile.set_flag, tile.wait_flag):
        action("MTE2", "V", 0)
        action("MTE2", "V", int(OK))


@twin(tile.SyncError, "left set")
def a_flag_left_set(X, Out, OK: tile.Const):
    tile.set_flag("V", "MTE2", 0)
    if OK:
        tile.wait_flag("V", "MTE2", 0)


@twin(tile.SyncError, "event id 8")
def an_id_out_of_range(X, Out, OK: tile.Const):
    flag("MTE2", "V", 7 if OK else 8)


@twin(tile.SyncError, "counter overflow")
def counter_overflow(X, Out, OK: tile.Const):
    for _ in range(15 if OK else 16):
        with tile.cube():
            tile.set_cross_flag("FIX", 0)
        with tile.vector():
            tile.wait_cross_flag(0)


@twin(tile.AccessError, "index 64 is outside axis 1 of `X`, whose size is 64", sync="auto")
def a_gather_past_a_row(X, Out, OK: tile.Const):
    for _ in tile.grid(1):
        Out[0] = X[0, tile.arange(64) + (0 if OK else 1)]


@twin(tile.AccessError, "index 2 is outside axis 0 of a buffer in UB")
def a_slot_that_is_not_there(X, Out, OK: tile.Const):
    x = ub(2, 64)
    for slot in range(2 if OK else 3):
        tile.copy(X[slot], x[slot])


@twin(tile.AccessError, "starts at byte 4 of UB")
def a_misaligned_start(X, Out, OK: tile.Const):
    start = 8 if OK else 1
    tile.copy(X[0, :8], ub(64)[start : start + 8])


@twin(tile.AccessError, "rows are 16 bytes apart")
def misaligned_rows(X, Out, OK: tile.Const):
    width = 8 if OK else 4
    tile.copy(X[:4, :width], ub(4, width, address=0))


@twin(tile.AccessError, "never written.*reach `Out`", sync="auto")
def unwritten_integers(X, Out, OK: tile.Const):
    for _ in tile.grid(1):
        x = ub(64, dtype=tile.int32)
        x[:56] = 1
        doubled = x * 2  # the padding is computed on, which is fine until it is stored
        Out[0] = tile.where(tile.arange(64) < (56 if OK else 57), doubled, 0)


@twin(tile.AccessError, "never written.*reach a branch", sync="auto")
def an_unwritten_condition(X, Out, OK: tile.Const):
    for _ in tile.grid(1):
        x = ub(8, dtype=tile.int32)
        x[0] = 1
        if x[0 if OK else 1] + 1 > 0:
            Out[0] = 1


@twin(tile.AccessError, "never written.*reach an address", sync="auto")
def an_unwritten_index(X, Out, OK: tile.Const):
    for _ in tile.grid(1):
        x = ub(8, dtype=tile.int32)
        x[0] = 1
        Out[0] = X[x[0 if OK else 1]]


@twin(tile.AccessError, "never written", sync="auto")
def what_an_earlier_iteration_left(X, Out, OK: tile.Const):
    for _ in tile.grid(1):
        for row in range(4):
            x = ub(64)
            if OK or row == 0:
                x[:] = X[row]
            Out[row] = x


@pytest.mark.parametrize(("kernel", "kind", "message", "target"), TWINS)
def test_twins(kernel, kind, message, target):
    x, out = normal(f32, 64, 64), np.zeros((64, 64), f32)
    for _ in range(2):  # a second run must not pass on a remembered verdict
        with pytest.raises(kind, match=message) as caught:
            kernel(x, out, OK=False, target=target)
        assert __file__ in str(caught.value) and not out.any()
    assert not kernel(x, out, OK=True, target=target).findings


def test_the_950_needs_no_vector_barrier():
    out = np.zeros((64, 64), f32)
    on_the_vector_pipe(normal(f32, 64, 64), out, OK=False, target="950")
    assert_close(out[0], np.full(64, 2))


@tile.kernel(sync="manual")
def several_faults(X, Out):
    for row in tile.grid(60):
        x = ub(64)
        tile.copy(X[row * 2], x)
        tile.copy(x, Out[row])
        tile.set_flag("V", "MTE2", 0)


def test_warn_reports_each_distinct_finding_and_goes_on():
    x, out = normal(f32, 64, 64), np.zeros((64, 64), f32)
    with pytest.warns(RuntimeWarning) as warnings:
        report = several_faults(x, out, options=tile.Options(checks="warn"))
    kinds = [type(finding) for finding in report.findings]
    assert set(kinds) >= {tile.AccessError, tile.RaceError, tile.SyncError}
    assert kinds.count(tile.RaceError) == 1 and len(warnings) == len(kinds)
    assert_close(out[:32], x[::2])


def test_checks_can_be_turned_off():
    x, out = normal(f32, 64, 64), np.zeros((64, 64), f32)
    between_pipes(x, out, OK=False, options=tile.Options(checks=False))
    assert_close(out[0], x[0])


@pytest.mark.parametrize("odd_one", [None, 12345])
def test_a_large_output_is_restored_whether_or_not_it_held_one_value(odd_one):
    @tile.kernel
    def fills_and_races(Out):
        for i in tile.grid(Out.shape[0], 4096):
            Out[i] = 1
            Out[0] = i.index

    out = np.full(2**17, -0.0, f32)
    out[odd_one or slice(0)] = 0.0
    before = out.tobytes()
    with pytest.raises(tile.RaceError):
        fills_and_races(out)
    assert out.tobytes() == before


def test_an_interrupted_launch_changes_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    x, out = normal(f32, 64, 64), np.zeros((64, 64), f32)
    monkeypatch.setattr(tile.Program, "_announce", interrupt)
    with pytest.raises(KeyboardInterrupt):
        between_pipes(x, out, OK=True)
    assert not out.any()


def risky(x, y):
    safe = tile.where(x > 100, float("-inf"), x)
    return tile.sqrt(safe) + 1 / y


@pytest.mark.parametrize("target", ["a2", "950"])
@pytest.mark.parametrize(("x", "y", "message"), [(-1, 1, "vsqrt.*NaN"), (1, 0, "vdiv.*infinity")])
def test_the_first_op_to_produce_nan_is_named(x, y, message, target):
    good, options = np.ones((9, 5), f32), tile.Options(nan_check=True)
    by_rows(good, good, good * 0, F=risky, options=options, target=target)
    with pytest.raises(tile.CheckError, match=message):
        by_rows(good * x, good * y, good * 0, F=risky, options=options, target=target)


def test_print_shows_a_chosen_block(capsys):
    @tile.kernel
    def shows(X):
        for i in tile.grid(X.shape[0], 4):
            tile.print('a "tile"', X[i] * 2, "from", i.start, block=2)

    shows(np.arange(11, dtype=np.int32))
    assert capsys.readouterr().out == 'a "tile" [16 18 20]\nfrom 8\n'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("f32", "bf16", "no bfloat16 vector arithmetic"),
        ("<ub>", "<ca>", "no path from GM to L0A|L0A"),
    ],
)
def test_types_and_paths_that_the_chip_lacks(old, new, message, tmp_path):
    x = np.ones((8, 16), f32)
    text = by_rows.compile(x, x, x, F=lambda x, y: x + y).mlir("hivm")
    (tmp_path / "edited.mlir").write_text(text.replace(old, new))
    x = x.astype(tile.bfloat16) if new == "bf16" else x
    with pytest.raises(tile.AccessError, match=message):
        tile.load(tmp_path / "edited.mlir")(x, x, x * 0)
