"""Whether a product's operands lie in L0 without gaps.

The Cube's product takes three addresses and m, k and n, and no strides. L0 holds a matrix as rows
of fractals, or as columns of them, each as long as the matrix that was put there. So a product can
take some of those lines, but only whole ones.

    L0A on A2 holds rows of fractals:    a[16:32, :] is packed, and a[:, 16:32] is not
"""

from __future__ import annotations

from ...errors import CompileError
from ...ir.core import Op, Value
from ...ir.effects import accesses
from ...ir.index import Index, constant_of, upper
from ...ir.ops import MATMUL, VIEWS, memory_of
from ...ir.shapes import root_of, shape_of, window_of
from ...target.chips import Chip, fractal_shape


def line_axis(memory: str, chip: Chip) -> int:
    """The axis of a matrix, counted from the end, along which its fractals follow each other."""
    return -1 if chip.layouts[memory][1] == "Z" else -2


def require_packed(product: Op, chip: Chip) -> None:
    for view in (product[side] for side in ("a", "b", "dst")):
        memory = memory_of(view)
        if memory != "L1" and not _is_packed(view, product, chip):
            taken, other = ("rows", "columns")[:: 1 if line_axis(memory, chip) == -2 else -1]
            raise CompileError(
                f"this takes some {taken} of a tile in {memory}. They lie there with gaps, and a "
                f"product on {chip.name} takes no strides. Cut the tile before it reaches "
                f"{memory}, or cut its {other} instead.",
                product.loc,
            )


def _is_packed(view: Value, product: Op, chip: Chip) -> bool:
    memory = memory_of(view)
    along = line_axis(memory, chip)
    across = -3 - along
    fractal = fractal_shape(memory, chip.layouts[memory], view.element)
    if upper(window_of(view).sizes[across]) <= fractal[across]:
        return True  # one line has no gaps
    start, size = _span(view, along)
    if start != 0:
        return False
    if size == shape_of(root_of(view))[along]:
        return True
    # An edge tile is smaller than its buffer, and is packed by its own size as it is written.
    written = (
        x for op in _users(root_of(view)) if _starts_afresh(op) for x, w in accesses(op) if w
    )
    return any(root_of(x) is root_of(view) and _span(x, along) == (0, size) for x in written)


def _span(view: Value, axis: int) -> tuple[Index, Index]:
    window = window_of(view)
    return window.starts[axis], window.sizes[axis]


def _users(memref: Value) -> list[Op]:
    found = []
    for op in memref.users:
        found += _users(op.result) if op.name in VIEWS else [op]
    return found


def _starts_afresh(op: Op) -> bool:
    return op.name != MATMUL or constant_of(op["init"]) != 0
