"""The `npuir` dialect's vector operations: the destination comes last, and operands broadcast."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ....errors import CompileError
from ....ir.index import Index, Shape, minimum
from ....ir.numerics import is_float
from ....lang import dtypes
from ....tracer import functions
from ....tracer.arithmetic import operate, where
from ....tracer.values import Tile, builder, describe, integer
from .. import buffers
from ..buffers import (
    Region,
    converted,
    index,
    indices,
    is_array,
    read,
    region,
    scalar,
    squeezed,
    write,
)
from ..elementwise import BINARY, UNARY, take
from ..scalars import reinterpret
from ..state import Table
from ..symbols import as_sizes

_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "any": "or", "all": "and"}
_REDUCTIONS |= {"xori": "xor", "ori": "or", "abssum": "add", "absmax": "max"}


def _sized(given: Any, size: Any = None) -> Region:
    return (region(given).resized(indices(size)) if size else region(given)).clipped()


def _shaped(source: Region, shape: Shape | None = None) -> Tile:
    return Tile(builder().reshape(read(source).value, shape or source.sizes), source.store.element)


def _along(source: Region, target: Region) -> list[int | None]:
    """For each axis of `target`, the axis of `source` that runs along it."""
    rank = len(target.sizes)
    own, wanted = ([a for a, size in enumerate(x.sizes) if size != 1] for x in (source, target))
    if len(own) == len(wanted):
        pairs = dict(zip(wanted, own))
        return [pairs.get(axis) for axis in range(rank)]
    axes = list(range(len(source.sizes)))
    if len(axes) > rank:
        axes = [axis for axis in axes if not source.points[axis]]
    places = [axis for axis in range(rank) if len(axes) == rank or not target.points[axis]]
    pairs = dict(zip(places[::-1], axes[::-1]))
    if len(axes) == 1 and source.sizes[axes[0]] != target.sizes[-1] and wanted:
        pairs = {wanted[0]: axes[0]}
    if not set(own) <= set(pairs.values()):
        raise CompileError(
            f"{describe(source.sizes)} does not broadcast to {describe(target.sizes)}"
        )
    return [pairs[a] if pairs.get(a) in own else None for a in range(rank)]


def _map(function: Callable[..., Any], dst: Any, *sources: Any, rounding: Any = None) -> None:
    """Where extents differ, the operation covers the part that all operands have."""
    target = _sized(dst)
    arrays = {at: _sized(x) for at, x in enumerate(sources) if is_array(x)}
    axes, sizes = {at: _along(x, target) for at, x in arrays.items()}, list(target.sizes)
    for at, source in arrays.items():
        sizes = [n if a is None else minimum(n, source.sizes[a]) for n, a in zip(sizes, axes[at])]
    dtype = next((x.store.element for x in reversed(arrays.values())), target.store.element)
    operands = []
    for at, given in enumerate(sources):
        if at not in arrays:
            value = scalar(given)
            weak = type(value) in (int, float) and is_float(dtype) and arrays
            operands.append(value if weak else Tile(converted(value, dtype), dtype))
            continue
        own: list[Index] = [1] * len(arrays[at].sizes)
        for size, axis in zip(sizes, axes[at]):
            if axis is not None:
                own[axis] = size
        shape = tuple(1 if a is None else n for n, a in zip(sizes, axes[at]) if n != 1)
        operands.append(_shaped(arrays[at].resized(own), shape or (1,)))
    write(replace(target, sizes=tuple(sizes)), function(*operands), rounding)


def _binary(function: Callable[..., Any], A: Any, B: Any, C: Any) -> None:
    _map(function, C, A, B)


def _unary(function: Callable[..., Any], A: Any, B: Any, Tmp: Any = None, size: Any = None) -> None:
    _map(function, _sized(B, size), _sized(A, size) if size else A)


def broadcast(src: Any, dst: Any) -> None:
    if is_array(src):
        _map(lambda x: x, dst, src)
    else:
        write(_sized(dst), scalar(src))


def shift_right(A: Any, B: Any, C: Any, round: bool = True) -> None:
    _map(BINARY["shr"], C, A, B)


def cast(src: Any, dst: Any, size: Any = None, round_mode: str = "rint") -> None:
    source, target = _sized(src, size), _sized(dst, size)
    if source.store.element == target.store.element:
        _map(partial(functions.to_whole, round_mode), target, source)
    else:
        mode = None if round_mode == "truncwithoverflow" else round_mode
        _map(lambda x: x, target, source, rounding=mode)


def reduce(
    src: Any, dst: Any, dims: Any, reduce_mode: str, size: Any = None, clear: bool = True
) -> None:
    if reduce_mode not in _REDUCTIONS:
        raise CompileError(f"reduce_mode must be one of {', '.join(_REDUCTIONS)}")
    source, combiner = _sized(src, size), _REDUCTIONS[reduce_mode]
    axes = sorted({axis % len(source.sizes) for axis in as_sizes(dims)})
    tile = _shaped(source)
    tile = operate("abs", tile) if reduce_mode.startswith("abs") else tile
    result = functions._reduce(combiner, tile, axes, False)
    target, kept = _sized(dst), iter(squeezed(result.dims))
    if len(squeezed(result.dims)) == len(squeezed(target.sizes)):
        target = target.resized([n if n == 1 else minimum(n, next(kept)) for n in target.sizes])
    else:
        target = target.resized([1 if a in axes else n for a, n in enumerate(source.sizes)])
    result = Tile(builder().reshape(result.value, squeezed(result.dims) or (1,)), result.dtype)
    result = Tile(builder().slice(result.value, [0] * result.ndim, target.dims), result.dtype)
    write(target, result if clear else operate(combiner, result, read(target)))


def _reduction(
    mode: str, buffer: Any, out: Any, dim: Any = -1, size: Any = None, clear: bool = True
) -> None:
    reduce(buffer, out, dim, mode, size, clear)


def _flipped(tile: Tile, axis: int) -> Any:
    last = tile.swapaxes(axis, -1)
    count = last.shape[-1]
    positions = functions.full(last.shape, count - 1 - functions.arange(count, None), None)
    return take(last, positions).swapaxes(axis, -1)


def cumsum(src: Any, dst: Any = None, dim: int = 0, reverse: bool = False) -> None:
    tile = _shaped(_sized(src))
    result = functions.cumsum(_flipped(tile, dim) if reverse else tile, dim)
    write(_sized(src if dst is None else dst), _flipped(result, dim) if reverse else result)


def gather(src: Any, dst: Any, indices: Any, size: Any = None) -> None:
    table = _shaped(_sized(src, size))
    if buffers.is_array(indices):
        positions = _shaped(_sized(indices))
    else:
        positions = functions.full(len(indices), 0, dtypes.int32)
        for at, position in enumerate(indices):
            positions[at] = position
    shape = (*table.shape[:-1], positions.shape[-1])
    write(_sized(dst), take(table, functions.full(shape, positions, dtypes.int32)))


def _part(whole: Region, axis: int, start: Index, size: Index, step: int = 1) -> Region:
    def put(values: Any, value: Any) -> Any:
        return tuple(value if at == axis % len(values) else old for at, old in enumerate(values))

    starts = put(whole.starts, whole.starts[axis] + start)
    steps = put((1,) * len(starts), step)
    return replace(whole, starts=starts, sizes=put(whole.sizes, size), steps=steps)


def interleave(*args: Any, channel_nums: int = 2, size: Any = None) -> None:
    *sources, target = (_sized(arg, size if arg is not args[-1] else None) for arg in args)
    for at, source in enumerate(sources):
        write(_part(target, -1, at, source.sizes[-1], len(sources)), read(source))


def deinterleave(
    *args: Any, channel_nums: int = 2, index_mode: str = "ALL_CHANNELS", size: Any = None
) -> None:
    source, first = _sized(args[0], size), index_mode == "CHANNEL_1"
    for at, target in enumerate(args[1:], first):
        part = _part(source, -1, at, source.sizes[-1] // channel_nums, channel_nums)
        write(_sized(target), read(part))


def concat(*args: Any, size: Any = None) -> None:
    *sources, dst, axis = args
    start: Index = 0
    for source in (_sized(source, size) for source in sources):
        write(_part(_sized(dst), axis, start, source.sizes[axis]), read(source))
        start += source.sizes[axis]


def pad(src: Any, dst: Any, pad_value: Any, low: Any, high: Any, size: Any = None) -> None:
    source, target = _sized(src, size), _sized(dst)
    write(target, scalar(pad_value))
    starts = tuple(start + before for start, before in zip(target.starts, indices(low)))
    write(replace(target, starts=starts, sizes=source.sizes), read(source))


def arange(dst: Any, strides: Any, offset: Any = 0) -> None:
    target, rank = _sized(dst), len(as_sizes(strides))
    terms = [
        functions.arange(integer(size), None).reshape(-1, *[1] * (rank - 1 - axis)) * integer(step)
        for axis, (size, step) in enumerate(zip(target.sizes, indices(strides)))
    ]
    write(target, functools.reduce(BINARY["add"], terms) + integer(index(offset)))


def transpose(src: Any, dst: Any, permutation: Any, size: Any = None) -> None:
    write(_sized(dst), _shaped(_sized(src, size)).transpose(permutation))


def reshape(src: Any, dst: Any) -> None:
    target = _sized(dst)
    write(target, functions.reshape(read(_sized(src)), tuple(map(integer, target.dims))))


def bitcast(src: buffers.Store, dtype: Any, size: Any = None) -> None:
    """From here on the buffer has the new type."""
    bits = reinterpret(dtype, read(region(src)))
    vars(src).update({"tile": None} | vars(buffers.allocate(src.shape, dtype, "UB")))
    write(region(src), bits)


_AS_V: Table = {  # `T.v<name>` and `T.npuir_<name>`
    **{name: partial(_binary, function) for name, function in BINARY.items()},
    **{name: partial(_unary, function) for name, function in UNARY.items()},
    "shr": shift_right,
    "brc": broadcast,
    "cast": cast,
    "bitcast": bitcast,
    "select": lambda Cond, A, B, Out: _map(where, Out, Cond, A, B),
    "cmp": lambda A, B, C, cmp_mod: _map(partial(operate, cmp_mod.lower()), C, A, B),
    "clamp": lambda src, dst, min_val, max_val: _map(
        lambda x, low, high: BINARY["min"](BINARY["max"](x, low), high), dst, src, min_val, max_val
    ),
}
_PLAIN: Table = {  # `T.<name>` and `T.npuir_<name>`
    "fill": lambda buffer, value: broadcast(value, buffer),
    "clear": lambda buffer: broadcast(0, buffer),
    "flip": lambda src, dst, axis, size=None: write(
        _sized(dst), _flipped(_shaped(_sized(src, size)), axis)
    ),
    **{f.__name__: f for f in (reduce, cumsum, gather, interleave, deinterleave, concat)},
    **{f.__name__: f for f in (pad, arange, transpose, reshape)},
}
TABLE: Table = {
    **_PLAIN,
    **{f"v{name}": function for name, function in _AS_V.items()},
    **{f"npuir_{name}": function for name, function in (_AS_V | _PLAIN).items()},
    **{f"npuir_v{name}": _AS_V[name] for name in ("sin", "cos", "erf", "tanh")},
    **{f"reduce_{m}": partial(_reduction, m) for m in ("sum", "max", "min", "abssum", "absmax")},
}
