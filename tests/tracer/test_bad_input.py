"""Each mistake gets a TileError that names the cause and quotes the user's line."""

import traceback

import numpy as np
import pytest
from support import by_rows, normal

import tilelang_ascend as tile

X = normal(np.float16, 40, 48)
MISTAKES = []


def mistake(message, kind=tile.CompileError):
    """The function's last line is at fault, or the one before it."""
    return lambda function: MISTAKES.append(
        pytest.param(function, message, kind, id=function.__name__)
    )


@mistake("cannot contain `try`")
def unsupported_statement(X, Out):
    try: pass  # fmt: skip  # noqa: E701
    finally: pass  # fmt: skip  # noqa: E701


@mistake(r"shapes \(up to 16, 48\) and \(up to 16, 47\) do not broadcast")
def shapes(X, Out):
    for m in tile.grid(40, 16):
        Out[m, :] = X[m, :] + X[m, 1:]


@mistake("shapes differ.*edge")
def block_size_instead_of_span(X, Out):
    for m in tile.grid(40, 16):
        Out[m, :] = X[m, :] + tile.zeros((16, 48))


@mistake("inner sizes")
def product_shapes(X, Out):
    Out[...] = X @ X


@mistake("one type, but got float16 and float32")
def product_types(X, Out):
    Out[:, :40] = X @ X.T.astype(tile.float32)


@mistake("numpy.exp cannot run")
def numpy_call(X, Out):
    Out[...] = np.exp(X)


@mistake("no type float64")
def float64(X, Out):
    Out[...] = X.astype(np.float64)


@mistake("no float8_e4m3 type")
def fp8_on_a2(X, Out):
    for m in tile.grid(40, 16):
        Out[m] = X[m].astype(tile.float8_e4m3)


@mistake("one value is needed")
def tile_as_condition(X, Out):
    Out[...] = 1 if X > 0 else 2


@mistake("`y` is only assigned in one branch")
def half_assigned(X, Out):
    if X[0, 0] > 0:
        y = 1
    Out[0, 0] = y


@mistake("`total`.*share no variables")
def sum_across_blocks(X, Out):
    total = 0
    for m in tile.grid(40, 8):
        total += tile.sum(X[m])


@mistake("index 48 is out of bounds")
def constant_index(X, Out):
    Out[0, 48] = 1


@mistake("`missing` is not defined")
def unknown_name(X, Out):
    Out[...] = missing  # noqa: F821


@mistake("block size must be")
def zero_block(X, Out):
    tile.grid(40, 0)


@mistake("no upper limit")
def unbounded_tile(X, Out):
    for m in tile.grid(40):
        Out[m, 0] = tile.sum(tile.arange(int(X[m, 0])))


@mistake("only the result of `@`")
def impossible_pin(X, Out):
    for m in tile.grid(40, 16):
        Out[m] = tile.pin(X[m], tile.L0C)


@mistake("in L0A, which only feeds the left")
def pin_with_no_way_out(X, Out):
    for m in tile.grid(40, 16):
        Out[m] = tile.pin(X[m], tile.L0A) * 2


@mistake("no path from GM to L0C")
def path(X, Out):
    for m in tile.grid(40, 16):
        tile.copy(X[m], tile.alloc((16, 48), X.dtype, tile.L0C))


@mistake("'MTE9' is not a pipe")
def pipe(X, Out):
    tile.set_flag("MTE9", "V", 0)


@mistake("unrolled more than 4,096")
def unrolling(X, Out):
    for _ in iter(int, 1): Out[0, 0] = 1  # fmt: skip  # noqa: E701


@mistake("the limit is 16,777,216", tile.CheckError)
def long_loop(X, Out):
    for _ in range(10**12): Out[0, 0] = 1  # fmt: skip  # noqa: E701


@mistake("still running after 1,000", tile.CheckError)
def endless_loop(X, Out):
    count = X[0, 0].astype(tile.int32)
    while count != 0.5: count += 1  # fmt: skip  # noqa: E701
    Out[0, 0] = count


@mistake("an assertion failed: too big", tile.CheckError)
def assertion(X, Out):
    assert X[0, 0] > 100, "too big"


@pytest.mark.parametrize(("function", "message", "kind"), MISTAKES)
def test_mistakes(function, message, kind, monkeypatch):
    import inspect

    monkeypatch.setattr("tilelang_ascend.emulator.ops.control.MOST_WHILE_ITERATIONS", 1000)
    out = np.zeros_like(X)
    with pytest.raises(kind, match=message) as caught:
        tile.kernel(function)(X, out)
    lines = [line.strip() for line in inspect.getsource(function).splitlines()]
    assert lines[-2 if "try" in message or "still running" in message else -1] in str(caught.value)
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert sum("tilelang_ascend/" in frame.filename for frame in frames) <= 1
    assert not out.any()


def recurse(x, y):
    return recurse(x, y) + 1


def test_endless_recursion():
    with pytest.raises(tile.CompileError, match="nested too deeply") as caught:
        by_rows(X, X, np.zeros_like(X), F=recurse)
    assert 0 < str(caught.value).count("recurse(x, y)") < 10


def add(x, y):
    return x + y


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X, X, read_only(X.copy())), {}, "`Out`, which is read-only"),
        ((X, X.copy(), X), {}, "`Out`, which overlaps `X`"),
        (
            (X, X, np.lib.stride_tricks.as_strided(X.copy(), X.shape, (0, 2))),
            {},
            "overlap each other",
        ),
        ((X, X), {}, "missing a required argument: 'Out'"),
        ((X, np.ma.array(X, mask=X > 0), X.copy()), {}, "`Y` has masked elements"),
        ((X, [1], X.copy()), {}, "`Y` is a list"),
        ((X, X.astype(np.float64), X.copy()), {}, "`Y`.*float64"),
        ((X, X, tile.Spec(X.shape, X.dtype)), {}, "is a Spec"),
        ((X, X, X.copy()), {"target": "a9"}, "unknown target 'a9'"),
        ((X, X, X.copy()), {"options": "fast"}, "must be a tile.Options"),
        ((X, X, X.copy()), {"COLUMNS": 3}, "unexpected keyword argument 'COLUMNS'"),
    ],
)
def test_wrong_arguments(arguments, keywords, message):
    with pytest.raises(tile.TileError, match=message):
        by_rows(*arguments, F=add, **keywords)


def test_a_program_keeps_its_signature():
    program = by_rows.compile(X, X, X, F=add)
    with pytest.raises(tile.TileError, match=r"`Y` has shape \(39, 48\)"):
        program(X, X[1:], X.copy())
    with pytest.raises(tile.TileError, match="`X` is float32"):
        program(X.astype(np.float32), X, X.copy())


def test_overflow_lists_live_buffers_and_a_size_that_fits():
    x = tile.Spec((512, 1024), tile.float32)
    with pytest.raises(tile.CapacityError) as caught:
        by_rows.compile(x, x, x, F=add, ROWS=64)
    message = str(caught.value)
    assert message.count("262,144 bytes  64 x 1024 float32") == 2
    assert "196,608" in message and "It fits with ROWS=16." in message


def test_a_function_without_source():
    scope = {}
    exec("def ghost(Out): Out[0] = 1", scope)
    with pytest.raises(tile.CompileError, match="source of `ghost` is not available"):
        tile.kernel(scope["ghost"])(X.copy())
