"""The unsigned, four-bit and scale types, against NumPy and ml_dtypes; and the scaled product."""

import operator

import ml_dtypes
import numpy as np
import pytest
from support import TARGETS, assert_close, by_rows, integers, matches_eager, normal, vendor_verifies

import tilelang_ascend as tile

f16, f32 = np.float16, np.float32
int4, fp4, e8m0 = ml_dtypes.int4, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run(function, x, y, dtype, target, shape=None):
    out = np.zeros(shape or x.shape, dtype)
    matches_eager(by_rows, x, y, out, F=function, target=target, tolerance=0)
    return out


@pytest.mark.parametrize(
    "dtype, target", [(np.uint16, "950"), (np.uint32, "a2"), (np.uint32, "950")]
)
def test_unsigned_operators(dtype, target):
    x, y = (integers(dtype, 1, np.iinfo(dtype).max, 9, 20, seed=seed) for seed in range(2))
    names = ["add", "sub", "mul", "floordiv", "mod", "xor", "lt", "ge"]

    def everything(m, x, y):
        parts = [getattr(operator, name)(x, y) for name in names]
        parts += [x >> 3, x << 5, x >> (y & 15), -x, ~x, m.maximum(x, y), m.where(x > y, x, 7)]
        parts += [
            x.astype(f32) > 2**31,
            x - x.max(1, keepdims=True),
            x + (x.argmin(1) > 9)[:, None],
        ]
        return m.concatenate([part.astype(np.int64) for part in parts], 1)

    expected = everything(np, x, y)
    found = run(lambda x, y: everything(tile, x, y), x, y, np.int64, target, expected.shape)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype, most", [(np.uint16, 2**16 - 1), (np.uint32, 2**32 - 1), (int4, 7)])
def test_floats_saturate(dtype, most):
    x = np.array([[np.nan, -1e20, 1e20, 2.9, 0, 3]], f32)
    found = run(lambda x, y: x, x, x, dtype, "a2").astype(np.int64)
    assert found.tolist() == [[0, -8 * (dtype is int4), most, 2, 0, 3]]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype, codes", [(int4, 16), (fp4, 16), (e8m0, 256)])
def test_every_code_is_decoded(dtype, codes, target):
    x = np.arange(codes, dtype=np.uint8).view(dtype).reshape(2, -1)
    found = run(lambda x, y: x, x, x, f32, target)
    assert found.tobytes() == x.astype(f32).tobytes() or dtype is e8m0
    assert_close(found, x.astype(f32))
    vendor_verifies(by_rows.compile(x, x, found, F=operator.add, target=target).mlir(), target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [fp4, e8m0])
def test_encoding_rounds_as_ml_dtypes_does(dtype, target):
    marks = np.arange(2**13, dtype=np.uint32) << 19  # every tie is among these
    x = np.stack([marks, marks + 1, marks - 1], 1).view(f32).reshape(-1, 96)
    x = np.nan_to_num(x, posinf=np.inf, neginf=-np.inf) if dtype is fp4 else x
    found = run(lambda x, y: x, x, x, dtype, target)
    np.testing.assert_array_equal(found.view(np.uint8), x.astype(dtype).view(np.uint8))


@pytest.mark.parametrize("mode, whole", [("floor", np.floor), ("ceil", np.ceil)])
def test_a_scale_can_round_either_way(mode, whole):
    x = np.array([[1, 1.01, 1.99, 3e-20, 5e30, 2.0**-127, 1.2 * 2.0**-127, 2.0**-126]], f32)
    found = run(lambda x, y: x.astype(e8m0, mode), x, x, f32, "a2")
    assert_close(found, 2 ** whole(np.log2(x.astype(float))))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("transposed", [False, True])
