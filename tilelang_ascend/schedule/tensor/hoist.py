"""Lifts loads that every iteration repeats, and what is computed from them alone, out of loops.

for %i { %g = load %gain; ... }    =>    %g = load %gain; for %i { ... }
"""

from __future__ import annotations

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.builders.hivm import load_of
from ...ir.core import Op
from ...ir.effects import is_pure, written_roots
from ...ir.ops import MATMULS, PIN
from ...ir.shapes import root_of
from ...ir.simplify import simplify
from ..analysis.loops import always_runs
from ..context import Context

_STAY = (*MATMULS, "hivm.hir.vbrc")  # a fill is cheaper to repeat than to keep


def hoist(function: Op, context: Context) -> None:
    if not context.options.hoist or SyncPolicy.of(function).manual:
        return
    for loop in reversed(function.find("scf.for")):
        if always_runs(loop) and tile.THREADS not in loop.attrs:
            _hoist_from(loop)
    simplify(function)


def _hoist_from(loop: Op) -> None:
    written = written_roots(loop.walk())
    for op in list(loop.body.ops):
        if op.regions or not op.results or not op.result.is_tensor or op.name in (*_STAY, PIN):
            continue
        if any(user.name == PIN for user in op.result.users):  # the author chose its place
            continue
        stable = root_of(op["src"]) not in written if load_of(op.result) else is_pure(op)
        inits = [value for value in op.group("dst") if value.defined_by("tensor.empty")]
        needs = [v for v in op.operands if v not in inits] + [
            s for v in inits if v.op for s in v.op.operands
        ]
        if stable and op.name != "tensor.empty" and not any(map(loop.contains, needs)):
            for init in inits:
                if init.op and loop.contains(init):
                    init.op.move_before(loop)
            op.move_before(loop)
