"""Auto-scheduling: turns whole-tensor functions into tile-level ones.

`reading` makes a graph. `cuts` divides it into kernels, each a loop nest that `fuse` builds and
`limits` judges. `tiles` and `kernels` choose tile sizes, and `emit` writes HFusion.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...ir import abi, tile
from ...ir.abi import Declaration
from ...ir.attributes import UNIT
from ...ir.builders.base import Builder
from ...ir.core import Op
from ...ir.index import Index, maximum, typical
from ...target.chips import Chip
from .cuts import cut_graph
from .emit import emit
from .explain import explain
from .graph import Buffer, Node
from .kernels import CostFunction, Kernel, Search, choose_tiles, declare, share_out
from .long_sorts import split_long_sorts
from .reading import read_graph
from .unroll import unrolled
from .values import NotAGraph

__all__ = ["NotAGraph", "Schedule", "auto_schedule", "schedule_function"]


@dataclass
class Schedule:
    """The kernels of one whole-tensor function, in order. They name the arguments of `source`."""

    source: Op
    kernels: list[Kernel]
    reasons: dict[Buffer, tuple[Node, str]]


def schedule_function(function: Op, search: Search) -> Schedule:
    """Raises `NotAGraph` if the function is more than tensor maths."""
    function = unrolled(function)
    split_long_sorts(function)
    plan = cut_graph(read_graph(function), search.chip)
    buffers = dict.fromkeys(buffer for nest in plan.nests for buffer in nest.buffers)
    for number, buffer in enumerate(buffer for buffer in buffers if buffer.argument is None):
        buffer.name = f"t{number}"
    kernels = [choose_tiles(nest, function, search) for nest in plan.nests]
    return Schedule(function, kernels, plan.reasons)


def auto_schedule(module: Op, chip: Chip, cost: CostFunction) -> tuple[Op, str]:
    """A module with only tile-level functions, and an account of how they came about."""
    sources, notes = abi.functions(module), {}
    schedules: dict[Op, Schedule] = {}
    search = Search(chip, cost)
    for source in sources:
        name = source.attrs["sym_name"]
        notes[source] = f"{name}: tiled by its author"
        try:
            if tile.WHOLE in source.attrs:
                schedules[source] = schedule_function(source, search)
                notes[source] = f"{name}: nothing to compute"
        except NotAGraph as why:
            notes[source] = f"{name}: runs as one block, because it holds {why}\n{why.loc.quote()}"
    if not schedules:
        return module, "\n".join(notes.values())
    slots, slot_of = _plan_workspace([k for s in schedules.values() for k in s.kernels])
    scratch = [declare(slot, f"workspace{at}") for at, slot in enumerate(slots)]
    result, lines, emitted = abi.new_module(module.loc), [], {}
    for source in sources:
        kernels = schedules[source].kernels if source in schedules else []
        for number, kernel in enumerate(kernels):
            name = source.attrs["sym_name"] + (f"_{number}" if len(kernels) > 1 else "")
            function = result.body.append(_like(source, name, scratch))
            arguments = abi.KernelSignature(function).arguments
            own = dict(zip(abi.KernelSignature(schedules[source].source).arguments, arguments))
            spare = arguments[len(own) :]
            buffers = {
                buffer: own[buffer.argument] if buffer.argument else spare[slot_of[buffer]]
                for buffer in kernel.nest.buffers
            }
            scalars = {value: new for value, new in own.items() if not value.is_memref}
            emit(kernel.nest, kernel.sizes, kernel.cores, function, buffers, scalars)
            emitted[function] = kernel
            lines.append(explain(name, kernel, schedules[source].reasons))
        if not kernels:
            result.body.append(_unchanged(source, scratch, empty=source in schedules))
            lines.append(notes[source])
    for function, kernel in emitted.items():  # last, since it adds arguments to every launch
        share_out(function, kernel)
    return abi.with_format(result), "\n".join(lines)


def _plan_workspace(kernels: list[Kernel]) -> tuple[list[Buffer], dict[Buffer, int]]:
    """Intermediates of one type share a slot if no kernel lies in the lives of both."""
    uses = [[b for b in kernel.nest.buffers if b.argument is None] for kernel in kernels]
    last = {buffer: at for at, buffers in enumerate(uses) for buffer in buffers}
    slots: list[Buffer] = []
    slot_of: dict[Buffer, int] = {}
    for at, buffers in enumerate(uses):
        for buffer in (buffer for buffer in buffers if buffer not in slot_of):
            taken = {slot for other, slot in slot_of.items() if last[other] >= at}
            free = [
                n
                for n, s in enumerate(slots)
                if n not in taken and s.element is buffer.element and _compare(s.size, buffer.size)
            ]
            if not free:
                free = [len(slots)]
                slots.append(Buffer("", buffer.element, 0))
            slot = slot_of[buffer] = min(
                free, key=lambda n: abs(typical(slots[n].size - buffer.size))
            )
            slots[slot].size = maximum(slots[slot].size, buffer.size)
    return slots, slot_of


def _compare(a: Index, b: Index) -> bool:
    """Whether the same one is the larger at all sizes, so that a slot's formula stays short."""
    return maximum(a, b) in (a, b)


def _like(source: Op, name: str, scratch: list[Declaration]) -> Op:
    """An empty function that takes the arguments of `source`, and then the workspace's slots."""
    arguments = abi.KernelSignature(source).declarations
    arguments += [(type_, extra | {tile.SCRATCH: UNIT}) for type_, extra in scratch]
    function = abi.new_kernel(name, arguments, source.attrs[tile.GRID], source.loc)
    function.attrs |= {key: source.attrs[key] for key in source.attrs.keys() & {tile.REQUIRES}}
    return function


def _unchanged(source: Op, scratch: list[Declaration], empty: bool) -> Op:
    function = _like(source, source.attrs["sym_name"], scratch)
    function.attrs = source.attrs | function.attrs
    spare = abi.KernelSignature(function).arguments[len(abi.KernelSignature(source).arguments) :]
    mapping = dict(zip(source.body.args, (arg for arg in function.body.args if arg not in spare)))
    for op in [] if empty else source.body.ops[:-1]:
        function.body.append(op.clone(mapping))
    Builder(function.body, source.loc).op("func.return")
    return function
