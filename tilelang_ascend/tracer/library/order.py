"""The traced meaning of sorting, flipping and taking."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...errors import CompileError
from ...ir.core import Value
from ...ir.index import minimum
from ...lang import dtypes, functions, shapes
from ...lang.eager import as_axes
from ...lang.order import check_count
from ..coercion import as_tile, common_shape, fit, to_dtype
from ..functions import along_one_axis, astype
from ..values import Tile, builder, describe

_LONGEST_SORT = 2048  # for `topk`: a sort needs 16 bytes of scratch for each element of a row
_REARRANGED = ("tensor.extract_slice", "linalg.transpose", "tensor.expand_shape")


def sort_with_positions(x: Tile, axis: int, descending: Any) -> tuple[Tile, Tile]:
    work = dtypes.working(x.dtype)
    values, positions = builder().sort(to_dtype(x, work), axis, bool(descending), indices=True)
    return astype(Tile(values, work), x.dtype), Tile(positions, dtypes.int32)


def sort(x: Any, axis: Any, descending: Any) -> Tile:
    return sort_with_positions(*along_one_axis(x, axis), descending)[0]


def argsort(x: Any, axis: Any, descending: Any) -> Tile:
    return sort_with_positions(*along_one_axis(x, axis), descending)[1]


def topk(x: Any, k: Any, axis: Any) -> tuple[Tile, Tile]:
    (keys, along), count, b = along_one_axis(x, axis), check_count(k), builder()
    length = keys.dims[along]
    if isinstance(length, int) and length > 2 * _LONGEST_SORT and 0 < count <= _LONGEST_SORT // 2:
        values, positions = _tournament(keys.swapaxes(along, -1), count)
        return values.swapaxes(along, -1), positions.swapaxes(along, -1)
    sizes = [minimum(size, count) if at == along else size for at, size in enumerate(keys.dims)]
    values, positions = (
        Tile(b.slice(part.value, [0] * keys.ndim, sizes), part.dtype)
        for part in sort_with_positions(keys, along, descending=True)
    )
    return values, positions


def _tournament(keys: Any, k: int) -> tuple[Any, Any]:
    """The best of each run of a long row, and then the best of those. Ties keep their order."""
    *lead, length = keys.shape
    runs = length // _LONGEST_SORT
    whole = runs * _LONGEST_SORT
    best: Any = topk(keys[..., :whole].reshape(*lead, runs, _LONGEST_SORT), k, -1)
    starts = shapes.arange(runs)[:, None] * _LONGEST_SORT
    values, positions = (part.reshape((*lead, runs * k)) for part in (best[0], best[1] + starts))
    if whole < length:
        rest: Any = topk(keys[..., whole:], k, -1)
        values = shapes.concatenate([values, rest[0]], -1)
        positions = shapes.concatenate([positions, rest[1] + whole], -1)
    values, winners = topk(values, k, -1)
    return values, take_along_axis(positions, winners, -1)


def flip(x: Any, axis: Any) -> Tile:
    given = as_tile(x)
    value = given.value
    for along in as_axes(axis, given.ndim):
        value = value if given.dims[along] == 1 else builder().flip(value, along)
    return Tile(value, given.dtype)


def take_along_axis(x: Any, indices: Any, axis: Any) -> Tile:
    (table, along), picks = along_one_axis(x, axis), as_tile(indices)
    if picks.dtype.kind not in "iu" or picks.ndim != table.ndim:
        raise CompileError(
            f"a tile of shape {describe(table.dims)} needs integer indices with as many axes, but "
            f"these are {picks.dtype} of shape {describe(picks.dims)}"
        )
    others = common_shape([(*t.dims[:along], 1, *t.dims[along + 1 :]) for t in (table, picks)])
    source, positions = (
        fit(t.value, (*others[:along], t.dims[along], *others[along + 1 :]))
        for t in (table, _from_the_start(picks, table.shape[along]))
    )
    return Tile(builder().gather(source, positions, along, checked=True), table.dtype)


def _from_the_start(picks: Any, length: Any) -> Any:
    """As int32. An index that is outside the axis stays so."""
    if _is_order(picks.value):
        return picks
    signed = picks.dtype.kind == "i"
    if picks.dtype in (dtypes.int64, dtypes.uint32):
        picks = functions.clip(picks.astype(dtypes.int64), -(2**30), 2**30)
    picks = picks.astype(dtypes.int32)
    return functions.where(picks < 0, picks + length, picks) if signed else picks


def _is_order(value: Value) -> bool:
    """Whether these are positions that a sort gave, and so not negative."""
    while op := value.defined_by(*_REARRANGED):
        value = op["src"]
    found = value.defined_by("hfusion.sort")
    return found is not None and value is not found.result


TABLE: dict[str, Callable[..., Any]] = {
    "sort": sort,
    "argsort": argsort,
    "topk": topk,
    "flip": flip,
    "take_along_axis": take_along_axis,
}
