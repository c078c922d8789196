"""Loads and moves write whole blocks of 32 bytes. This tells whether that can do harm."""

from __future__ import annotations

from ...ir.core import Value
from ...ir.effects import accesses
from ...ir.index import is_multiple, leaves
from ...ir.ops import VIEWS
from ...ir.shapes import placement_of, root_of, shape_of
from ..analysis.loops import loops_around
from .forms import axes_of, block_elements


def owns_padding(view: Value) -> bool:
    """Whether no data lies between the end of a row of `view` and the end of its block."""
    axes = axes_of(shape_of(view), [view])
    length = axes[-1].size if axes else 1
    if view.element.bits > 1 and is_multiple(length, block_elements(view)):
        return True
    root = root_of(view)
    if root.op is None:
        return False
    # If rows get shorter while the buffer lives, the ends of earlier ones may still be wanted.
    outlived = set(loops_around(view.block)) - set(loops_around(root.block))
    if any(loop.contains(leaf) for loop in outlived for leaf in leaves(length)):
        return False
    return all(_same_columns(view, other) for other in _written_views(root))


def _written_views(view: Value) -> list[Value]:
    found = []
    for user in view.users:
        if user.name in (*VIEWS, "hivm.hir.bitcast"):
            found += _written_views(user.result)
        elif (view, True) in accesses(user):
            found.append(view)
    return found


def _same_columns(a: Value, b: Value) -> bool:
    """Whether both have rows of one length, a whole number of rows apart."""
    first, second = (axes_of(shape_of(view), [view]) for view in (a, b))
    gap = placement_of(a).offset - placement_of(b).offset
    if a.element.bits != b.element.bits or first[-1:] != second[-1:]:
        return False
    strides = [step for step in placement_of(root_of(a)).strides if step != 1]
    row = strides[-1] if strides and isinstance(strides[-1], int) else 0
    return gap == 0 or (row > 0 and row % block_elements(a) == 0 and is_multiple(gap, row))
