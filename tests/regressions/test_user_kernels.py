"""Faults that kernel authors have met in other tools. Each test starts from the reported case."""

import ml_dtypes
import numpy as np
import pytest
from add import add
from add_by_hand import add_by_hand
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matmul import matmul
from softmax import softmax
from support import ALL_TARGETS, TARGETS, assert_close, by_rows, integers, normal

import tilelang_ascend as tile

f16, f32, bf16 = tile.float16, tile.float32, tile.bfloat16
few = settings(max_examples=12)
sizes, targets = st.integers(1, 70), st.sampled_from(ALL_TARGETS)
types = st.sampled_from([f32, f16, bf16, tile.int8, tile.int16, tile.int64])


def applied(function, x, like, target="a2", **consts):
    out = np.zeros_like(like)
    by_rows(x, x, out, F=function, target=target, **consts)
    return out


@tile.kernel
def in_blocks(X, Out, F: tile.Const, BLOCKS: tile.Const):
    for index in tile.grid(X.shape, BLOCKS):
        Out[index] = F(X[index])


@few
@example(13243, 1024, "a2")
@given(st.integers(0, 3000), st.integers(1, 300), targets)
def test_a_short_last_tile(size, block, target):
    x, y, out = normal(f32, size), normal(f32, size, seed=1), np.ones(size, f32)
    add(x, y, out, BLOCK=block, target=target)
    assert_close(out, x + y)


@few
@example((32, 32), (4, 4), f32, "a2")
@example((2, 2, 8), (2, 2, 8), f32, "a2")
@example((4, 126), (1, 126), f32, "a2")
@example((2, 3, 126, 126), (None, None, None, 126), f32, "a2")
@given(
    st.tuples(sizes, st.integers(1, 4), sizes),
    st.tuples(sizes, st.integers(1, 4), sizes),
    types,
    targets,
)
def test_tiles_of_any_row_length_and_rank(shape, blocks, dtype, target):
    x = integers(dtype, -50, 50, *shape)
    out = np.zeros_like(x)
    in_blocks(x, out, F=lambda x: x + x, BLOCKS=blocks, target=target)
    assert_close(out, x + x)


@few
@example(2, 8, f32)
@given(sizes, sizes, types)
def test_a_loaded_column_broadcasts(rows, columns, dtype):
    x = (np.arange(rows)[:, None] + 1).astype(dtype)
    expected = np.repeat(x, columns, 1)
    assert_close(applied(lambda x, y: x, x, expected), expected)


@few
@example(1024, 100, tile.int16)
@given(sizes, sizes, st.sampled_from([tile.int8, tile.uint8, tile.int16, tile.int32, tile.bool]))
def test_bitwise_not_of_an_odd_tile(rows, columns, dtype):
    x = integers(dtype, -3, 100, rows, columns)
    assert_close(applied(lambda x, y: ~x, x, x), ~x)


@tile.kernel
def staged_at(X, Out, AT: tile.Const):
    buffer = tile.alloc((200,), X.dtype, tile.UB)
    tile.copy(X[:], buffer[AT : AT + 8])
    tile.copy(buffer[AT : AT + 8], Out[:])


@few
@example(1, f32)
@example(8, f32)
@given(st.integers(0, 40).map(lambda at: at * 4), types)
def test_an_on_chip_start_is_aligned_or_refused(at, dtype):
    x, out = np.arange(8).astype(dtype), np.zeros(8, dtype)
    if at * dtype.itemsize % 32:
        with pytest.raises(tile.AccessError, match="misaligned"):
            staged_at(x, out, AT=at)
    else:
        staged_at(x, out, AT=at)
        assert_close(out, x)


@tile.kernel
def moved_in_parts(X, Out, ROWS: tile.Const, COLUMNS: tile.Const):
    for _ in tile.grid(1):
        whole, copy = X[...], tile.zeros(X.shape, X.dtype)
        for m in tile.steps(X.shape[0], ROWS):
            for n in tile.steps(X.shape[1], COLUMNS):
                copy[m, n] = whole[m, n]
        Out[...] = copy


