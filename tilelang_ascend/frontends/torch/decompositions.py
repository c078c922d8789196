"""What Torch is to take apart before we see a graph: its own recipes, and ours for scatters."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from .attention import FUSED_ATTENTION
from .scatter import SCATTER_ROWS

_aten = torch.ops.aten
_BEYOND_THE_CORE = [
    _aten._native_batch_norm_legit,
    _aten._native_batch_norm_legit_functional,
    _aten.linalg_vector_norm,
    _aten.native_dropout,
]
_COMBINERS = {
    None: "", "add": "add", "sum": "add", "mean": "add", "multiply": "mul", "prod": "mul",
    "amax": "max", "amin": "min",
}  # fmt: skip


def decompositions() -> dict[Any, Callable[..., Any]]:
    core: Any = core_aten_decompositions()
    table = dict(core.items()) | get_decompositions(_BEYOND_THE_CORE)
    del table[FUSED_ATTENTION]
    return table | {
        _aten.index_put.default: _index_put,
        _aten._unsafe_index_put.default: _index_put,
        _aten.scatter.src: _scatter,
        _aten.scatter.value: _scatter,
        _aten.scatter.reduce: _scatter,
        _aten.scatter.value_reduce: _scatter,
        _aten.scatter_add.default: lambda *args: _scatter(*args, reduce="add"),
        _aten.scatter_reduce.two: _scatter_reduce,
        _aten.adaptive_max_pool2d_backward.default: partial(_adaptive_max_backward, 2),
        _aten.adaptive_max_pool3d_backward.default: partial(_adaptive_max_backward, 3),
        _aten.rand_like.default: _rand_like,
        _aten.multinomial.default: _multinomial,
    }


def _scatter_rows(x: Any, rows: Any, values: Any, start: int, stop: int, combine: str) -> Any:
    if not values.numel():
        return x.clone()
    shape = math.prod(x.shape[:start]), rows.shape[1], math.prod(x.shape[stop:])
    # A long sum in 16 bits would lose its small terms.
    work = torch.float32 if combine == "add" and x.is_floating_point() else x.dtype
    values = values.to(x.dtype).to(work).reshape(shape)
    return SCATTER_ROWS(x.to(work), rows, values, start, stop, combine).to(x.dtype)


def _index_put(x: Any, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Any:
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    picks = [indices[axis] for axis in axes]
    if any(index.dtype in (torch.bool, torch.uint8) for index in picks):
        return _put_under_mask(x, axes, picks, values, accumulate)
    start, stop = axes[0], axes[-1] + 1
    if stop - start > len(axes):  # indices that stand apart count as the first axes
        front = list(range(len(axes)))
        return _index_put(x.movedim(axes, front), picks, values, accumulate).movedim(front, axes)
    rows = picks[0] if len(picks) == 1 else _flat_positions(picks, x.shape[start:stop])
    shape = (*x.shape[:start], *rows.shape, *x.shape[stop:])
    values = values.reshape(values.shape[max(values.ndim - len(shape), 0) :]).expand(shape)
    rows = rows.reshape(1, rows.numel())
    return _scatter_rows(x, rows, values, start, stop, "add" if accumulate else "")


def _flat_positions(picks: Sequence[Any], sizes: Sequence[int]) -> Any:
    """An index that is outside its own axis gives a position that is outside the whole."""
    flat: Any = 0
    inside: Any = True
    for index, size in zip(picks, sizes):
        inside = (index >= -size) & (index < size) & inside
        flat = torch.where(index < 0, index + size, index).long() + flat * size
    return torch.where(inside, flat, math.prod(sizes))


def _put_under_mask(x: Any, axes: list[int], masks: list[Any], values: Any, add: bool) -> Any:
    """Only where all the chosen places get the same values: otherwise data decides a shape."""
    after = x.ndim - axes[0] - masks[0].ndim
    if len(masks) > 1 or math.prod(values.shape[: max(values.ndim - after, 0)]) != 1:
        return NotImplemented
    mask = masks[0].bool().reshape(*masks[0].shape, *[1] * after)
    values = values.reshape(values.shape[max(values.ndim - after, 0) :]).to(x.dtype)
    return torch.where(mask, x + values if add else values, x)


def _scatter(x: Any, dim: int, index: Any, source: Any, *, reduce: str | None = None) -> Any:
    if not index.numel():
        return x.clone()
    if not isinstance(source, torch.Tensor):
        source = x.new_full(index.shape, source)
    if not (x.ndim and index.ndim and source.ndim):
        table, index, source = (each.reshape(-1) for each in (x, index, source))
        return _scatter(table, 0, index, source, reduce=reduce).reshape(x.shape)
    dim, combine = dim % x.ndim, _COMBINERS[reduce]
    for axis, size in enumerate(index.shape):
        source = source if source.shape[axis] == size else source.narrow(axis, 0, size)
        if axis != dim and size != x.shape[axis]:
            part = _scatter(x.narrow(axis, 0, size), dim, index, source, reduce=reduce)
            return x.slice_scatter(part, axis, 0, size)
    if any(index.stride(a) != 0 and index.shape[a] != 1 for a in range(dim + 1, x.ndim)):
        x, index, source = (each.movedim(dim, -1) for each in (x, index, source))
        return _scatter(x, -1, index, source, reduce=reduce).movedim(-1, dim)
    # The index is the same all along the later axes, so whole rows move.
    while index.ndim > dim + 1:
        index = index.select(-1, 0)
    return _scatter_rows(x, index.reshape(-1, index.shape[dim]), source, dim, dim + 1, combine)


def _scatter_reduce(
    x: Any, dim: int, index: Any, source: Any, reduce: str, *, include_self: bool = True
) -> Any:
    start = x if include_self else _scatter(x, dim, index, _identity(reduce, x.dtype))
    result = _scatter(start, dim, index, source, reduce=reduce)
    if reduce != "mean":
        return result
    own = torch.full_like(x, int(include_self), dtype=torch.int32)
    counts = _scatter(own, dim, index, 1, reduce="add").clamp(min=1)
    return result / counts if x.is_floating_point() else (result // counts).to(x.dtype)


def _identity(reduce: str, dtype: torch.dtype) -> Any:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype == torch.bool:
        return reduce == "amin"
    if dtype.is_floating_point:
        return -math.inf if reduce == "amax" else math.inf
    return torch.iinfo(dtype).min if reduce == "amax" else torch.iinfo(dtype).max


def _adaptive_max_backward(rank: int, grad: Any, x: Any, indices: Any) -> Any:
    planes = x.new_zeros(x.shape).flatten(-rank)
    total = _scatter(planes, -1, indices.flatten(-rank), grad.flatten(-rank), reduce="add")
    return total.reshape(x.shape)


def _multinomial(weights: Any, count: int, replacement: bool = False, generator: Any = None) -> Any:
    """A race of exponential clocks, each as fast as its weight."""
    if generator is not None:
        return NotImplemented
    valid = (weights.isfinite() & (weights >= 0)).all() & (weights > 0).any(-1).all()
    torch._assert_async(valid, "weights must be finite, not negative, and not all zero")
    if replacement:
        weights = weights.unsqueeze(-2).expand(*weights.shape[:-1], count, -1)
    speeds = weights / -torch.rand_like(weights, dtype=torch.float32).clamp(min=2**-32).log()
    return speeds.argmax(-1) if replacement else speeds.topk(count).indices


def _rand_like(x: Any, dtype: Any = None, device: Any = None, **arrangement: Any) -> Any:
    return torch.rand(x.shape, dtype=dtype or x.dtype, device=device or x.device)
