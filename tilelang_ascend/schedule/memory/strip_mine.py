"""Works through a large tile in strips, so that it never has to be on the chip whole.

A large handover between the cores costs fewer flags and less traffic than many small ones, and a
deep load has longer rows. But a buffer that takes most of its memory cannot have a second slot. So
the ops around such a buffer go into a loop, and it shrinks to a strip:

    load %s : 128x512; vexp %s; store %s    =>    for %r { load %s[16 * %r] : 16x512; vexp; store }

Vector ops of a kernel with products are cut by rows. A product that is handed over is cut by rows
and columns, and any product along K if an operand is too large to have two slots.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from ...diagnostics import remark
from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.builders.base import Builder
from ...ir.core import Block, Op, Value
from ...ir.effects import accesses, has_effect, ops_between, written_roots
from ...ir.elementwise import of_hivm
from ...ir.index import Index, ceil_div, constant_of, expr_of, lower, maximum, minimum, upper
from ...ir.ops import COPY, MATMUL, VIEWS, memory_of
from ...ir.shapes import largest, placement_of, root_of, shape_of
from ...ir.simplify import simplify
from ...target.chips import FRACTAL_ROWS, ROW_BYTES, Chip
from ...target.costs import costs_of
from ..analysis.loops import loops_around
from ..context import Context
from .bufferize import allocate

Cut = dict[Op, dict[int, int]]  # for each op, the axis to cut of its operands, by their position

_ROW_WISE = ("hivm.hir.vcast", "hivm.hir.vbrc", "hivm.hir.vreduce", "hivm.hir.vcumsum", COPY)
_AUTHORS = {tile.BY_HAND, tile.PINNED, tile.ADDRESS, tile.BUFFERS}
_SIDES = {"m": ("a", 0), "n": ("b", 1)}  # the operand that has the axis, and its place in C
_SQUARE = 128  # rows or columns of a strip of a product, at which L0 feeds the Cube fast enough
_MOST_SLOTS = 4


def strip_mine(function: Op, context: Context) -> None:
    products, policy = function.find(MATMUL), SyncPolicy.of(function)
    fixed = any(tile.ADDRESS in op.attrs for op in function.find("memref.alloc"))
    if not products or fixed or policy.manual or policy.manual_cross:
        return
    for block in [block for op in function.walk() for block in op.blocks]:
        for run in list(_runs(block)):
            _cut_rows(run, context.chip)
    for product in products:
        _cut_product(product, context.chip)
    simplify(function)


def _bytes(view: Value) -> int:
    return math.prod(largest(shape_of(view))) * view.element.bits // 8


def _users(buffer: Value) -> Iterator[Op]:
    for user in buffer.users:
        if user.name in (*VIEWS, "hivm.hir.bitcast"):
            yield from _users(user.result)
        else:
            yield user


def _is_private(root: Value, ops: Cut | list[Op]) -> bool:
    """Whether `root` is a buffer of ours that only `ops` use, afresh each time."""
    alloc, first = root.defined_by("memref.alloc"), next(iter(ops))
    if not alloc or alloc.attrs.keys() & _AUTHORS or alloc.block is not first.block:
        return False
    return all(user in ops for user in _users(root) if user.parent)


def _shrinking(cut: Cut) -> set[Value]:
    """The buffers that can be replaced by one of a strip's size."""
    seen: dict[Value, set[object]] = defaultdict(set)
    for op, axes in cut.items():
        for at, view in enumerate(op.operands):
            if view.is_memref:
                how = shape_of(view), placement_of(view), view.element, axes.get(at)
                seen[root_of(view)].add(how if at in axes else None)
    alike = [root for root, ways in seen.items() if len(ways) == 1 and None not in ways]
    return {root for root in alike if memory_of(root) != "GM" and _is_private(root, cut)}


def _loop_over(
    cut: Cut, extent: Index, strip: int, at_least_once: bool = False
) -> tuple[Index, Index]:
    """Move the ops into a loop where the last of them stands. Gives a strip's start and length."""
    shrinking, last = _shrinking(cut), list(cut)[-1]
    count = ceil_div(maximum(extent, 1) if at_least_once and lower(extent) < 1 else extent, strip)
    loop = Builder.before(last).loop(0, count)
    start = expr_of(loop.body.args[0]) * strip
    length = (
        strip if isinstance(extent, int) and not extent % strip else minimum(strip, extent - start)
    )
    strips: dict[Value, Value] = {}
    for op, axes in cut.items():
        op.move_before(loop.body.terminator)
        b, operands = Builder.before(op), list(op.operands)
        for at, axis in axes.items():
            view, root = operands[at], root_of(operands[at])
            sizes = tuple(length if a == axis else size for a, size in enumerate(shape_of(view)))
            if root in shrinking and root not in strips:
                strips[root] = allocate(b, sizes, view.element, memory_of(view))
            offsets = [start if a == axis else 0 for a in range(len(sizes))]
            operands[at] = strips.get(root) or b.subview(view, offsets, sizes)
        op.set_operands(operands)
    remark(f"a tile of {int(upper(extent))} is taken in strips of {strip}", last.loc)
    return start, length


