"""`tl.reduce` and `tl.associative_scan`, whose combiner is any function of two sets of lanes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from ....errors import CompileError
from ....ir.builders.hfusion import TensorBuilder, identity_of
from ....ir.core import Block, Op, Value
from ....ir.types import F32, I1, I16, I32, Tensor
from ...mlir.arithmetic import ON_TRUTH, function_named
from ...mlir.reductions import ORDERING, only_orders
from .arithmetic import Tiles
from .lanes import Irregular, Lanes
from .parsing import number, shape
from .rules import rule

_NATIVE = ("add", "mul", "max", "min", "and", "or", "xor")


def _single_step(body: Block) -> str:
    """The elementwise function, if the combiner is just one of its two arguments."""
    step = body.ops[0]
    plain = len(body.args) == len(body.ops) == len(step.operands) == 2
    if not plain or {*step.operands} != {*body.args} or step.name.startswith(("tt.", "arith.cmp")):
        return ""
    name = function_named(step.name.partition(".")[2])
    return ON_TRUTH.get(name, name) if step.result.type is I1 else name


def _along(b: TensorBuilder, x: Value, axis: int, first: int, count: int) -> Value:
    sizes = [count if at == axis else size for at, size in enumerate(shape(x))]
    return b.slice(x, [first * (at == axis) for at in range(len(sizes))], sizes)


@rule("tt.reduce")
def _reduce(b: TensorBuilder, op: Op) -> list[Value]:
    axis, tiles = number(op, "axis"), op.operands
    sizes = shape(tiles[0])
    kept, step = sizes[:axis] + sizes[axis + 1 :], _single_step(op.body)
    if step.removesuffix("num") in _NATIVE:
        element = tiles[0].element
        start = b.constant(identity_of(step.removesuffix("num"), element), element)
        results = _linalg_reduce(b, op, tiles, [b.fill(start, kept)])
    elif step in ("maxu", "minu"):
        sign = b.constant(-(2 ** (tiles[0].element.bits - 1)), tiles[0].element)
        found = b.reduce(b.apply("xor", tiles[0], b.fill(sign, sizes)), step[:3], [axis])
        results = [b.apply("xor", found, b.fill(sign, kept))]
    elif kind := _best_with_position(op):
        source = b.cast(tiles[0], I16) if tiles[0].element is I1 else tiles[0]
        best, position = b.reduce_with_index(source, kind, axis)
        results = [b.cast(best, tiles[0].element), position]
    else:
        results = [b.reshape(_along(b, x, axis, 0, 1), kept) for x in tiles]
        # A combiner that only picks may meet the first lane twice, which saves a copy.
        skipped = not all(map(only_orders, op.body.ops[:-1]))
        if sizes[axis] > 1:
            rest = [_along(b, x, axis, skipped, sizes[axis] - skipped) for x in tiles]
            results = _linalg_reduce(b, op, rest, results)
    return [x if kept else b.extract(x, []) for x in results]


def _linalg_reduce(
    b: TensorBuilder, op: Op, tiles: Sequence[Value], starts: Sequence[Value]
) -> list[Value]:
    body, count = op.body.clone({}), len(tiles)
    body.args = body.args[count:] + body.args[:count]  # Triton has the running values first
    body.terminator.name = "linalg.yield"
    types, attrs = [x.type for x in starts], {"dimensions": (number(op, "axis"),)}
    return b.op("linalg.reduce", types, attrs, [[body]], src=tiles, dst=starts).results


def _is_position(op: Op, value: Value, axis: int) -> bool:
    b = Tiles(Block(), op.loc)
    lanes = Lanes(b, shape(value), {}, speculate=False)
    try:
        return lanes.linear(value, lanes.place) == lanes.place[axis]
    except Irregular:
        return False
    finally:
        for scratch in list(b.block.ops):
            scratch.erase()


def _best_with_position(op: Op) -> str:
    """Gives "max" or "min" if trials show the combiner to be an arg-max or an arg-min."""
    body = op.body
    if len(op.operands) != 2 or op.operands[1].element is not I32:
        return ""
    inside = {*body.args, *(result for step in body.ops for result in step.results)}
    plain = all(only_orders(step) and inside >= {*step.operands} for step in body.ops[:-1])
    if not plain or not _is_position(op, op.operands[1], number(op, "axis")):
        return ""

    def combined(*given: int) -> tuple[Any, ...]:
        known: dict[Value, Any] = dict(zip(body.args, given))
        for step in body.ops[:-1]:
            known[step.result] = ORDERING[step.name](step, *(known[x] for x in step.operands))
        return tuple(known[x] for x in body.terminator.operands)

    pairs = [((x, i), (y, 1 - i)) for x, y, i in itertools.product((0, 1), repeat=3)]
    found = [combined(*left, *right) for left, right in pairs]
    firsts = [sorted(pair, key=itemgetter(1)) for pair in pairs]  # a tie goes to the first lane
    for kind, best in (("max", max), ("min", min)):
        if found == [best(pair, key=itemgetter(0)) for pair in firsts]:
            return kind
    return ""


@rule("tt.scan")
def _scan(b: TensorBuilder, op: Op) -> list[Value]:
    axis, tiles, reverse = number(op, "axis"), list(op.operands), bool(op.attrs["reverse"])
    if name := {"add": "hfusion.cumsum", "mul": "hfusion.cumprod"}.get(_single_step(op.body)):
        wide = b.cast(tiles[0], F32) if tiles[0].element.is_float else tiles[0]
        found = b.op(name, [wide.type], {"cum_dims": (axis,), "reverse": reverse}, src=wide)
        return [b.cast(found.result, tiles[0].element)]
    # Each round combines a lane with the one `reach` before it, and doubles that.
    size, reach = shape(tiles[0])[axis], 1
    while reach < size:
        earlier, later = (reach, 0) if reverse else (0, reach)
        sides = [_along(b, x, axis, at, size - reach) for at in (earlier, later) for x in tiles]
        corner = [later * (at == axis) for at in range(tiles[0].shaped.rank)]
        tiles = [b.update(x, new, corner) for x, new in zip(tiles, _on_tiles(b, op.body, sides))]
        reach *= 2
    return tiles


def _on_tiles(b: TensorBuilder, body: Block, tiles: Sequence[Value]) -> list[Value]:
    values, sizes = dict(zip(body.args, tiles)), shape(tiles[0])

    def tile(value: Value) -> Value:
        return values.get(value) or b.fill(value, sizes)

    for step in body.ops[:-1]:
        if step.name == "arith.constant":
            values[step.result] = b.fill(b.insert(step.clone()).result, sizes)
        elif step.name.startswith(("arith.", "math.")):
            values[step.result] = b.insert(step.clone({x: tile(x) for x in step.operands})).result
            values[step.result].type = Tensor(sizes, step.result.element)
        else:
            raise CompileError(f"`{step.name}` is not supported in a scan's combiner", step.loc)
    return [tile(value) for value in body.terminator.operands]