@few
@example(16, 16, bf16, "a2")
@given(st.integers(5, 32), st.integers(5, 32), types, targets)
def test_sub_tiles_move_within_ub(rows, columns, dtype, target):
    x, out = integers(dtype, -99, 99, 32, 32), np.zeros((32, 32), dtype)
    moved_in_parts(x, out, ROWS=rows, COLUMNS=columns, target=target)
    assert_close(out, x)


@tile.kernel
def summed(X, Out, AXIS: tile.Const):
    for _ in tile.grid(1):
        Out[...] = tile.sum(X[...], axis=AXIS)


@few
@example(16, 128, 0, "a2")
@given(sizes, sizes, st.integers(0, 1), targets)
def test_sums_along_either_axis(rows, columns, axis, target):
    x = np.tile(np.arange(columns, dtype=f16), (rows, 1))
    out = np.zeros(x.shape[1 - axis], f32)
    summed(x, out, AXIS=axis, target=target)
    assert_close(out, x.sum(axis, f32))


@tile.kernel
def silu_in_place(X):
    for _ in tile.grid(1):
        buffer = tile.alloc(X.shape, X.dtype, tile.UB)
        tile.copy(X, buffer)
        buffer[...] = buffer * tile.sigmoid(buffer)
        buffer[1:] = buffer[:-1]
        tile.copy(buffer, X)


@few
@example(64, 64, 0.0)
@given(st.integers(2, 70), sizes, st.just(1.0))
def test_a_result_may_overwrite_its_input(rows, columns, spread):
    x = (1 + spread * normal(f32, rows, columns)).astype(f16)
    expected = x.astype(f32) / (1 + np.exp(-x.astype(f32)))
    silu_in_place(x)
    assert_close(x, np.vstack([expected[:1], expected[:-1]]), 2e-3)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [f32, f16, bf16], ids=str)
def test_ties_round_to_even(dtype, target):
    x = (np.arange(-20, 20) + 0.5).astype(dtype)
    assert_close(applied(lambda x, y: tile.round(x), x, x, target), np.rint(x.astype(f32)))


@tile.kernel
def first_as(X, Out):
    for i in tile.grid(X.shape[0]):
        Out[i] = X[i].astype(Out.dtype)


@few
@example(bf16, f32)
@given(types, types)
def test_a_scalar_converts_between_any_types(source, to):
    x, out = np.array([1.5, -3]).astype(source), np.zeros(2, to)
    first_as(x, out)
    assert_close(out, x.astype(f32).astype(to))


def power(x, y):
    return x**2.5 + x


@pytest.mark.parametrize(("side", "fits"), [(96, True), (160, False)])
def test_overflow_through_a_temporary(side, fits):
    x = np.full((side, side), 4, f32)
    if fits:
        assert_close(applied(power, x, x, ROWS=side), np.full_like(x, 36), 1e-6)
    else:
        with pytest.raises(tile.CapacityError, match=r"102,400 bytes.*x\*\*2.5"):
            applied(power, x, x, ROWS=side)


@few
@example(256, 256)
@example(1, 96000)
@given(st.integers(200, 600), st.integers(32, 80).map(lambda n: n * 8))
def test_overflow_names_the_buffer_in_bytes(rows, columns):
    x = tile.Spec((rows, columns), f32)
    with pytest.raises(
        tile.CapacityError, match=f"{rows * columns * 4:,} bytes  {rows} x {columns} float32"
    ):
        by_rows.compile(x, x, x, F=lambda x, y: x, ROWS=rows)


@tile.kernel
def first_of(X, Out, count, BOUNDED: tile.Const):
    for _ in tile.grid(1):
        buffer = tile.alloc((min(count, 64) if BOUNDED else count,), X.dtype, tile.UB)
        tile.copy(X[:count], buffer)
        tile.copy(buffer, Out[:count])