def _rows_of(op: Op) -> Index | None:
    """How many rows a Vector op has, if each needs only the same row of its operands."""
    views = [view for view, _ in accesses(op)]
    if not (of_hivm(op) or op.name in _ROW_WISE) or op.attrs.keys() & {
        tile.TRANSPOSE,
        tile.UNALIGNED,
    }:
        return None
    along = (*op.attrs.get("reduce_dims", ()), *op.attrs.get("cum_dims", ()))
    memories = [memory_of(view) for view in views]
    if 0 in along or "UB" not in memories or memories[0] in ("L0C", "L1"):
        return None
    rows = shape_of(op["dst"])[0]
    alike = all(view.shaped.rank == op["dst"].shaped.rank for view in views)
    sizes = {rows} if op.name == COPY else {rows, 1}
    return rows if alike and rows != 1 and all(shape_of(v)[0] in sizes for v in views) else None


def _row_layout(view: Value) -> object:
    """Equal for two views whose rows are the same bytes, and apart from each other."""
    place, (rows, *rest) = placement_of(view), shape_of(view)
    reach = 1 + sum((size - 1) * stride for size, stride in zip(rest, place.strides[1:]))
    apart = rows != 1 and upper(reach) <= lower(place.strides[0])
    return (place.offset, place.strides[0], view.element.bits) if apart else object()


def _runs(block: Block) -> Iterator[list[Op]]:
    """The longest lists of ops on the same rows that can all wait until the last of them."""
    run: list[Op] = []
    layouts: dict[Value, set[object]] = defaultdict(set)
    written: set[Value] = set()
    for op in block.ops:
        touched = [(root_of(view), view, writes) for view, writes in accesses(op)]
        shared = [(r, view) for r, view, writes in touched if r in (layouts if writes else written)]
        rows = _rows_of(op) if touched else None
        joins = bool(run) and rows is not None and rows == _rows_of(run[0])
        joins = joins and all(layouts[root] == {_row_layout(view)} for root, view in shared)
        opaque = bool(op.regions) or (has_effect(op) and not touched)
        larger = rows is not None and run and _largest_tile([op]) > _largest_tile(run)
        if run and not joins and (shared or opaque or larger):
            yield run
            run, layouts, written = [], defaultdict(set), set()
        if joins or (rows is not None and not run):
            run.append(op)
            for root, view, writes in touched:
                layouts[root].add(_row_layout(view))
                written |= {root} if writes else set()
    if run:
        yield run


def _largest_tile(ops: list[Op]) -> int:
    return max(_bytes(view) for op in ops for view, _ in accesses(op) if memory_of(view) == "UB")


