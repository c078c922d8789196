"""Cuts a traced function into launches: one for each grid, and one for each stretch of code
between grids that writes an argument. What a launch needs from before it is computed again."""

from __future__ import annotations

from ..errors import CompileError
from ..ir import abi, tile
from ..ir.attributes import UNIT
from ..ir.builders.base import Builder
from ..ir.core import Op, Value
from ..ir.registry import OPS
from ..ir.shapes import root_of
from ..ir.simplify import simplify
from ..ir.sizes import require_at_launch


def _arguments(op: Op, role: str) -> list[Value]:
    """The kernel arguments that `op`, or anything in it, "reads" or "writes"."""
    roots = [
        root_of(value)
        for inner in op.walk()
        if inner.name in OPS
        for group in getattr(inner.definition, role)
        for value in inner.group(group)
        if value.is_memref
    ]
    return [root for root in roots if root.op is None]


def _is_observable(op: Op) -> bool:
    return bool(_arguments(op, "writes") or op.find("hfusion.print"))


def outline(traced: Op) -> Op:
    launches: list[list[Op]] = []
    shared: list[Op] = []
    stretch: list[Op] | None = None
    for op in traced.body.ops:
        if op.name == tile.GRID_OP:
            launches.append([*shared, op])
            stretch = None
        elif _is_observable(op):
            if stretch is None:
                launches.append(stretch := list(shared))
            stretch.append(op)
        else:
            shared.append(op)
            if launches and (stretch is not None or not op.results):
                trailing = shared[shared.index(op) :] if stretch is not None else shared
                launches[-1] += [other for other in trailing if other not in launches[-1]]
    module, name = abi.new_module(traced.loc), traced.attrs["sym_name"]
    launches = launches or [shared]
    for number, ops in enumerate(launches):
        function = _launch(traced, ops)
        function.attrs["sym_name"] = f"{name}_{number}" if len(launches) > 1 else name
        module.body.append(function)
    return abi.with_format(module)


def _launch(traced: Op, ops: list[Op]) -> Op:
    arguments = abi.KernelSignature(traced).declarations
    function = abi.new_kernel("", arguments, (1, 1, 1), traced.loc)
    function.attrs = traced.attrs | function.attrs | {tile.WHOLE: UNIT}
    mapping = dict(zip(traced.body.args, function.body.args))
    stale: dict[Op, Op] = {}
    for op in ops:
        if op.name == tile.GRID_OP:
            function.attrs[tile.GRID] = op.attrs[tile.GRID]
            del function.attrs[tile.WHOLE]
            mapping.update(zip(op.body.args, abi.KernelSignature(function).block_ids))
        for inner in op.body.ops if op.name == tile.GRID_OP else [op]:
            copy = function.body.append(inner.clone(mapping))
            if _overwritten(op, traced, ops):
                stale[copy] = op
    Builder(function.body, traced.loc).op("func.return")
    simplify(function)
    if any(list(map(require_at_launch, function.find("cf.assert")))):
        simplify(function)
    foreign = [op for op in function.body.walk() if not all(map(function.contains, op.operands))]
    if culprits := foreign + [op for op in stale if op.parent]:
        raise CompileError(
            "this value is made outside tile.grid, from memory that the kernel goes on to write, "
            "so a later launch cannot make it again. Store it in an argument and read it there.",
            culprits[0].loc,
        )
    return function


def _overwritten(op: Op, traced: Op, launch: list[Op]) -> bool:
    """Whether what `op` read may have changed by the time `launch` repeats it."""
    read = _arguments(op, "reads") if op.name != tile.GRID_OP else []
    if not read:
        return False
    order = traced.body.ops
    since = order[order.index(op) + 1 : max(map(order.index, launch)) + 1]
    others = [later for later in since if later not in launch or later.name == tile.GRID_OP]
    return any(value in read for later in others for value in _arguments(later, "writes"))
