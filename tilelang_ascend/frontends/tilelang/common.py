"""The operations that mean the same in both dialects: loops, allocations, scopes and hints."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from ...errors import CompileError
from ...ir import tile
from ...ir.index import Index, ceil_div, expr_of, minimum, product
from ...ir.shapes import root_of
from ...ir.types import I64, row_major
from ...tracer import by_hand, loops
from ...tracer.coercion import as_condition
from ...tracer.values import builder, integer
from . import buffers
from .buffers import Store, Variable, allocate, index, indices, region
from .interpreter import Condition, Parallel
from .state import Table, current

_SCOPES = {"c": "cube", "cube": "cube", "v": "vector", "vector": "vector"}


def vector_core() -> Any:
    return integer(expr_of(builder().op("hivm.hir.get_sub_block_idx", [I64]).result))


def serial(start: Any, stop: Any = None, step: Any = None, **_: Any) -> loops.Counted:
    bounds = [bound for bound in (start, stop, step) if bound is not None]
    return loops.range_(*(integer(index(bound)) for bound in bounds))


def pipelined(
    start: Any, stop: Any = None, num_stages: Any = 0, *_: Any, **__: Any
) -> loops.Counted:
    return replace(serial(start, stop), stages=integer(index(num_stages)).__index__())


def grid(*extents: Any) -> loops.Counted:
    return loops.Grid([serial(extent) for extent in extents], len(extents) == 1).in_order()


def persistent(domain: Any, wave_size: Any, block: Any, group_size: Any = 8) -> loops.Counted:
    """The positions in `domain` that fall to `block`, with the last axis walked in groups."""
    *outer, last = indices(domain)
    wave, first, group = index(wave_size), index(block), minimum(index(group_size), last)
    group = group if last % group == 0 else last
    radices = (last // group, *outer, group)

    def position(turn: Index) -> Any:
        number = turn * wave + first
        digits = [number // step % size for step, size in zip(row_major(radices), radices)]
        found = [*digits[1:-1], digits[0] * group + digits[-1]]
        return tuple(map(integer, found)) if outer else integer(found[0])

    return loops.Counted(ceil_div(product(radices) - first, wave), position)


def scope(name: str) -> Any:
    if str(name).lower() not in _SCOPES:
        raise CompileError(f"T.Scope takes 'C', 'V', 'Cube' or 'Vector', not {name!r}")
    return by_hand.scope(_SCOPES[name.lower()])


def alloc_var(dtype: Any, *args: Any, scope: str = "", init: Any = None) -> Variable:
    given = [arg for arg in (*args, init) if arg is not None and not isinstance(arg, str)]
    return Variable(dtype, given[0] if given else 0)


def _alloc(memory: str | None, shape: Any, dtype: Any, scope: str = "") -> Store:
    return allocate(shape, dtype, memory)


def annotate_address(addresses: dict[Store, Any]) -> None:
    for store, address in addresses.items():
        store.note(buffers.PIECEWISE)
        allocation = root_of(store.value).op
        if allocation is None:
            raise CompileError("a kernel argument cannot be given an address")
        allocation.attrs[tile.ADDRESS] = integer(index(address)).__index__()


def view(source: Store, shape: Any = None, dtype: Any = None) -> Store:
    dims = source.dims if shape is None else indices(shape)
    return buffers.strided(region(source), dims, row_major(dims), dtype).store


def show(*values: Any) -> None:
    if current().settings.sync.manual and any(map(buffers.is_array, values)):
        by_hand.barrier("ALL")  # as the library routine does
    by_hand.show(
        tuple(buffers.read(region(x)) if buffers.is_array(x) else buffers.scalar(x) for x in values)
    )


def device_assert(test: Any, message: str = "an assertion failed") -> None:
    condition = as_condition(buffers.scalar(test))
    if condition is False:
        raise CompileError(message)
    if condition is not True:
        builder().op("cf.assert", (), {"msg": message}, condition=condition)


def _hint(*_: Any, **__: Any) -> Any:
    """Advice on layouts or scheduling, which cannot change a result."""
    return nullcontext()


TABLE: Table = {
    "serial": serial,
    "unroll": serial,
    "vectorized": lambda *bounds: Parallel(indices(bounds)) if not bounds[1:] else serial(*bounds),
    "grid": grid,
    "Pipelined": pipelined,
    "Persistent": persistent,
    "Parallel": lambda *extents, coalesced_width=None: Parallel(indices(extents)),
    "loop_break": _hint,  # the interpreter acts on it
    "Scope": scope,
    "If": lambda test: Condition(buffers.scalar(test)),
    **{
        f"alloc_{name}": partial(_alloc, name.upper()) for name in ("ub", "L1", "L0A", "L0B", "L0C")
    },
    **{f"alloc_{name}": partial(_alloc, None) for name in ("shared", "fragment", "local")},
    "alloc_var": alloc_var,
    "annotate_address": annotate_address,
    "view": view,
    "device_assert": device_assert,
    **dict.fromkeys(("annotate_layout", "func_attr", "block_attr", "evaluate"), _hint),
    **dict.fromkeys(("Then", "Else", "block", "sync_threads", "assume"), _hint),
}
