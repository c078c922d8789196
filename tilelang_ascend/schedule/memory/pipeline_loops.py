"""Overlaps the iterations of a loop whose author asked for `n` stages, as TileLang does.

In a loop on one core, each buffer that is loaded from GM rotates through `n` slots. A loop over
both cores is cut wherever the core changes, and each part is run for `n` iterations in a row. What
one part hands to another then has a version for each of them.

    for i { C(i); V(i) }    =>    for i step 2 { C(i); C(i + 1); V(i); V(i + 1) }
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from ...diagnostics import remark
from ...ir import abi, tile
from ...ir.abi import SyncPolicy
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.effects import accesses, core_of, written_roots
from ...ir.index import Expr, Index, constant_of, expr_of, lower, product, upper
from ...ir.ops import COPY, MATMULS, VIEWS, memory_of
from ...ir.shapes import largest, placement_of, root_of, shape_of
from ...ir.simplify import simplify
from ..analysis.tasks import clone_from, iterations, tasks_of
from ..context import Context

_MOST_STAGES = 16


class _InOrder(Exception):
    """Says why the iterations cannot be overlapped."""


def pipeline_loops(function: Op, context: Context) -> None:
    loops = [loop for loop in function.find("scf.for") if tile.PIPELINED in loop.attrs]
    for loop in reversed(loops):
        stages, policy = min(loop.attrs.pop(tile.PIPELINED), _MOST_STAGES), SyncPolicy.of(function)
        mixed = {"cube", "vector"} <= {core_of(op) for op in loop.walk()}
        try:
            if policy.manual or (mixed and policy.manual_cross):
                raise _InOrder("its flags are written by hand")
            if mixed and context.options.cv_pipeline:
                _run_in_batches(loop, stages, function)
            elif not mixed and context.options.multibuffer:
                _rotate_loads(loop, stages)
        except _InOrder as reason:
            remark(f"the iterations of this loop are not overlapped: {reason}", loop.loc)
    if loops:
        simplify(function)


def _touches(ops: Sequence[Op], root: Value) -> Iterator[tuple[Op, Value, bool]]:
    """The accesses to `root` in order, each with its view and whether it writes."""
    for op in (inner for outer in ops for inner in outer.walk()):
        adds = tile.ATOMIC in op.attrs or (op.name in MATMULS and constant_of(op["init"]) == 0)
        for view, writes in accesses(op):
            if root_of(view) is root:
                yield op, view, writes and not adds


def _uses(buffer: Value) -> Iterator[Op]:
    """The views of `buffer`, each after its source, and the ops that use it or them."""
    for user in buffer.users:
        yield user
        yield from _uses(user.result) if user.name in (*VIEWS, "hivm.hir.bitcast") else ()


def _stays_inside(root: Value, loop: Op) -> bool:
    return all(op.ancestor_in(loop.body) for op in _uses(root) if accesses(op))


def _sink(alloc: Op, loop: Op) -> None:
    """Make a buffer new in each iteration."""
    first = loop.body.ops[0]
    for op in (alloc, *_uses(alloc.result)):
        if not op.ancestor_in(loop.body):
            op.move_before(first)


def _rotate_loads(loop: Op, slots: int) -> None:
    loads = [op for op in loop.body.ops if op.name == COPY and memory_of(op["src"]) == "GM"]
    for load in loads:
        root = root_of(load["dst"])
        alloc, (_, _, writes) = root.op, next(_touches(loop.body.ops, root))
        if not alloc or not writes or tile.ADDRESS in alloc.attrs or not _stays_inside(root, loop):
            continue
        if math.prod(largest(shape_of(load["dst"]))) == math.prod(alloc.attrs[tile.TILE_SHAPE]):
            _sink(alloc, loop)
            alloc.attrs[tile.WANTED_BUFFERS] = loop.attrs[tile.PIPELINED] = slots


def _run_in_batches(loop: Op, batch: int, function: Op) -> None:
    tasks = None if loop.results else tasks_of(loop)
    if tasks is None:
        raise _InOrder("it carries a scalar, reads one, or has a branch or a loop over both cores")
    parts = [[t.op for t in run] for _, run in itertools.groupby(tasks, lambda task: task.core)]
    touched = dict.fromkeys(root_of(view) for op in loop.walk() for view, _ in accesses(op))
    written = written_roots(loop.walk())
    handed = [
        root
        for root in touched
        if root in written and not loop.contains(root) and _is_handed_on(root, parts)
    ]
    for root in handed:
        _require_versions(root, loop, function)
    windows = {root: _window(root, loop) for root in handed if not root.op}
    for root in handed:
        if root.op:
            _sink(root.op, loop)
        else:
            _make_private(root, *windows[root], loop)
    b, step = Builder.before(loop), expr_of(loop["step"])
    start, batches = expr_of(loop["start"]), iterations(loop) // batch
    outer = b.loop(0, batches)
    loop.set_group("start", [b.index(start + batches * batch * step)])  # it does what is left over
    b, mappings = Builder.at_start(outer.body), []
    for number in range(batch):
        counter = start + (expr_of(outer.body.args[0]) * batch + number) * step
        mappings.append({loop.body.args[0]: b.index(counter)})
    for part, mapping in itertools.product(parts, mappings):
        for op in part:
            clone_from(b, op, loop, mapping)
    if upper(iterations(loop)) <= 0:
        loop.erase()


def _is_handed_on(root: Value, parts: list[list[Op]]) -> bool:
    """Whether several parts use `root`, and not each as its own scratch."""
    users = [part for part in parts if any(_touches(part, root))]
    return len(users) > 1 and (not root.op or any(_reads_old_data(p, root) for p in users))


def _reads_old_data(part: list[Op], root: Value) -> bool:
    known: list[tuple[Index, Index]] = []  # runs of bits that the part is sure to have written
    for op, view, writes in _touches(part, root):
        bits, count = view.element.bits, _extent(view)
        start, stop = placement_of(view).offset * bits, (placement_of(view).offset + count) * bits
        if not writes and not any(lower(start - a) >= 0 and upper(stop - z) <= 0 for a, z in known):
            return True
        if writes and op in part and count == product(shape_of(view)):
            known.append((start, stop))
    return False


def _extent(view: Value) -> Index:
    """The elements from a view's first to its last."""
    axes = zip(shape_of(view), placement_of(view).strides)
    return 1 + sum((size - 1) * stride for size, stride in axes)


