"""The one scatter that ATen's are all written with, and its kernel.

The auto-scheduler has no stores at positions that data decides, so this kernel has its own grid.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Graph, Node

from ...driver.compiled import Source
from ...ir.sizes import sizes_in
from ...lang import dtypes
from ...options import Options
from ...runtime.arguments import as_array
from ...target.chips import Chip
from ...tracer import by_hand, loops
from ...tracer.arithmetic import operate
from ...tracer.outline import outline
from ...tracer.trace import tracing
from .nodes import location_of, name_of
from .segment import Forms, Segment

_WIDEST = 1024  # columns of a tile
_TILE = 4096  # elements
_TALLEST = 128  # rows of a tile

# With `table` seen as [batch, row, column], where its axes from `start` to before `stop` make the
# row: `table[b, rows[b, n], :] = values[b, n, :]`, in the order of n. One line of `rows` may serve
# all batches. `combine` is "", or the operator that joins a value to what is there.
torch.library.define(
    "tilelang_ascend::scatter_rows",
    "(Tensor table, Tensor rows, Tensor values, int start, int stop, str combine) -> Tensor",
)
torch.library.register_fake("tilelang_ascend::scatter_rows", lambda x, *_: torch.empty_like(x))
SCATTER_ROWS = torch.ops.tilelang_ascend.scatter_rows.default


def copy_shared_tables(graph: Graph) -> None:
    """The kernel works in place. Give it a copy, unless the model itself scatters in place."""
    for node in graph.find_nodes(op="call_function", target=SCATTER_ROWS):
        table = node.args[0]
        if write_back := _write_back(node):
            write_back.replace_all_uses_with(table)
            graph.erase_node(write_back)
            continue
        with graph.inserting_before(node):
            copy = graph.call_function(torch.ops.aten.clone.default, (table,))
        dense = table.meta["val"].clone(memory_format=torch.contiguous_format)
        copy.meta = node.meta | {"val": dense}
        node.update_arg(0, copy)


def _write_back(node: Any) -> Any:
    """The `copy_` of a scatter's result to its table, if nothing needs the two to be distinct."""
    table, rows, values = node.args[:3]
    others = [user for user in table.users if user is not node]
    if [(name_of(user), user.args[:2]) for user in others] != [("copy_", (table, node))]:
        return None
    returned = any(user.op == "output" for user in node.users)
    alone = table not in (rows, values) and not returned
    return others[0] if alone and table.meta["val"].is_contiguous() else None


class Scatter(Segment):
    """A segment of one `scatter_rows`."""

    def compile(self, inputs: dict[Node, Any], forms: Forms, chip: Chip, options: Options) -> Any:
        (node,) = self.nodes
        arguments: Any = node.args
        arrays = {name: inputs[x] for name, x in zip(("table", "rows", "values"), arguments)}
        place, sizes = location_of(node), sizes_in(forms.values())

        def source() -> Source:
            with tracing("scatter", arrays, place, sizes) as (trace, buffers):
                trace.builder.loc = place
                _trace_scatter(*buffers.values(), *arguments[3:])
            return Source("scatter", outline(trace.function))

        key = (*arrays.values(), *arguments[3:], *forms.items(), place)
        return self.compiler.program(key, chip, options, source)

    def launch(
        self, compiled: Any, given: dict[Node, Any], sizes: Mapping[str, int], options: Options
    ) -> dict[Node, Any]:
        arguments: Any = self.nodes[0].args[:3]
        arrays = [as_array(given[node].detach(), node.name) for node in arguments]
        compiled._under(options)._preset(sizes)(*arrays)
        return {self.nodes[0]: given[arguments[0]]}


def _trace_scatter(table: Any, rows: Any, values: Any, start: int, stop: int, combine: str) -> None:
    batches, count, columns = values.shape
    table = table.reshape(batches, math.prod(table.shape[start:stop]), columns)
    shared = rows.dims[0] == 1
    width = min(columns, _WIDEST) if isinstance(columns, int) else _WIDEST

    def add_atomically(block: Any) -> None:
        batch, some, span = block
        picks = rows[0 if shared else batch, some]
        by_hand.atomic("add", table, (batch, picks, span), values[batch, some, span])

    def update(batch: Any, at: Any, span: Any) -> None:
        where, value = (batch, rows[0 if shared else batch, at], span), values[batch, at, span]
        table[where] = operate(combine, table[where], value) if combine else value

    def update_in_order(block: Any) -> None:
        """One block has all the rows, which may repeat, of its columns."""
        _for_each(loops.range_(count), lambda at: update(block[0], at, block[1]))

    if combine == "add" and table.dtype in (dtypes.float32, dtypes.int32):
        blocks = (None, min(_TILE // width, _TALLEST), width)
        _for_each(loops.grid((batches, count, columns), blocks), add_atomically)
    else:
        _for_each(loops.grid((batches, columns), (None, width)), update_in_order)


def _for_each(loop: Any, body: Any) -> None:
    loops.run(loop, {}, [], [], lambda variables, item: body(item) or variables)
