"""Loops that walk large tensors tile by tile, as MLIR's tiling leaves them.

Such a tensor stays in GM: a slice of it is a load, and an update of it a store. Each of these
loops becomes a launch, with the whole-tensor work around it in launches of its own.

    for { %t = extract_slice %x; %y = insert_slice %t into %y }    =>    for { load; store }
"""

from __future__ import annotations

from ...ir import abi, tile
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import Index, ceil_div, expr_of, maximum, product, upper
from ...ir.ops import ForLoop
from ...ir.shapes import index_list, root_of, shape_of
from ...ir.simplify import simplify
from ...ir.sizes import as_attribute, is_formula
from ...ir.types import I1
from .translator import Translator

WRITE = "bufferization.materialize_in_destination"
_READS = ("tensor.extract_slice", "tensor.extract")
_MOST_ON_CHIP = 16 * 1024  # bytes; a tensor up to this size is simply kept in UB


def keep_in_gm(t: Translator, always: bool) -> bool:
    """Whether anything was rewritten. `always` is for a grid, whose blocks share their tensors."""
    body, changed = t.function.body, False
    for op in list(body.ops):
        starts = op.group("inits") or (
            op.group("dst") if always and op.name == "tensor.insert_slice" else ()
        )
        for position, start in enumerate(starts if op.parent else ()):
            if start.is_tensor and (always or _is_large(start) or tile.PARALLEL in op.attrs):
                changed |= _update_in_place(t, op, position)
    for op in t.function.find(*_READS):
        source = op["src"]
        if source.block is body and (always or op.block is not body) and _is_large(source):
            view = _view_read_by(source) or _spill(t, source)
            _read_from(op, view)
            changed = True
    return changed


def _is_large(value: Value) -> bool:
    size = product(shape_of(value))
    return is_formula(size) and upper(size) * value.element.bits > 8 * _MOST_ON_CHIP


def _view_read_by(value: Value) -> Value | None:
    read = value.defined_by("bufferization.to_tensor")
    copies = [op for op in read["src"].users if op.name == "memref.copy"] if read else []
    return copies[0]["src"] if copies and root_of(copies[0]["src"]).op is None else None


def _scratch_for(t: Translator, value: Value) -> Value:
    t.b = TensorBuilder.at_start(t.function.body)
    return t.add_scratch(shape_of(value), value.element)


def _write(b: TensorBuilder, value: Value, view: Value) -> None:
    b.write(b.cast(value, view.element), view)


def _read(b: TensorBuilder, view: Value, like: Value) -> Value:
    return b.cast(b.read(view), like.element)


def _spill(t: Translator, value: Value) -> Value:
    assert value.op
    view, b = _scratch_for(t, value), TensorBuilder.after(value.op)
    users = list(value.users)
    _write(b, value, view)
    again = _read(b, view, value)
    for user in users:
        user.replace_operand(value, again)
    return view


def _window(b: TensorBuilder, op: Op, view: Value) -> Value:
    offsets, sizes = index_list(op, "offsets"), index_list(op, "sizes")
    return b.subview(view, offsets, sizes, op.attrs["static_strides"])


def _read_from(op: Op, view: Value) -> None:
    b = TensorBuilder.before(op)
    if op.name == "tensor.extract":
        at = [expr_of(index) for index in op.group("indices")]
        op.replace_with(b.cast(b.load(view, at), op.result.element))
    else:
        op.replace_with(_read(b, _window(b, op, view), op.result))


def _step(op: Op, position: int, found: list[Op]) -> Value | None:
    """The version of a tensor after `op`; `None` if `op` needs more than one version at a time."""
    if op.name == "tensor.insert_slice":
        found.append(op)
        return op.result
    last = _follow(op.body.args[position + 1], found)
    ends = [user for user in last.users if user.name not in _READS]
    if ends != [op.body.terminator] or [*map(last.__eq__, ends[0].operands)].count(True) != 1:
        return None
    found += [user for user in last.users if user.name in _READS]
    return op.results[position] if ends[0].operands[position] is last else None