def _cut_rows(run: list[Op], chip: Chip) -> None:
    size, room, rows = _largest_tile(run), chip.capacity["UB"], shape_of(run[0]["dst"])[0]
    if size <= room // (4 if loops_around(run[0].block) else 3):  # only a loop gains by slots
        return
    cut = {
        op: {at: 0 for at, v in enumerate(op.operands) if v.is_memref and shape_of(v)[0] == rows}
        for op in run
    }
    views = [op.operands[at] for op, axes in cut.items() for at in axes]
    unit = math.lcm(*map(_row_unit, views))
    strip = _power_of_two(room // 6 * int(upper(rows)) // size)
    strip = max(strip // unit, 1) * unit
    if strip < upper(rows) and _shrinking(cut):
        _loop_over(cut, rows, strip)


def _row_unit(view: Value) -> int:
    """A strip must start at a multiple of so many rows."""
    if memory_of(view) != "UB":
        return FRACTAL_ROWS if memory_of(view) == "L1" else 1
    stride = placement_of(view).strides[0]
    bits = (stride if isinstance(stride, int) else 1) * view.element.bits
    return 8 * ROW_BYTES // math.gcd(bits, 8 * ROW_BYTES)


def _power_of_two(most: int) -> int:
    return 1 << max(most, 1).bit_length() - 1


def _load_for(product: Op, side: str) -> Op | None:
    """The copy from GM that only this operand needs, if it can wait until the product."""
    view, root = product[side], root_of(product[side])
    load = next((op for op in _users(root) if op.parent and op.name == COPY), None)
    if not load or memory_of(view) != "L1" or not _is_private(root, [product, load]):
        return None
    whole = shape_of(load["src"]) == shape_of(load["dst"]) == shape_of(view)
    plain = memory_of(load["src"]) == "GM" and len(load.operands) == 2 and whole
    if (
        not plain
        or load.block is not product.block
        or root_of(product["a"]) is root_of(product["b"])
    ):
        return None
    return None if root_of(load["src"]) in written_roots(ops_between(load, product)) else load


def _handover(product: Op) -> Op | None:
    """The copy that takes the whole of a fresh product to the workspace, right after it."""
    root = root_of(product["dst"])
    store = next((op for op in _users(root) if op.parent and op.name == COPY), None)
    if not store or not constant_of(product["init"]) or not _is_private(root, [product, store]):
        return None
    whole = shape_of(store["src"]) == shape_of(store["dst"]) == shape_of(product["dst"])
    to_workspace = memory_of(store["dst"]) == "GM" and root_of(store["dst"]).op
    if not whole or not to_workspace or store.block is not product.block:
        return None
    return None if any(map(has_effect, ops_between(product, store))) else store


def _axis_in(product: Op, side: str, size: str) -> int:
    """Where the operand `side` has the product's axis `size`, as it lies in L1."""
    axis = ("mk" if side == "a" else "kn").index(size)
    return 1 - axis if f"{side}_transpose" in product.attrs else axis


def _cut_product(product: Op, chip: Chip) -> None:
    if {memory_of(product[side]) for side in "ab"} != {"L1"} or len(accesses(product)) != 3:
        return
    store, room = _handover(product), chip.capacity["L0C"] // 2
    # The outer loop streams its operand, and the other stays in L1. So the larger goes first.
    streamed = {size: _load_for(product, side) for size, (side, _) in _SIDES.items()}
    order = sorted(_SIDES, key=lambda size: -_bytes(load["dst"]) if (load := streamed[size]) else 0)
    for size in order if store else ():
        if store and _bytes(product["dst"]) > room and upper(expr_of(product[size])) > _SQUARE:
            _cut_result(product, store, size)
    fits = _bytes(product["a"]) + _bytes(product["b"]) <= chip.capacity["L1"]
    if store or (fits and loops_around(product.block)):
        _cut_depth(product, chip)


def _cut_result(product: Op, store: Op, size: str) -> None:
    side, place = _SIDES[size]
    axis, load = _axis_in(product, side, size), _load_for(product, side)
    cut: Cut = {load: {0: axis, 1: axis}} if load else {}
    cut[product] = {"ab".index(side): axis, product.operands.index(product["dst"]): place}
    cut[store] = {0: place, 1: place}
    _, length = _loop_over(cut, expr_of(product[size]), _SQUARE)
    product.set_group(size, [Builder.before(product).index(length)])


def _cut_depth(product: Op, chip: Chip) -> None:
    room, depth = chip.capacity["L1"] // 4, expr_of(product["k"])
    axes = {side: _axis_in(product, side, "k") for side in "ab"}
    loads = {s: load for s in "ab" if _bytes(product[s]) > room and (load := _load_for(product, s))}
    if not loads:
        return
    strip = _power_of_two(room // 2 * int(upper(depth)) // max(_bytes(product[s]) for s in loads))
    if any(axes[side] == 1 for side in loads):  # its rows must stay as long as a line of L2
        strip = max(strip, costs_of(chip).line_bytes * 8 // product["a"].element.bits)
    if not 4 * FRACTAL_ROWS <= strip < upper(depth):
        return
    cut: Cut = {load: {0: axes[side], 1: axes[side]} for side, load in loads.items()}
    cut[product] = {0: axes["a"], 1: axes["b"]}
    start, length = _loop_over(cut, depth, strip, at_least_once=True)
    b = Builder.before(product)
    product.set_group("k", [b.index(length)])
    product.set_group("init", [b.binary("arith.andi", product["init"], b.compare("eq", start, 0))])
    for side in loads:
        alloc = root_of(product[side]).op
        assert alloc
        alloc.attrs[tile.WANTED_BUFFERS] = _MOST_SLOTS