def test_four_bits_are_packed_in_the_traffic(target, transposed):
    x, y = (integers(np.int8, -8, 8, 24, 37, seed=seed).astype(int4) for seed in range(2))
    x, out = np.asfortranarray(x) if transposed else x, np.zeros((24, 37), int4)
    report = matches_eager(by_rows, x, y, out, F=lambda x, y: x * y + 3, target=target)
    assert_close(out, (x.astype(np.int8) * y.astype(np.int8) + 3).astype(int4))
    assert (report.bytes("GM", "UB"), report.bytes("UB", "GM")) == (x.size, x.size // 2)


def test_bytes_can_be_viewed_as_pairs():
    x = integers(np.uint8, 0, 256, 11, 6)
    pairs = np.stack([x & 15, x >> 4], -1).reshape(11, 12)
    assert_close(run(lambda x, y: x.view(int4), x, x, f32, "a2", (11, 12)), pairs.view(int4))
    assert_close(run(lambda x, y: x.view(fp4).view(np.uint8), x, x, np.uint8, "950"), x)


def test_rows_of_four_bits_can_be_gathered():
    @tile.kernel
    def lookup(Table, Ids, Out):
        for i in tile.grid(Ids.shape[0], 8):
            Out[i] = Table[Ids[i]]

    table, ids = normal(fp4, 30, 50), integers(np.int32, 0, 30, 19)
    for target in TARGETS:
        lookup(table, ids, out := np.zeros((19, 50), f16), target=target)
        assert_close(out, table[ids])


@pytest.mark.parametrize(
    "source, target, error, message",
    [
        (np.s_[:, 1:5], np.s_[:, :4], tile.AccessError, "start at an even position"),
        (np.s_[:, ::2], np.s_[:, :4], tile.AccessError, "must be contiguous"),
        (np.s_[:, :3], np.s_[:, :3], tile.CompileError, "written in whole bytes"),
        (np.s_[0, 0], np.s_[:, :4], tile.CompileError, "no address of its own"),
    ],
)
def test_half_a_byte_cannot_be_moved(source, target, error, message):
    @tile.kernel
    def move(X, Out):
        for _ in tile.grid(1):
            Out[target] = X[source]

    with pytest.raises(error, match=message):
        move(np.zeros((4, 8), int4), np.zeros((4, 8), int4))


@tile.kernel
def product(A, B, C):
    for m, n in tile.grid(C.shape, (32, 64)):
        total = tile.zeros((m, n), tile.int32)
        for k in tile.steps(A.shape[1], 128):
            total += A[m, k] @ B[k, n]
        C[m, n] = total


@pytest.mark.parametrize("target, on_the_cube", [("a2", True), ("950", False)])
def test_an_int4_product_is_native_or_widened(target, on_the_cube):
    a, b = integers(np.int8, -8, 8, 40, 200), integers(np.int8, -8, 8, 70, 200).T
    c = np.zeros((40, 70), np.int32)
    report = matches_eager(product, a.astype(int4), b.astype(int4), c, target=target)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b)
    assert (report.bytes("GM", "UB") == 0) == on_the_cube
    said = product.compile(a.astype(int4), b.astype(int4), c, target=target).explain()
    assert ('the target "a2" or "a3" has it' in said) != on_the_cube


def test_a_copy_by_hand_cannot_write_half_a_byte():
    @tile.kernel
    def move(X, Out):
        for _ in tile.grid(1):
            tile.copy(X[:, :3], Out[:, :3])

    with pytest.raises(tile.CompileError, match="written in whole bytes"):
        move(np.zeros((4, 8), int4), np.zeros((4, 8), int4))


@pytest.mark.needs("vendor")
@pytest.mark.parametrize("route", ["hfusion", "hivm"])
def test_huaweis_routes_refuse_four_bit_arrays_by_name(route):
    x = tile.Spec((16, 64), int4)
    program = by_rows.compile(x, x, tile.Spec((16, 64), f16), F=operator.add)
    with pytest.raises(tile.CompileError, match=r"(?s)four-bit arrays.*X\[m\]"):
        program.export(route)


def test_an_odd_slice_of_a_tile_reaches_the_cube():
    @tile.kernel
    def thirds(A, B, C):
        for n in tile.grid(9, 3):
            C[:, n] = A[:] @ B[:][:, n]

    a, b = (integers(np.int8, -8, 8, *shape).astype(int4) for shape in [(20, 32), (32, 9)])
    matches_eager(thirds, a, b, np.zeros((20, 9), np.int32))
