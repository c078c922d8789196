"""Unrolls the short counted loops that pass whole tensors from layer to layer."""

from __future__ import annotations

from ...ir.builders.base import Builder
from ...ir.core import Op
from ...ir.effects import has_effect
from ...ir.index import expr_of
from ...ir.shapes import index_list
from ...ir.simplify import simplify
from ...ir.sizes import is_formula

_MOST_TRIPS = 64
_MOST_OPS = 20_000


def unrolled(function: Op) -> Op:
    """A copy of `function`."""
    function = function.clone()
    while loop := next((op for op in function.body.ops if _trips(op) is not None), None):
        if len(function.body.ops) > _MOST_OPS:
            break
        b, carried = Builder.before(loop), loop.group("inits")
        for at in _trips(loop) or ():
            mapping = dict(
                zip(loop.body.args, [b.constant(at, loop.body.args[0].element), *carried])
            )
            for op in loop.body.ops[:-1]:
                b.insert(op.clone(mapping))
            carried = tuple(mapping.get(value, value) for value in loop.body.terminator.operands)
        loop.replace_with(*carried)
        simplify(function)
    return function


def _trips(op: Op) -> range | None:
    if op.name != "scf.for" or not any(result.is_tensor for result in op.results):
        return None
    start, stop, step = map(expr_of, op.operands[:3])
    if not (
        isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step > 0
    ):
        return None
    trips = range(start, stop, step)
    return None if len(trips) > _MOST_TRIPS or any(map(_is_tiling, op.walk())) else trips


def _is_tiling(op: Op) -> bool:
    """Whether `op` shows that the author has tiled the loop, which then stays as it is."""
    if op.name in ("memref.subview", "tensor.extract_slice", "tensor.insert_slice"):
        axes = zip(index_list(op, "offsets"), index_list(op, "sizes"))
        moves = [size for start, size in axes if not is_formula(start)]
        return any(size != 1 for size in moves) or bool(moves and "insert" in op.name)
    return has_effect(op) and op.name != "memref.copy"
