"""Each elementwise op and cast, over every 8-bit and 16-bit input, against float64 or exact ints.

Eager mode shares its arithmetic with the emulator, so it could not find these faults.
"""

import math
import operator

import ml_dtypes
import numpy as np
import pytest

import tilelang_ascend as tile
from tilelang_ascend.fuzz.oracle import convert
from tilelang_ascend.ir.elementwise import ELEMENTWISE, MATH_FUNCTIONS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = ["float16", "bfloat16", "float8_e4m3", "float8_e5m2"]
INTEGERS = ["int8", "uint8", "int16", "uint16"]
MODES = ["rint", "round", "floor", "ceil", "trunc"]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def every(name):
    dtype = getattr(tile, name)
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def pairs(name):
    """All pairs of 8 bits. Each value of 16 bits meets a random one, and one of the extremes."""
    x = every(name)
    if x.itemsize == 1:
        return np.repeat(x, 256), np.tile(x, 256)
    edges = np.concatenate([x[[0, 1, 2, 3, 0x7FFF, 0x8000, -1]], np.ones(1, x.dtype)])
    if name in FLOATS:
        edges = np.concatenate([edges, np.array([np.inf, -np.inf, -1, 3], x.dtype)])
    random = np.random.default_rng(0)
    others = random.permutation(x), random.choice(edges, x.size)
    return np.concatenate([x, x, others[1]]), np.concatenate([*others, x])


@tile.kernel
def each(X, Y, Out, FUNCTIONS: tile.Const):
    for i in tile.grid(X.shape[0], 512):
        for row, function in enumerate(FUNCTIONS):
            Out[row, i] = function(X[i], Y[i])


def results(functions, x, y, dtype, target="950"):
    out = np.zeros((len(functions), x.size), dtype)
    each(x, y, out, tuple(functions), target=target)
    return out


def assert_same(found, wanted, x, what, ulps=0):
    """In value, and in the sign of zero; or to within `ulps` neighbours."""
    a, b = found.astype(np.float64), wanted.astype(np.float64)
    bits = [side.view(f"u{side.itemsize}").astype(np.int64) for side in (found, wanted)]
    right = (np.abs(bits[0] - bits[1]) <= ulps) & (np.isnan(a) == np.isnan(b))
    wrong = ~(right | (np.isnan(a) & np.isnan(b)))
    assert not wrong.any(), f"{what} of {x[wrong][:4]}: {a[wrong][:4]}, not {b[wrong][:4]}"


erf = np.vectorize(math.erf)
EXACT = {
    "abs": np.abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "sqrt": np.sqrt,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "sign": np.sign,
}
ROUNDED = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log1p")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tanh")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: np.where(x < -88.7, 0, 1 / (1 + np.exp(-x))),  # float32's exp overflows
    "erf": erf,
}


@pytest.mark.parametrize("name", FLOATS)
def test_functions_of_floats(name):
    x, references = every(name), EXACT | ROUNDED
    functions = [lambda x, _, name=function: getattr(tile, name)(x) for function in references]
    found = results([*functions, lambda x, _: -x], x, x, x.dtype)
    for row, (function, reference) in zip(found, [*references.items(), ("-", np.negative)]):
        wanted = convert(reference(x.astype(np.float64)).astype(np.float64), x.dtype)
        assert_same(row, wanted, x, function, ulps=function in ROUNDED)


@pytest.mark.parametrize("function", sorted({*MATH_FUNCTIONS} - {"pow", "atan2", *ROUNDED, *EXACT}))
def test_the_functions_that_only_other_front_ends_have(function):
    def reference(x):
        try:
            return getattr(math, function)(x)
        except (ValueError, OverflowError):
            return math.nan

    x = every("float16")
    wanted = np.array([reference(value) for value in x.tolist()])
    found = ELEMENTWISE[function].compute(x.astype(np.float32)).astype(np.float16)
    defined = ~np.isnan(wanted)
    assert not np.isfinite(found[~defined]).any()
    assert_same(found[defined], convert(wanted[defined], x.dtype), x[defined], function, ulps=1)


