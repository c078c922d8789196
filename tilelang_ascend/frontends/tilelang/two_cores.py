"""`T.Kernel(threads=2)`: each Vector core holds half the rows of every UB buffer.

That is only sound while the work on one row needs no other. When the kernel does anything else,
it is traced again with whole buffers on one core.
"""

from __future__ import annotations

from typing import Any

from ...ir.index import Index
from ...tracer.values import Int, integer
from .buffers import Region, Store, index
from .parallel import Linear
from .state import Retrace, current
from .symbols import as_sizes

_ROW_BY_ROW = {
    "add", "sub", "mul", "div", "max", "min", "pow", "exp", "ln", "abs", "sqrt", "rsqrt", "relu",
    "sin", "cos", "sigmoid", "silu", "reciprocal", "leaky_relu", "axpy", "mul_add_dst", "fill",
    "clear", "cast", "compare", "select", "atomic_add", "broadcast", "bitwise_and", "bitwise_or",
    "bitwise_xor", "bitwise_not", "bitwise_lshift", "bitwise_rshift", "copy", "reduce_sum",
    "reduce_max", "reduce_min",
}  # fmt: skip


def require(sound: bool) -> None:
    state = current()
    if not sound and state.halves:
        state.facts.can_halve = False
        raise Retrace("")


def share_of(key: Any, extent: Index) -> tuple[Index, Index]:
    """The first iteration that this core runs of the loop `key`, and how many it runs."""
    state = current()
    if not (state.halves and key in state.facts.row_loops):
        return 0, extent
    return index(state.vector_core) * (extent // 2), extent // 2


def _in_row_loops() -> int:
    state = current()
    return sum(key in state.facts.row_loops for key, _, _ in state.loops) if state.halves else 0


def local(store: Store, subscript: Any) -> Any:
    """`subscript`, with the row counted from the first that this core holds."""
    if not store.halved:
        return subscript
    state, rows, (row, *rest) = current(), store.dims[0], as_sizes(subscript)
    if isinstance(row, slice):
        require(index(row.start or 0) == 0 and (row.stop is None or index(row.stop) == 2 * rows))
        return (slice(None), *rest)
    keys = [key for key, extent, counter in state.loops if counter is row and extent == 2 * rows]
    require(bool(keys) and isinstance(row, Int | Linear))
    if keys[0] not in state.facts.row_loops:
        state.facts.row_loops.add(keys[0])
        raise Retrace("")
    require(_in_row_loops() == 1)
    first = index(state.vector_core) * rows
    if isinstance(row, Linear):
        return (Linear(row.base - first, row.factors), *rest)
    return (integer(row.index - first), *rest)


def check_write(holder: Any) -> None:
    """What a loop over rows writes must belong to the row."""
    if _in_row_loops():
        require(isinstance(holder, Store) and (holder.halved or holder.memory == "GM"))


def check_operation(name: str, operands: list[Any]) -> None:
    buffers = [x for x in operands if isinstance(x, Store | Region)]
    stores = [x if isinstance(x, Store) else x.store for x in buffers]
    staging, in_rows = current().facts.staging, _in_row_loops()
    passes_through = name == "copy" and any(store.memory == "GM" for store in stores)
    for given, store in zip(buffers, stores):
        if store.site in staging:
            require(passes_through)
        elif in_rows and store.memory == "UB" and passes_through and given is store:
            staging.add(store.site)
            raise Retrace("")
        elif in_rows:
            one_row = isinstance(given, Region) and given.points[0]
            require(store.memory == "GM" or (store.halved and one_row))
    if any(store.halved for store in stores):
        require(name.removeprefix("tile.") in _ROW_BY_ROW)
        require(name == "tile.broadcast" or all(s.halved for s in stores if s.memory == "UB"))
