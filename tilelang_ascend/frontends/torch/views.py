"""ATen's views, and the ops that pick, join or replace parts of tensors."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any, NoReturn

from ...errors import CompileError
from ...ir.core import Value
from ...ir.numerics import DType
from ...ir.sizes import LARGEST_SIZE
from ...ir.types import scalar_for
from ...tracer import functions
from ...tracer.coercion import as_dims, as_index, fit, to_dtype
from ...tracer.subscripts import select
from ...tracer.values import Int, Tile, builder, integer
from .table import aten, axes_of

aten("getitem")(lambda results, at: operator.getitem(results, at))
aten("sym_size")(lambda x, dim: x.shape[dim])
aten("sym_numel")(lambda x: x.size)
aten("permute")(lambda x, dims: x.transpose(dims) if dims else x)
aten("embedding")(lambda table, ids, *for_gradients: table[ids])
aten("index", "_unsafe_index")(
    lambda x, picks: x[tuple(slice(None) if at is None else at for at in picks)]
)
aten("_assert_tensor_metadata")(lambda x, *checked_by_torch, **named: None)


@aten("alias", "clone", "detach", "lift_fresh_copy", "_to_copy")
def _same(x: Any) -> Any:
    """Values never change here, so a copy is its source; the table converts the type."""
    return x


aten("convert_element_type")(lambda x, dtype: x)


@aten("view", "_unsafe_view", "reshape")
def _reshape(x: Any, size: Any) -> Any:
    if not isinstance(size, Sequence):
        raise CompileError("a view as another dtype is not supported")
    return x.reshape(tuple(size))


@aten("unsqueeze")
def unsqueeze(x: Any, dim: int) -> Any:
    at = dim % (x.ndim + 1)
    return x.reshape((*x.shape[:at], 1, *x.shape[at:]))


@aten("squeeze")
def _squeeze(x: Any, dim: Any = None) -> Any:
    axes = axes_of(x, dim) if dim != [] else ()
    return x.reshape(tuple(n for axis, n in enumerate(x.shape) if n != 1 or axis not in axes))


@aten("expand")
def _expand(x: Any, size: Sequence[int], implicit: bool = False) -> Any:
    old = (1,) * (len(size) - x.ndim) + x.shape
    return functions.full(tuple(o if n == -1 else n for o, n in zip(old, size)), x, x.dtype)


@aten("copy", "copy_")
def _copy(target: Any, source: Any, non_blocking: bool = False) -> Any:
    return functions.full(target.shape, source, target.dtype)


@aten("repeat")
def _repeat(x: Any, repeats: Sequence[int]) -> Any:
    pairs = list(zip(repeats, (1,) * (len(repeats) - x.ndim) + x.shape))
    spaced = x.reshape(tuple(size for _, n in pairs for size in (1, n)))
    copies = _expand(spaced, [size for pair in pairs for size in pair])
    return copies.reshape(tuple(times * n for times, n in pairs))


def _along(x: Any, dim: int, subscript: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % x.ndim), subscript)


def _is_the_end(end: Any) -> bool:
    """ATen writes an open end as the largest int64."""
    return isinstance(end, int) and end > LARGEST_SIZE


@aten("slice")
def _slice(x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return x[_along(x, dim, slice(start, None if _is_the_end(end) else end, step))]


@aten("select", "index_select")
def _select(x: Any, dim: int, index: Any) -> Any:
    return x[_along(x, dim, index if isinstance(index, int | Int) else index.reshape(-1))]


@aten("split_with_sizes")
def _split(x: Any, sizes: Sequence[int], dim: int = 0) -> Any:
    ends = itertools.accumulate(sizes)
    return [_slice(x, dim, end - size, end) for size, end in zip(sizes, ends)]


@aten("flip")
def _flip(x: Any, dims: Sequence[int]) -> Any:
    for dim in dims:
        x = _select(x, dim, x.shape[dim] - 1 - functions.arange(x.shape[dim], None))
    return x


@aten("index_put", "_unsafe_index_put")
def _refuse_masked_put(*arguments: Any) -> NoReturn:
    """Every other form has become a scatter or a `where` by now."""
    raise CompileError(
        "under a mask, every place must get the same value, since data may not decide a shape. "
        "Use torch.where."
    )


@aten("gather")
def _gather(x: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    ramps = [
        functions.arange(size, None).reshape((size, *[1] * (x.ndim - axis - 1)))
        for axis, size in enumerate(index.shape)
    ]
    return x[tuple(index if axis == dim % x.ndim else ramp for axis, ramp in enumerate(ramps))]


def placed(whole: Value, part: Any, dtype: DType, starts: list[int], steps: Any = ()) -> Value:
    value = fit(to_dtype(part, dtype), part.dims)
    return builder().update(whole, value, [*map(as_index, starts)], steps) if part.size else whole


@aten("cat")
def _concatenate(parts: Sequence[Any], dim: int = 0, *, result: DType) -> Any:
    parts = [part for part in parts if part.size] or [max(parts, key=lambda part: part.ndim)]
    if len(parts) == 1:
        return parts[0]
    shape, starts = list(parts[0].shape), [0] * parts[0].ndim
    shape[dim] = sum(part.shape[dim] for part in parts)
    whole = builder().empty(as_dims(shape), scalar_for(result))
    for part in parts:
        whole = placed(whole, part, result, starts)
        starts[dim] += part.shape[dim]
    return Tile(whole, result)


@aten("slice_scatter")
def _replace_slice(
    x: Any, part: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    starts: list[Any] = [0] * x.ndim
    steps = [1] * x.ndim
    (selection,) = select(x.dims[dim:][:1], slice(start, None, step))
    starts[dim], steps[dim] = integer(selection.start if selection else 0), step
    return Tile(placed(to_dtype(x, x.dtype), part, x.dtype, starts, steps), x.dtype)


@aten("select_scatter")
def _replace_row(x: Any, part: Any, dim: int, index: int) -> Any:
    return _replace_slice(x, unsqueeze(part, dim % x.ndim), dim, index % x.shape[dim])


@aten("constant_pad_nd")
def pad(x: Any, widths: Sequence[int], value: Any = 0) -> Any:
    sides = [(0, 0)] * (x.ndim - len(widths) // 2) + list(zip(widths[::2], widths[1::2]))[::-1]
    shape = tuple(n + before + after for n, (before, after) in zip(x.shape, sides))
    kept = x[tuple(slice(max(-a, 0), n + min(b, 0)) for n, (a, b) in zip(x.shape, sides))]
    whole = functions.full(shape, value, x.dtype).value
    return Tile(placed(whole, kept, x.dtype, [max(before, 0) for before, _ in sides]), x.dtype)
