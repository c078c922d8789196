"""Cross-core sync for kernels whose Cube and Vector parts are written one after the other.

TileLang reads such parts as concurrent programs: the n-th copy that one core makes of a workspace
pairs with the other core's n-th. Where the text's order is a valid schedule too, the compiler's
own sync serves, and this does nothing.
"""

from __future__ import annotations

from collections import defaultdict

from ...errors import CompileError
from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders import sync
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.effects import core_of
from ...ir.index import Index, expr_of, leaves, product
from ...ir.ops import COPY, memory_of
from ...ir.shapes import placement_of, root_of
from ..context import Context

_FLAGS = 14  # the last two are the compiler's


def _loops(op: Op) -> list[Op]:
    return [outer for outer in op.ancestors() if outer.name == "scf.for" and outer is not op]


def _runs(op: Op) -> Index:
    return product(expr_of(loop["stop"]) for loop in _loops(op))


def _pairs(function: Op) -> list[tuple[Op, Op]]:
    """Each copy that writes an argument, with the other core's copy that reads it."""
    found: dict[tuple[Value, str, str | None], list[Op]] = defaultdict(list)
    for op in function.find(COPY):
        for side in ("src", "dst"):
            if memory_of(op[side]) == "GM" and root_of(op[side]).op is None:
                found[root_of(op[side]), side, core_of(op)].append(op)
    return [
        pair
        for (root, side, core), writers in found.items()
        if side == "dst"
        for pair in zip(
            writers, found.get((root, "src", "cube" if core == "vector" else "vector"), ())
        )
    ]


def _is_out_of_order(writer: Op, reader: Op, order: list[Op]) -> bool:
    if order.index(reader) < order.index(writer):
        return True
    own = [loop for loop in _loops(writer) if loop not in _loops(reader)]
    moves = leaves(placement_of(writer["dst"]).offset)
    return any(not any(map(loop.contains, moves)) for loop in own) and _runs(writer) == _runs(
        reader
    )


def _equally_often(writer: Op, reader: Op) -> tuple[Op, Op]:
    """The innermost ops around the two that run equally often."""
    for first in (writer, *_loops(writer)):
        for second in (reader, *_loops(reader)):
            if _runs(first) == _runs(second):
                return first, second
    raise AssertionError("the outermost loops run once")


def pair_copies(function: Op, context: Context) -> None:
    if function.attrs.pop(tile.CONCURRENT_CORES, None) is None:
        return
    pairs, order = _pairs(function), function.walk()
    if not any(_is_out_of_order(*pair, order) for pair in pairs):
        return
    if len(pairs) > _FLAGS:
        raise CompileError(f"only {_FLAGS} copies can pass between the cores", pairs[-1][0].loc)
    function.attrs[tile.MANUAL_CROSS_SYNC] = UNIT
    for flag, (writer, reader) in enumerate(pairs):
        cube_sends, (first, second) = core_of(writer) == "cube", _equally_often(writer, reader)
        sender, receiver = ("cube", "vector") if cube_sends else ("vector", "cube")
        pipe = "FIX" if cube_sends else "MTE3"
        sync.cross_flag(Builder.after(first), "set", sender, pipe, "S", flag)
        sync.cross_flag(Builder.before(second), "wait", receiver, "S", "MTE2", flag)