@few
@example(8)
@given(st.integers(0, 64))
def test_a_buffer_of_run_time_length(count):
    x, out = np.arange(1, 65, dtype=np.int32), np.zeros(64, np.int32)
    first_of(x, out, count, BOUNDED=True)
    assert_close(out, x * (x <= count))
    with pytest.raises(tile.CompileError, match="no upper limit"):
        first_of(x, out, count, BOUNDED=False)


@tile.kernel
def total(X, Parts, Out):
    for i in tile.grid(X.shape[0], 100):
        Parts[i.index] = tile.sum(X[i])
        tile.sync_all()
        if i.index == 0:
            Out[0] = tile.sum(Parts[:])


@few
@example(48)
@given(st.integers(1, 80))
def test_a_barrier_over_all_cores_releases_or_is_reported(blocks):
    arguments = np.ones(100 * blocks, f32), np.zeros(blocks, f32), np.zeros(1, f32)
    if blocks > 48:
        with pytest.raises(tile.SyncError, match="deadlock"):
            total(*arguments)
    else:
        total(*arguments)
        assert arguments[2][0] == 100 * blocks


@tile.kernel
def shifted(X, Out, shift):
    for i in tile.grid(Out.shape[0], 16):
        for at in tile.threads(i):
            Out[at] = X[at - shift] if 0 <= at - shift < X.shape[0] else 0


@few
@example(8, "a2")
@given(st.integers(-20, 30), targets)
def test_masked_lanes_touch_no_memory(shift, target):
    x, out = np.arange(1, 9, dtype=f32), np.ones(16, f32)
    shifted(x, out, shift, target=target)
    assert_close(out, [x[at - shift] if 0 <= at - shift < 8 else 0 for at in range(16)])


@few
@example(16, bf16)
@given(sizes, st.sampled_from([f16, bf16, f32]))
def test_products_work_on_values_not_bits(side, dtype):
    ones, out = np.ones((side, side), dtype), np.zeros((side, side), f32)
    matmul(ones, ones, out)
    assert_close(out, np.full_like(out, side))


@few
@example([np.nan, 6, 8], "a2")
@given(st.lists(st.sampled_from([np.nan, np.inf, -np.inf, 1, 2]), min_size=1, max_size=70), targets)
def test_argmax_with_nan_is_the_same_in_both_modes(values, target):
    x, eager = np.array([values], f32), np.zeros(1, np.int32)
    by_rows.eager(x, x, eager, F=lambda x, y: tile.argmax(x, 1))
    assert applied(lambda x, y: tile.argmax(x, 1), x, eager, target) == eager == x.argmax()


def test_every_float16_to_float8():
    x = np.arange(65536, dtype=np.uint16).view(f16).reshape(64, -1)
    with np.errstate(all="ignore"):
        expected, inside = x.astype(ml_dtypes.float8_e5m2), abs(x) <= 57344
    out = applied(lambda x, y: x, x, expected, "950")
    assert_close(out.view(np.uint8)[inside], expected.view(np.uint8)[inside])


@few
@example(5, "a2")
@given(sizes, targets)
def test_padding_stays_out_of_softmax(columns, target):
    x, out = np.zeros((1, columns), f32), np.zeros((1, columns), f32)
    softmax(x, out, target=target)
    assert_close(out, x + 1 / columns, 1e-7)


@pytest.mark.parametrize("tiles", range(1, 8))
def test_two_slots_for_odd_and_even_trip_counts(tiles):
    x, out = normal(f32, 64 * tiles), np.zeros(64 * tiles, f32)
    add_by_hand(x, x, out, TILE=64)
    assert_close(out, 2 * x)
    x, out = normal(f32, 8 * 48 * tiles), np.zeros(8 * 48 * tiles, f32)
    add(x, x, out, BLOCK=8)
    assert_close(out, 2 * x)
