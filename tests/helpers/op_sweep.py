"""Every elementwise op, reduction, cast and rounding mode of one type, as a single kernel."""

import operator

import ml_dtypes
import numpy as np

import tilelang_ascend as tile

FLOATS = ["float32", "float16", "bfloat16"]
FLOAT8 = ["float8_e4m3fn", "float8_e5m2"]
INTEGERS = ["int8", "uint8", "int16", "int32", "int64"]
ROUNDINGS = ["rint", "round", "floor", "ceil", "trunc"]
INF = float("inf")

_FLOAT_EDGES = [0, 0.5, -0.5, 1.5, 2.5, -3.5, 0.49999997, 126.6, 127.4999, 200, 255.5, -300, 7e4]
_FLOAT_EDGES += [-7e4, 32767.5, 3e9, -3e9, 1e19, 1e-6, -1e-3, 1, -1, 2, 8, INF, -INF, np.nan]
_INTEGER_EDGES = [0, 1, -1, 127, -128, 255, 2049, 32767, -32768, 70000, 2**24 + 1, 2**31 - 1]
_INTEGER_EDGES += [-(2**31), 2**40 + 12345, -(2**53) - 1, 2**63 - 1]


def types_of(target):
    return [*FLOATS, *INTEGERS, "bool", *(FLOAT8 if target == "950" else [])]


def _dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def _unary(function):
    return lambda x, y, z: function(x)


def _binary(function):
    return lambda x, y, z: function(x, y)


def _along(name, axis):
    """A reduction or scan of `z`, spread over the whole tile."""
    keep = {} if name.startswith("cum") else {"keepdims": True}

    def function(x, y, z):
        found = getattr(tile, name)(z, axis=axis, **keep)
        return tile.where(tile.zeros(z.shape, tile.bool), found, found)

    return function


def _cast(dtype, rounding=None):
    return lambda x, y, z: x.astype(dtype, rounding=rounding)