@pytest.mark.parametrize("name", FLOATS)
def test_operators_on_floats(name):
    x, y = pairs(name)
    exact = [operator.add, operator.sub, operator.mul, operator.truediv, *COMPARISONS]
    rounded = [operator.mod, operator.floordiv, operator.pow]
    found = results([*exact, *rounded, tile.maximum, tile.minimum], x, y, x.dtype)
    for row, function in zip(found, [*exact, *rounded, np.maximum, np.minimum]):
        wanted = function(x.astype(np.float64), y.astype(np.float64)).astype(np.float64)
        wanted = convert(wanted, x.dtype)
        if function not in exact:  # the sign of a zero here differs among NumPy's own loops
            row, wanted = (np.where(side == 0, 0, side).astype(x.dtype) for side in (row, wanted))
        assert_same(row, wanted, np.stack([x, y], 1), function.__name__, function in rounded)


@pytest.mark.parametrize("target", ["a2", "950"])
@pytest.mark.parametrize("name", INTEGERS)
def test_operators_on_integers(name, target):
    functions = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
    functions += [operator.and_, operator.or_, operator.xor, *COMPARISONS]
    functions += [lambda x, y: x << (y & 7), lambda x, y: x >> (y & 7), lambda x, y: x ** (y & 3)]
    functions += [lambda x, _: -x, lambda x, _: ~x, lambda x, _: abs(x)]
    x, y = pairs(name)
    found = results([*functions, tile.maximum, tile.minimum], x, y, x.dtype, target)
    for number, function in enumerate([*functions, np.maximum, np.minimum]):
        wanted = function(x.astype(np.int64), y.astype(np.int64)).astype(x.dtype)
        assert_same(found[number], wanted, np.stack([x, y], 1), f"function {number}")


def check_casts(x, names, target):
    casts = [
        (getattr(tile, name), mode)
        for name in names
        for mode in [None, *MODES, *["odd"] * (name == "float16")]
        if mode is None or not name.startswith(("bool", "float8"))  # which only round to nearest
        if mode is None or name in [*FLOATS, "float32"] or x.dtype.kind not in "iu"
    ]
    for is_float, wide in ((True, np.float32), (False, np.int64)):
        chosen = [cast for cast in casts if (cast[0].kind not in "iub") == is_float]
        functions = [lambda x, _, t=t, m=m: x.astype(t, rounding=m) for t, m in chosen]
        for row, (dtype, mode) in zip(
            results(functions, x, x, wide, target) if chosen else (), chosen
        ):
            assert_same(row, convert(x, dtype, mode).astype(wide), x, f"{dtype} by {mode}")


TYPES = [*FLOATS, *INTEGERS, "float32", "int32", "uint32", "int64", "bool"]


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
def test_casts(name):
    check_casts(every(name), TYPES, "950")


@pytest.mark.parametrize("name", ["float16", "int16"])
def test_casts_on_a2(name):
    check_casts(every(name), [name for name in TYPES if "float8" not in name], "a2")


@pytest.mark.parametrize("name", FLOATS)
def test_float32_rounds_right_on_each_side_of_every_tie(name):
    values = np.unique(every(name).astype(np.float64))
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    x = np.concatenate([ties, *(np.nextafter(ties, np.float32(end)) for end in ("inf", "-inf"))])
    check_casts(x, [name], "950")


@pytest.mark.parametrize("mode", MODES)
def test_the_widest_integers_round_once(mode):
    wholes = [sign * (2**bits + step) for sign in (1, -1) for bits in (53, 62) for step in (-1, 1)]
    wholes += [2**63 - 1, 2**60 + 2**36 + 1, 2**60 + 2**36 - 1]
    x = np.array(wholes, np.int64)
    (found,) = results([lambda x, _: x.astype(tile.float32, rounding=mode)], x, x, np.float32)
    for whole, number in zip(wholes, found.tolist()):
        unit = 2 ** (abs(whole).bit_length() - ml_dtypes.finfo(np.float32).nmant - 1)
        below, above = whole // unit * unit, -(-whole // unit) * unit
        nearest = min(below, above, key=lambda end: abs(end - whole))
        wanted = {"floor": below, "ceil": above, "trunc": min(below, above, key=abs)}
        assert number == wanted.get(mode, nearest)
