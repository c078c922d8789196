"""Where a loop or a branch moves every lane of a tile of offsets alike, it carries one number.

    %r = for iter_args(%p = %start) { load %p; yield %p + splat %step }
        =>    %n = for iter_args(%d = 0) { load (%start + splat %d); yield %d + %step }

The accesses can then see the strides of `%start`.
"""

from __future__ import annotations

from ....ir.core import Op, Value
from ....ir.types import I32, I64
from .arithmetic import Tiles
from .parsing import shape, uniform_number


def carry_scalars(function: Op) -> None:
    # Inner ops first: each leaves a sum that the op around it can see through.
    for op in sorted(function.find("scf.for", "scf.while", "scf.if"), key=_depth, reverse=True):
        for at, result in enumerate(op.results):
            if result.is_tensor and result.element in (I32, I64):
                (_through_branch if op.name == "scf.if" else _through_loop)(op, at)


def _depth(op: Op) -> int:
    return len(list(op.ancestors()))


def uniform_scalar(b: Tiles, value: Value) -> Value | None:
    """The number in every lane of `value`, if its ops show that there is one."""
    if not value.is_tensor:
        return value
    if (known := uniform_number(value)) is not None:
        return b.constant(known, value.element)
    op = value.op
    if op and op.name in ("tt.splat", "tt.broadcast", "tt.expand_dims"):
        return uniform_scalar(b, op.operands[0])
    if not op or not op.name.startswith("arith.") or not op.operands:
        return None
    scalars = {}
    for operand in op.operands:
        if (scalar := uniform_scalar(b, operand)) is None:
            return None
        scalars[operand] = scalar
    result = b.insert(op.clone(scalars)).result
    result.type = value.element
    return result


def _split(b: Tiles, value: Value, until: Value | None = None) -> tuple[Value, Value]:
    """A tile, and the number that `value` adds to each of its lanes."""
    op = value.defined_by("arith.addi", "arith.subi") if value is not until else None
    if op:
        for tile, other in (op.operands, op.operands[::-1])[: 1 + (op.name == "arith.addi")]:
            if step := uniform_scalar(b, other):
                anchor, sum_ = _split(b, tile, until)
                return anchor, b.binary(op.name, sum_, step)
    return value, b.constant(0, value.element)


def _becomes_scalar(value: Value, anchor: Value, b: Tiles) -> None:
    users, value.type = list(value.users), value.element
    moved = b.binary("arith.addi", anchor, b.splat(value, shape(anchor)))
    for user in users:
        user.replace_operand(value, moved)


def _pass(op: Op, group: str, at: int, value: Value) -> None:
    op.set_group(group, [*op.group(group)[:at], value, *op.group(group)[at + 1 :]])


def _through_loop(op: Op, at: int) -> None:
    body, is_for = op.blocks[-1], op.name == "scf.for"
    carried, end = body.args[at + is_for], body.terminator
    anchor, step = _split(Tiles.before(end), end.operands[at], until=carried)
    if anchor is not carried:
        return
    start = op.group("inits")[at]
    for block in op.blocks:
        _becomes_scalar(block.args[at + is_for], start, Tiles.at_start(block))
    _becomes_scalar(op.results[at], start, Tiles.after(op))
    _pass(op, "inits", at, Tiles.before(op).constant(0, start.element))
    _pass(end, "values", at, Tiles.before(end).binary("arith.addi", carried, step))
    if not is_for:
        _pass(op.body.terminator, "values", at, op.body.args[at])


def _through_branch(op: Op, at: int) -> None:
    ends = [block.terminator for block in op.blocks]
    sides = [_split(Tiles.before(end), end.operands[at]) for end in ends]
    anchor = sides[0][0]
    if all(tile is anchor for tile, _ in sides):
        _becomes_scalar(op.results[at], anchor, Tiles.after(op))
        for end, (_, step) in zip(ends, sides):
            _pass(end, "values", at, step)