def _follow(version: Value, found: list[Op]) -> Value:
    """Add the reads and updates from `version` on to `found`, and give the last version."""
    while True:
        reads = [user for user in version.users if user.name in _READS]
        others = [user for user in version.users if user not in reads]
        if len(others) != 1 or others[0].block is not version.block:
            return version
        op, ops = others[0], version.block.ops
        targets = op.group("inits" if op.name == "scf.for" else "dst")
        early = all(ops.index(read.ancestor_in(op.block) or op) < ops.index(op) for read in reads)
        if (
            op.name not in ("scf.for", "tensor.insert_slice")
            or targets.count(version) != 1
            or not early
        ):
            return version
        more: list[Op] = []
        following = _step(op, targets.index(version), more)
        if following is None:
            return version
        found += reads + more
        version = following


def _update_in_place(t: Translator, first: Op, position: int) -> bool:
    start, found = (first.group("inits") or first.group("dst"))[position], list[Op]()
    after = _step(first, position, found)
    last = _follow(after, found) if after else None
    if not last or not last.op or not any(op.name == "tensor.insert_slice" for op in found):
        return False
    writes = [op for op in last.users if op.name == WRITE and op["dst"].element is not I1]
    view = writes[0]["dst"] if writes else _scratch_for(t, start)
    if writes and view.op:
        view.op.move_before(t.function.body.ops[0])
        writes[0].erase()
    if not start.defined_by("tensor.empty") and _view_read_by(start) is not view:
        _write(TensorBuilder.before(first), start, view)
    last.replace_with(_read(TensorBuilder.after(last.op), view, last))
    for op in found:
        if op.name in _READS:
            _read_from(op, view)
        else:
            b = TensorBuilder.before(op)
            _write(b, op["src"], _window(b, op, view))
            op.replace_with(op["dst"])
    return True


def launches(function: Op) -> list[Op]:
    """A function for each loop that writes GM, and for each stretch of other writes."""
    groups: list[list[int]] = []
    ops = function.body.ops
    for at, op in enumerate(ops):
        if any(root_of(write["dst"]).op is None for write in op.find(WRITE)):
            joins = groups and not op.regions and not ops[groups[-1][0]].regions
            groups = [*groups[:-1], [*groups[-1], at]] if joins else [*groups, [at]]
    parts = []
    for number, group in enumerate(groups):
        part = function.clone()
        tops = list(part.body.ops)
        for at in {at for other in groups for at in other} - {*group}:
            for write in tops[at].find(WRITE):
                write.erase()
        simplify(part)
        part.attrs["sym_name"] += f"_{number}" if len(groups) > 1 else ""
        if tops[group[0]].regions:
            del part.attrs[tile.WHOLE]
            _spread_over_blocks(part, tops[group[0]])
        parts.append(part)
    return parts or [function]


def _spread_over_blocks(function: Op, loop: Op | None) -> None:
    """Up to three nested parallel loops become the grid."""
    grid: list[Index] = [1, 1, 1]
    for axis, block in enumerate(abi.KernelSignature(function).block_ids):
        if not loop or tile.PARALLEL not in loop.attrs or loop.results:
            break
        start, stop, step = map(expr_of, ForLoop.of(loop).bounds)
        trips = ceil_div(stop - start, step)
        if not is_formula(trips):
            break
        grid[axis], b = maximum(trips, 0), TensorBuilder.before(loop)
        function.attrs[tile.GRID] = as_attribute(grid)
        loop.body.args[0].replace_with(b.index(start + expr_of(block) * step))
        inner = loop.body.ops[:-1]
        for op in inner:
            op.move_before(loop)
        loop.erase()
        writers = [op for op in inner if op.find(WRITE)]
        loop = writers[0] if len(writers) == 1 else None
    simplify(function)
