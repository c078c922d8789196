"""bfloat16 and float8 on the 950, on every bit pattern, against ml_dtypes."""

import operator

import ml_dtypes
import numpy as np
import pytest
from support import normal, vendor_verifies

import tilelang_ascend as tile

f16, f32, bf16 = np.float16, np.float32, ml_dtypes.bfloat16
FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def every(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size).astype(f"u{size}").view(dtype)


def assert_same_bits(actual, expected):
    """Any NaN stands for any other."""
    nan, bits = np.isnan(expected.astype(f32)), f"u{actual.dtype.itemsize}"
    np.testing.assert_array_equal(np.isnan(actual.astype(f32)), nan)
    np.testing.assert_array_equal(actual.view(bits)[~nan], expected.view(bits)[~nan])


@tile.kernel
def apply(X, Y, Out, F: tile.Const):
    for i in tile.grid(X.shape[0], 4096):
        Out[i] = F(X[i], Y[i])


def check(function, x, y, expected):
    """Compiled and eager both give `expected`; returns the HIVM."""
    outs = np.zeros((2, len(x)), expected.dtype)
    program = apply.compile(x, y, outs[0], F=function, target="950")
    program(x, y, outs[0])
    apply.eager(x, y, outs[1], F=function)
    for out in outs:
        assert_same_bits(out, expected)
    return program.mlir("hivm")


@pytest.mark.parametrize("name", ["add", "sub", "mul", "lt", "eq"])
def test_bfloat16_arithmetic_is_native(name):
    x, function = np.tile(every(bf16), 2), getattr(operator, name)
    y = np.concatenate(
        [np.roll(every(bf16), 77), np.random.default_rng(0).permutation(every(bf16))]
    )
    if name in ("lt", "eq"):
        expected = np.where(function(x, y), x, y)
        text = check(lambda a, b: tile.where(function(a, b), a, b), x, y, expected)
    else:
        text = check(lambda a, b: function(a, b), x, y, function(x, y))
    assert "vector<128xbf16>" in text
    assert "xf32" not in text
    vendor_verifies(text, "950")


def test_each_bfloat16_op_of_a_chain_rounds():
    x, y = every(bf16), np.roll(every(bf16), 3)
    check(lambda a, b: (a * b + a) / b, x, y, (x * y + x) / y)


@pytest.mark.parametrize("narrow", [f16, bf16, *FLOAT8])
def test_a_value_that_stays_in_a_register_is_still_rounded(narrow):
    x = normal(f32, 1000)
    check(lambda a, b: a.astype(narrow).astype(f32), x, x, x.astype(narrow).astype(f32))


@pytest.mark.parametrize("narrow", FLOAT8)
@pytest.mark.parametrize("wide", [f16, bf16, f32])
def test_float8_casts_both_ways(narrow, wide):
    if wide is f32:  # every tie between neighbours, and the values on either side of it
        ties = every(bf16).astype(f32)
        x = np.concatenate(
            [ties, np.nextafter(ties, f32(np.inf)), np.nextafter(ties, f32(-np.inf))]
        )
    else:
        x = every(wide)
    text = check(lambda a, b: a.astype(narrow), x, x, x.astype(f32).astype(narrow))
    vendor_verifies(text, "950")
    small = every(narrow)
    check(lambda a, b: a.astype(wide), small, small, small.astype(f32).astype(wide))


@pytest.mark.parametrize(("narrow", "beyond"), [(FLOAT8[0], np.nan), (FLOAT8[1], np.inf)])
def test_a_float8_cast_saturates_only_after_a_clip(narrow, beyond):
    most = float(ml_dtypes.finfo(narrow).max)
    x = np.array([most, most * 1.01, most * 2, np.inf], f32)
    check(
        lambda a, b: a.astype(narrow), x, x, np.array([most, most, beyond, beyond]).astype(narrow)
    )
    check(lambda a, b: tile.clip(a, -most, most).astype(narrow), x, x, np.full(4, most, narrow))


@tile.kernel
def product(A, B, C):
    for m, n in tile.grid(C.shape, (128, 128)):
        C[m, n] = A[m, :] @ B[:, n]


@pytest.mark.parametrize("dtype", FLOAT8)
def test_float8_product_of_every_pair(dtype):
    a, b, c = every(dtype)[:, None], every(dtype)[None, :], np.zeros((256, 256), f32)
    program = product.compile(a, b, c, target="950")
    program(a, b, c)
    np.testing.assert_array_equal(c, a.astype(f32) * b.astype(f32))
    vendor_verifies(program.mlir("hivm"), "950")


@pytest.mark.parametrize("target", ["a2", "a3"])
def test_earlier_chips_refuse_float8_by_name(target):
    a = normal(FLOAT8[0], 32, 32)
    with pytest.raises(tile.CompileError, match=r"(?s)has no float8_e4m3 type.*A\[m, :\] @"):
        product(a, a, np.zeros((32, 32), f32), target=target)