def _require_versions(root: Value, loop: Op, function: Op) -> None:
    if root.op is None:
        # TileLang knows a workspace by its name, and no caller can count on what it holds.
        declared = function.attrs["arg_attrs"][function.body.args.index(root)]
        if "workspace" not in declared.get(tile.NAME, "") or abi.ROLE in declared:
            raise _InOrder(f"the cores share `{declared.get(tile.NAME)}`, which is no workspace")
    elif tile.ADDRESS in root.op.attrs:
        raise _InOrder("a buffer that needs several versions has a fixed address")
    _, _, writes = next(_touches(loop.body.ops, root))
    if not writes or not _stays_inside(root, loop):
        raise _InOrder("a buffer that its parts share also carries data between iterations")


def _window(argument: Value, loop: Op) -> tuple[Index, int]:
    """Where the part of an argument that one block uses starts, and its size."""
    views = [view for _, view, _ in _touches(loop.body.ops, argument)]
    offsets = [placement_of(view).offset for view in views]
    terms = [offset.terms if isinstance(offset, Expr) else () for offset in offsets]
    common = tuple(term for term in terms[0] if all(term in others for others in terms))
    start = Expr(common) if common else 0
    size = max(upper(offset - start + _extent(view)) for offset, view in zip(offsets, views))
    plain = all(view.element is argument.element for view in views)
    if not plain or not math.isfinite(size) or any(lower(at - start) < 0 for at in offsets):
        raise _InOrder("the part of a workspace that a block uses is not known")
    return start, int(size)


def _make_private(argument: Value, start: Index, size: int, loop: Op) -> None:
    """Give each iteration a workspace of its own, in place of its part of `argument`."""
    attrs = {tile.TILE_SHAPE: (size,)}
    private = Builder.at_start(loop.body).alloc((size,), argument.element, "GM", attrs)
    for op, view, _ in list(_touches(loop.body.ops, argument)):
        place, b = placement_of(view), Builder.before(op)
        op.replace_operand(
            view, b.reinterpret(private, place.offset - start, shape_of(view), place.strides)
        )