def operations(name, target):
    """By name, functions of `x` (edge values), `y` (small, not zero) and `z` (small)."""
    floating = name in FLOATS + FLOAT8
    found = {f"to {to}": _cast(_dtype(to)) for to in types_of(target)}
    for to in [*INTEGERS, *FLOATS] if floating else FLOATS:
        found |= {f"to {to}, {mode}": _cast(_dtype(to), mode) for mode in ROUNDINGS}
    binary = ["eq", "ne", "lt", "le", "gt", "ge", "add", "mul"]
    binary += ["sub", "truediv"] * (name != "bool") + ["and_", "or_", "xor"] * (not floating)
    found |= {op: _binary(getattr(operator, op)) for op in binary}
    found |= {op: _binary(getattr(tile, op)) for op in ("maximum", "minimum")}
    found |= {"where": lambda x, y, z: tile.where(z > y, x, y), "abs": _unary(abs)}
    found |= {"transpose": lambda x, y, z: x.T.copy().T}
    for op in ("sum", "max", "min", "argmax", "argmin", "cumsum"):
        found |= {f"{op} {axis}": _along(op, axis) for axis in (0, 1)}
    if name != "bool":
        found |= {"neg": _unary(operator.neg), "third": lambda x, y, z: x / 3}
    if floating:
        maths = "exp log sqrt rsqrt tanh sigmoid erf floor ceil round isnan"
        found |= {op: _unary(getattr(tile, op)) for op in maths.split()}
        found |= {
            "sin": lambda x, y, z: tile.sin(x.clip(-400, 400)),
            "cos": lambda x, y, z: tile.cos(x.clip(-400, 400)),
            "pow": lambda x, y, z: z**y,
            "2 **": lambda x, y, z: 2**z,
            "mod": lambda x, y, z: z % y,
            "floordiv": lambda x, y, z: z // y,
            "there and back": lambda x, y, z: x.astype(tile.bfloat16).astype(x.dtype),
            "whole and back": lambda x, y, z: z.astype(tile.int32).astype(x.dtype),
        }
        if name == "float32":
            found["to float16, odd"] = _cast(np.float16, "odd")
    else:
        found["invert"] = _unary(operator.invert)
    if name in INTEGERS:
        found |= {"mod": _binary(operator.mod), "floordiv": _binary(operator.floordiv)}
        found |= {"<<": lambda x, y, z: x << (y & 7), ">>": lambda x, y, z: x >> (y & 7)}
        found |= {"<< 3": lambda x, y, z: x << 3, ">> 3": lambda x, y, z: x >> 3}
        found |= {"// 7": lambda x, y, z: x // 7, "& 15": lambda x, y, z: x & 15}
        found["there and back"] = lambda x, y, z: x.astype(tile.int8).astype(x.dtype)
        if name != "int64":
            found["pow"] = lambda x, y, z: z ** (y & 3)
    return found


def operands(name, shape=(7, 40)):
    dtype, random, count = _dtype(name), np.random.default_rng(0), np.prod(shape)
    if name == "bool":
        return list(random.random((3, *shape)) > 0.5)
    whole = name in INTEGERS
    x, z = random.standard_normal((2, count)) * [[90 if whole else 3], [9 if whole else 2]]
    x = x.astype(np.int64 if whole else np.float32)
    edges = _INTEGER_EDGES if whole else _FLOAT_EDGES
    x[: len(edges)] = edges
    y = random.choice([-7, -3, -2, 1, 2, 3, 5, *([] if whole else [0.3, -1.5])], count)
    with np.errstate(all="ignore"):
        return [v.astype(x.dtype).astype(dtype).reshape(shape) for v in (x, y, z)]


@tile.kernel
def sweep(X, Y, Z, Own, Floats, Wholes, FUNCTIONS: tile.Const):
    for m in tile.grid(X.shape[0], 4):
        x, y, z = X[m, :], Y[m, :], Z[m, :]
        for at, function in enumerate(FUNCTIONS):
            found = function(x, y, z)
            if found.dtype == X.dtype:
                Own[at, m, :] = found
            elif np.dtype(found.dtype).kind in "iub":
                Wholes[at, m, :] = found
            else:
                Floats[at, m, :] = found


def _tolerance(operation, name):
    exact = operation.startswith(("to ", "there", "whole", "where", "max", "min", "transpose"))
    narrow = {"float16": 2e-3, "bfloat16": 1e-2, "float8_e4m3fn": 0.13, "float8_e5m2": 0.26}
    return 0 if exact else narrow.get(name, 4e-6)


def differences(name, functions, compile_):
    """By operation, where the program that `compile_(*arguments, **consts)` makes of `sweep`
    differs from plain Python."""
    inputs, consts = operands(name), {"FUNCTIONS": tuple(functions.values())}
    shape, dtypes = (len(functions), *inputs[0].shape), (inputs[0].dtype, np.float32, np.int64)
    expected, actual = ([np.zeros(shape, dtype) for dtype in dtypes] for _ in range(2))
    with np.errstate(all="ignore"):
        sweep.eager(*inputs, *expected, **consts)
    compile_(*inputs, *actual, **consts)(*inputs, *actual)
    found = {}
    for outputs in zip(actual, expected):
        for operation, got, wanted in zip(functions, *outputs):
            wrong, tolerance = got != wanted, _tolerance(operation, name)
            if got.dtype.kind not in "iub":
                floor = tolerance * operation.startswith(("sum", "cumsum", "sin", "cos", "tanh"))
                got, wanted = np.float64(got), np.float64(wanted)
                wrong = ~np.isclose(got, wanted, tolerance, floor + 1e-37, equal_nan=True)
            if wrong.any():
                columns = [v[wrong][:4].tolist() for v in (*inputs, got, wanted)]
                found[operation] = "x {}, y {}, z {} give {}, not {}".format(*columns)
    return found
