"""What a kernel must give: its text, run by Python on plain NumPy arrays.

Nothing here comes from the rest of the package, so a wrong cast or function there cannot hide.
A program of everyday Python runs as it is. A kernel of tiles uses the language's departures from
NumPy, so `with_departures` first turns those few constructs into calls.
"""

from __future__ import annotations

import ast
import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

_TYPES = {
    **{
        name: np.dtype(name) for name in ("float32", "float16", "bool", "uint8", "uint16", "uint32")
    },
    **{f"int{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    "bfloat16": np.dtype(ml_dtypes.bfloat16),
    "float8_e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "float8_e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
_TO_WHOLE: dict[str, Callable[[Any], Any]] = {
    "rint": np.rint,
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
}


class Span(NamedTuple):
    start: int
    stop: int
    number: int


def _is_float(dtype: Any) -> bool:
    return bool(dtype.kind not in "iub" and dtype != ml_dtypes.int4)


def _steps(stop: Any, block: int) -> Iterator[Span]:
    for number, start in enumerate(range(0, stop, block)):
        yield Span(start, min(start + block, int(stop)), number)


def _grid(extents: Any, blocks: Any = None) -> Any:
    if not isinstance(extents, tuple):
        return range(extents) if blocks is None else _steps(extents, blocks)
    return itertools.product(*map(_grid, extents, blocks))


def _positions(span: Any) -> range:
    return range(span.start, span.stop) if isinstance(span, Span) else range(span)


def _shape(dims: Any) -> tuple[int, ...]:
    return tuple(len(_positions(dim)) for dim in dims)


def _index(index: Any) -> Any:
    items = index if type(index) is tuple else (index,)
    return tuple(slice(item.start, item.stop) if isinstance(item, Span) else item for item in items)


def convert(x: Any, dtype: Any, rounding: str | None = None) -> Any:
    """Worked in float64, which holds every narrower number exactly."""
    x = np.asarray(x)
    if dtype.kind == "b" or not (_is_float(x.dtype) or _is_float(dtype)):
        return x.astype(np.float64 if _is_float(x.dtype) else x.dtype).astype(dtype)
    exact = x.astype(np.float64)
    if not _is_float(dtype):  # it saturates, and NaN gives 0
        limits, whole = np.iinfo(dtype), _TO_WHOLE[rounding or "trunc"](exact)
        inside = np.where((whole > limits.min) & (whole < limits.max), whole, 0).astype(dtype)
        least, most = np.array([limits.min, limits.max], dtype)
        return np.where(whole >= limits.max, most, np.where(whole <= limits.min, least, inside))
    describe: Any = ml_dtypes.finfo
    info = describe(dtype)
    exponent = np.maximum(np.frexp(exact)[1] - 1, info.minexp)
    unit = np.ldexp(1.0, exponent - info.nmant)  # the gap between the neighbours of each number
    if rounding == "odd":
        units = np.trunc(exact / unit)
        units = np.where((units != exact / unit) & (units % 2 == 0), units + np.sign(exact), units)
    else:
        units = _TO_WHOLE[rounding or "rint"](exact / unit)
    inward = {"trunc": True, "odd": True, "floor": exact > 0, "ceil": exact < 0}.get(rounding or "")
    largest = np.where(
        np.isfinite(exact) & (False if inward is None else inward), float(info.max), np.inf
    )
    rounded = np.where(np.isfinite(exact), np.clip(units * unit, -largest, largest), exact)
    return rounded.astype(dtype)


def _elementwise(function: Callable[..., Any], *operands: Any) -> Any:
    """Python numbers take the arrays' type. Narrow floats are worked in float32, then rounded."""
    types = {x.dtype for x in operands if hasattr(x, "dtype")}
    if len(types) != 1 or not _is_float(dtype := types.pop()):
        return function(*operands)
    result = np.asarray(function(*(convert(x, dtype).astype(np.float32) for x in operands)))
    return convert(result, dtype) if _is_float(result.dtype) else result


def _widened(x: Any) -> Any:
    wide = np.float32 if _is_float(x.dtype) else np.int64 if x.dtype in ("i8", "u4") else np.int32
    return np.asarray(x).astype(wide)


def _sum(x: Any, **axes: Any) -> Any:
    return np.sum(_widened(x), dtype=_widened(x).dtype, **axes)


def _mean(x: Any, **axes: Any) -> Any:
    total = _sum(x.astype(np.float32), **axes)
    return total / np.float32(x.size // total.size)


def _write(array: Any, index: Any, value: Any) -> None:
    array[_index(index)] = convert(value, array.dtype)


def _update(array: Any, name: str, value: Any) -> Any:
    result = _elementwise(getattr(operator, name), array, value)
    if not np.ndim(array):
        return result
    array[...] = result
    return array


def _reduction(function: Any, positions: bool = False) -> Callable[..., Any]:
    def reduce(x: Any, **axes: Any) -> Any:
        found = _elementwise(lambda v: function(v, **axes), x)
        return np.asarray(found, np.int32) if positions else found

    return reduce


def _argsort(x: Any, axis: int, descending: bool) -> Any:
    """By Python's own stable sort, with NaN as the largest."""

    def order(line: Any) -> list[int]:
        keys = [(v != v, v if v == v else 0) for v in line.tolist()]
        return sorted(range(len(keys)), key=keys.__getitem__, reverse=descending)

    return np.apply_along_axis(order, axis, _widened(x)).astype(np.int32)


def _topk(x: Any, k: int, axis: int) -> Any:
    positions = _argsort(x, axis, descending=True)[(slice(None),) * axis + (slice(k),)]
    return np.take_along_axis(x, positions, axis), positions


def _atomic(function: Any) -> Callable[..., None]:
    return lambda array, index, value: function.at(array, _index(index), value)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "tanh", "sin", "cos", "abs")},
    **{name: getattr(np, name) for name in ("maximum", "minimum", "floor", "ceil", "clip")},
    **{name: getattr(np, name) for name in ("exp2", "log2", "log1p", "expm1", "isinf", "isfinite")},
    "sign": lambda x: x if x.dtype.kind == "b" else np.sign(x),
    "round": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
# What `tile` stands for.
TILE = SimpleNamespace(
    **_TYPES,
    **dict.fromkeys(("GM", "UB", "L1", "L0A", "L0B", "L0C")),
    **{name: functools.partial(_elementwise, function) for name, function in _FUNCTIONS.items()},
    **{
        name: _reduction(getattr(np, name), "arg" in name)
        for name in ("max", "min", "argmax", "argmin")
    },
    grid=_grid,
    steps=_steps,
    threads=_positions,
    vector_cores=lambda: range(2),
    pin=lambda x, memory, buffers=None: x,
    zeros=lambda dims, dtype: np.zeros(_shape(dims), dtype),
    alloc=lambda dims, dtype: np.zeros(_shape(dims), dtype),
    full=lambda dims, value, dtype: np.full(_shape(dims), value, dtype),
    arange=lambda span: np.array(_positions(span), np.int32),
    where=lambda mask, a, b: _elementwise(lambda x, y: np.where(mask, x, y), a, b),
    sum=_sum,
    mean=_mean,
    cumsum=lambda x, axis: np.cumsum(_widened(x), axis, _widened(x).dtype),
    copy=lambda source, target: _write(target, ..., source),
    atomic_add=_atomic(np.add),
    atomic_max=_atomic(np.maximum),
    atomic_min=_atomic(np.minimum),
    **{name: getattr(np, name) for name in ("flip", "stack", "squeeze", "take_along_axis")},
    broadcast_to=lambda x, dims: np.broadcast_to(x, _shape(dims)),
    argsort=_argsort,
    sort=lambda x, axis, descending: np.take_along_axis(x, _argsort(x, axis, descending), axis),
    topk=_topk,
    prod=lambda x, axis: np.prod(x, axis, x.dtype),
    cumprod=lambda x, axis: np.cumprod(x, axis, x.dtype),
)
# What `with_departures` calls.
DEPARTURES = SimpleNamespace(
    read=lambda array, index: (
        array[index] if array is np.s_ or type(array) is tuple else np.array(array[_index(index)])
    ),
    write=_write,
    update=_update,
    operate=lambda name, *operands: _elementwise(getattr(operator, name), *operands),
    matmul=lambda a, b: np.matmul(_widened(a), _widened(b)),
    astype=convert,
    reshape=lambda x, dims: np.array(x).reshape(_shape(dims)),
    transpose=lambda x, *order: np.array(x).transpose(*order),
    s_=np.s_,
)
_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le",
    ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip


def _call(name: str, *args: Any, keywords: Any = ()) -> ast.Call:
    function = ast.Attribute(ast.Name("departures", ast.Load()), name, ast.Load())
    return ast.Call(function, [ast.Constant(x) if type(x) is str else x for x in args], [*keywords])


def _subscript(node: ast.Subscript) -> ast.expr:
    slices = ast.Attribute(ast.Name("departures", ast.Load()), "s_", ast.Load())
    return ast.Subscript(slices, node.slice, ast.Load())


class _Departures(ast.NodeTransformer):
    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        match node:
            case ast.Subscript(ctx=ast.Load()):
                return _call("read", node.value, _subscript(node))
            case ast.Assign(targets=[ast.Subscript() as target]):
                return ast.Expr(_call("write", target.value, _subscript(target), node.value))
            case ast.AugAssign(target=ast.Name(id=name)):
                new = _call(
                    "update", ast.Name(name, ast.Load()), _OPERATORS[type(node.op)], node.value
                )
                return ast.Assign([node.target], new)
            case ast.AugAssign(target=ast.Subscript() as target):
                old = _call("read", target.value, _subscript(target))
                new = _call("operate", _OPERATORS[type(node.op)], old, node.value)
                return ast.Expr(_call("write", target.value, _subscript(target), new))
            case ast.BinOp(op=ast.MatMult()):
                return _call("matmul", node.left, node.right)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return _call("operate", _OPERATORS[type(node.op)], node.left, node.right)
            case ast.Compare(ops=[test], comparators=[right]):
                return _call("operate", _OPERATORS[type(test)], node.left, right)
            case ast.Call(func=ast.Attribute(attr="astype" | "reshape" | "transpose") as method):
                return _call(method.attr, method.value, *node.args, keywords=node.keywords)
            case ast.Attribute(attr="T"):
                return _call("transpose", node.value)
            case ast.Attribute(attr="index"):
                return ast.Attribute(node.value, "number", ast.Load())
        return node


def with_departures(source: str) -> ast.Module | None:
    """`None` if `source` calls a function that NumPy lacks, such as `tile.erf`."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            of_tile = isinstance(node.value, ast.Name) and node.value.id == "tile"
            if not (hasattr(TILE, node.attr) if of_tile else node.attr in _ATTRIBUTES):
                return None
    return ast.fix_missing_locations(_Departures().visit(tree))  # type: ignore[no-any-return]


_ATTRIBUTES = ("astype", "reshape", "transpose", "T", "index", "copy", "s_")
