"""Ops that are a scalar body over an iteration space: `linalg.generic`, `map` and `reduce`.

The body runs once, on whole tensors. Axes that an index mixes with another, as a convolution's
window does, are unrolled. What is left over runs element by element, in loops.

    generic {(i, j), (j) -> (i, j)} { addf }    =>    add(%x, broadcast(%y))
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import CompileError
from ...ir.attributes import AffineMap
from ...ir.builders.decompose import filler
from ...ir.core import Block, Op, Value
from ...ir.index import Index, Shape, expr_of
from ...ir.shapes import shape_of
from ...ir.sizes import require_in
from ...ir.types import I64
from .arithmetic import OPERATIONS, evaluate
from .gathers import gather
from .iteration import Field, Space
from .reductions import dependents, reduce_at_once
from .translator import Translator, agree, rule

_MOST_UNROLLED = 64
_VECTORISED = OPERATIONS | {"arith.constant", "linalg.index", "tensor.extract", "tensor.dim"}
_UNCHECKED = "cf.assert"  # on each element: it would keep the body from running on whole tensors

Fixed = dict[int, Index]


@dataclass(frozen=True)
class Nest:
    """`maps` has an entry for each input and then each output, as `body` has an argument."""

    inputs: Sequence[Value]
    outputs: Sequence[Value]
    maps: Sequence[AffineMap]
    body: Block


def projection(rank: int, axes: Sequence[int]) -> AffineMap:
    return AffineMap(rank, 0, tuple(("d", axis) for axis in axes))


def _axes_in(node: Any) -> set[int]:
    if isinstance(node, int):
        return set()
    return {node[1]} if len(node) == 2 else _axes_in(node[1]) | _axes_in(node[2])


def _is_linear(node: Any) -> bool:
    if isinstance(node, int) or len(node) == 2:
        return True
    return node[0] in "+-*" and _is_linear(node[1]) and _is_linear(node[2])


def _sizes(t: Translator, nest: Nest) -> Shape:
    found: dict[int, Index] = {}
    for value, map_ in zip((*nest.inputs, *nest.outputs), nest.maps, strict=True):
        shape = shape_of(value) if value.is_tensor or value.is_memref else ()
        for node, size in zip(map_.results, shape, strict=True):
            if not isinstance(node, int) and len(node) == 2:
                other = found.setdefault(node[1], size)
                if not agree(t.b, [other], [size]):
                    raise CompileError(
                        f"the operands disagree about dimension d{node[1]}: {other} and {size}"
                    )
    return tuple(found[axis] for axis in range(nest.maps[0].dims))


def _window(space: Space, value: Value, map_: AffineMap, fixed: Fixed) -> Field:
    """What `map_` reads of `value` as the axes that are not `fixed` run."""
    if not value.is_tensor or filler(value):
        return Field(filler(value) or value)
    origin = [fixed.get(axis, 0) for axis in range(map_.dims)]
    offsets, sizes, steps, axes = map_.apply(origin), [], [], []
    for at, node in enumerate(map_.results):
        free = sorted(_axes_in(node) - {*fixed})
        moved = [start + (axis in free) for axis, start in enumerate(origin)]
        steps.append(map_.apply(moved)[at] - offsets[at] if free else 1)
        sizes.append(space.sizes[free[0]] if free else 1)
        axes += free
    for start, size, step, limit in zip(offsets, sizes, steps, shape_of(value)):
        last = start + (size - 1) * step
        require_in(space.b.block, last + 1, "<=", limit)
        if isinstance(last - limit, int) and size and last - limit >= 0:
            raise CompileError(f"an indexing map reaches element {last} of a dimension of {limit}")
    part = space.b.slice(value, offsets, sizes, steps)
    return Field(space.b.reshape(part, space.shape(axes)), tuple(axes))


def _mixed_axes(nest: Nest, reduced: Sequence[int]) -> list[int] | None:
    """The reduction axes to fix so that every map is a slice; `None` if that is not enough."""
    fixed: set[int] = set()
    for map_ in nest.maps:
        for node in map_.results:
            if len(_axes_in(node)) > 1 or not _is_linear(node):
                fixed |= _axes_in(node) & {*reduced}
    for map_ in nest.maps:
        free = [_axes_in(node) - fixed for node in map_.results]
        rising = all(
            map_.apply([int(axis in axes) for axis in range(map_.dims)])[at]
            > map_.apply([0] * map_.dims)[at]
            for at, axes in enumerate(free)
            if axes
        )
        linear = all(_is_linear(node) for node, axes in zip(map_.results, free) if axes)
        once = sum(map(len, free)) == len(set().union(*free)) and all(len(a) < 2 for a in free)
        if not (linear and once and rising):
            return None
    return sorted(fixed)


def _run(
    t: Translator, space: Space, ops: Sequence[Op], fields: dict[Value, Field], fixed: Fixed
) -> None:
    """Evaluate `ops` on whole tensors, adding their results to `fields`."""
    for op in ops:
        if op.name == _UNCHECKED:
            continue
        if op.name in ("arith.constant", "tensor.dim"):
            t.values.update({v: fields[v].value for v in op.operands if v in fields})
            t.op(op)
            fields[op.result] = Field(t[op.result])
            continue
        with t.at(op):
            operands = [fields.get(value) or Field(t[value]) for value in op.operands]
            if op.name == "linalg.index":
                axis = op.attrs["dim"]
                known = Field(t.b.index(fixed[axis])) if axis in fixed else None
                fields[op.result] = known or space.position(axis, I64)
            elif op.name == "tensor.extract":
                fields[op.result] = gather(space, operands[0].value, operands[1:])
            else:
                values, axes = space.together(operands)
                fields[op.result] = Field(evaluate(t.b, op, values), axes)


def _each(
    t: Translator,
    sizes: dict[int, Index],
    state: list[Value],
    step: Callable[[Fixed, list[Value]], list[Value]],
    unroll: bool,
) -> list[Value]:
    """Thread `state` through `step` at every point of `sizes`, in order."""
    counts = [size for size in sizes.values() if isinstance(size, int)]
    if not sizes or (unroll and len(counts) == len(sizes) and math.prod(counts) <= _MOST_UNROLLED):
        for point in itertools.product(*map(range, counts)):
            state = step(dict(zip(sizes, point)), state)
        return state
    (axis, size), *rest = sizes.items()
    loop = t.b.loop(0, size, 1, state)
    counter, *carried = loop.body.args
    with t.inside(loop.body):
        at = {axis: expr_of(counter)}
        ends = _each(t, dict(rest), carried, lambda fixed, now: step(at | fixed, now), False)
    loop.body.terminator.set_group("values", ends)
    return loop.results


def _by_elements(t: Translator, nest: Nest, sizes: Shape) -> list[Value]:
    def step(fixed: Fixed, state: list[Value]) -> list[Value]:
        point = [fixed[axis] for axis in range(len(sizes))]
        places = [map_.apply(point) for map_ in nest.maps]
        args = [
            t.b.extract(value, at) if value.is_tensor else value
            for value, at in zip((*nest.inputs, *state), places)
        ]
        t.values.update({op.result: t.b.index(point[op.attrs["dim"]]) for op in positions})
        ends = t.block(nest.body, args)
        ones = [t.b.fill(end, (1,) * value.shaped.rank) for end, value in zip(ends, state)]
        return list(map(t.b.update, state, ones, places[len(nest.inputs) :]))

    positions = [op for op in nest.body.walk() if op.name == "linalg.index"]
    return _each(t, dict(enumerate(sizes)), list(nest.outputs), step, False)


def run_nest(t: Translator, nest: Nest) -> list[Value]:
    space, body, count = Space(t.b, _sizes(t, nest)), nest.body, len(nest.inputs)
    if len(body.args) != len(nest.maps) or len(body.terminator.operands) != len(nest.outputs):
        raise CompileError(
            "the body needs an argument for each operand, and a value for each output"
        )

    def operand(value: Value, arg: Value) -> Value:
        unread = value.is_memref and not arg.users
        return t.b.empty(shape_of(value), arg.element) if unread else t.read(value)

    nest = replace(
        nest,
        inputs=list(map(operand, nest.inputs, body.args)),
        outputs=list(map(operand, nest.outputs, body.args[count:])),
    )
    results = [node for map_ in nest.maps[count:] for node in map_.results]
    kept = [set().union(*map(_axes_in, map_.results)) for map_ in nest.maps[count:]]
    reduced = [axis for axis in range(len(space.sizes)) if axis not in kept[0]]
    unrolled = _mixed_axes(nest, reduced)
    plain = all(node == 0 or (not isinstance(node, int) and len(node) == 2) for node in results)
    known = all(op.name in _VECTORISED or op.name == _UNCHECKED for op in body.ops[:-1])
    if unrolled is None or not (plain and known and all(axes == kept[0] for axes in kept)):
        return _by_elements(t, nest, space.sizes)
    carried = dependents(body, body.args[count:])

    def step(fixed: Fixed, state: list[Value]) -> list[Value]:
        pairs = zip(body.args, (*nest.inputs, *state), nest.maps)
        fields = {
            arg: _window(space, value, map_, fixed) for arg, value, map_ in pairs if arg.users
        }

        def run(ops: Sequence[Op], known: dict[Value, Field]) -> None:
            _run(t, space, ops, known, fixed)

        fields |= {v: Field(t[v]) for op in body.ops for v in op.operands if v.block is not body}
        run([op for op in body.ops[:-1] if op not in carried], fields)
        summed = [axis for axis in reduced if axis not in fixed]
        ends = reduce_at_once(space, body, count, fields, summed, run) if summed else None
        if summed and not ends:
            sizes = {axis: space.sizes[axis] for axis in summed}
            return _each(t, sizes, state, lambda more, now: step(fixed | more, now), True)
        if not ends:
            run(carried, fields)
            ends = [fields[value] for value in body.terminator.operands]
        return list(map(placed, ends, state, nest.maps[count:]))

    def placed(field: Field, output: Value, map_: AffineMap) -> Value:
        axes = [node[1] for node in map_.results if node != 0]
        shape = tuple(1 if node == 0 else space.sizes[node[1]] for node in map_.results)
        value = t.b.reshape(space.over(field, axes), shape)
        return value if shape == shape_of(output) else t.b.update(output, value, [0] * len(shape))

    sizes = {axis: space.sizes[axis] for axis in unrolled}
    return _each(t, sizes, list(nest.outputs), step, True)


def _run_op(t: Translator, op: Op, maps: Sequence[AffineMap], body: Block) -> list[Value]:
    nest = Nest(t.all(op.group("src")), t.all(op.group("dst")), maps, body)
    return t.deliver(op, run_nest(t, nest))


@rule("linalg.generic")
def _generic(t: Translator, op: Op) -> list[Value]:
    return _run_op(t, op, op.attrs["indexing_maps"], op.body)


@rule("linalg.map")
def _map(t: Translator, op: Op) -> list[Value]:
    rank, body = op["dst"].shaped.rank, op.body.clone({})
    body.add_arg(op["dst"].element)
    results = _run_op(t, op, [projection(rank, range(rank))] * len(op.operands), body)
    _release(body)
    return results


@rule("linalg.reduce")
def _reduce(t: Translator, op: Op) -> list[Value]:
    rank, count = op["src"].shaped.rank, len(op.group("src"))
    kept = [axis for axis in range(rank) if axis not in op.attrs["dimensions"]]
    maps = [projection(rank, range(rank))] * count + [projection(rank, kept)] * count
    return _run_op(t, op, maps, op.body)


@rule("tensor.generate")
def _generate(t: Translator, op: Op) -> list[Value]:
    dynamic, type_ = iter(t.indices(op.operands)), op.result.shaped
    shape = tuple(next(dynamic) if size is None else size for size in type_.shape)
    body = Block([type_.element])
    mapping = {
        arg: body.append(Op("linalg.index", op.loc, [], [arg.type], {"dim": axis})).result
        for axis, arg in enumerate(op.body.args)
    }
    for inner in op.body.ops:
        body.append(inner.clone(mapping))
    maps = [projection(type_.rank, range(type_.rank))]
    results = run_nest(t, Nest([], [t.b.empty(shape, type_.element)], maps, body))
    _release(body)
    return results


def _release(body: Block) -> None:
    """A copy of a body must not count among the users of the file's own values."""
    for op in list(body.ops):
        op.erase()


@rule("linalg.index")
def _index(t: Translator, op: Op) -> Value:
    return t[op.result]  # the loops around it have set it
