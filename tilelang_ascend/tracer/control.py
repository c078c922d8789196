"""Run-time branches and loops over named variables.

A body is a function from the variables before it to the variables after it. Tiles that it changes
in place are found as it runs, and carried as well.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import CompileError
from ..ir.core import Block, Op, Value
from ..ir.index import Index, expr_of
from ..ir.types import I1
from . import carried
from .carried import Form, form_of, join, pack, unpack
from .coercion import as_condition
from .values import ACTIVE, Array, NeedsConstant, Region, Tile, Unset, builder, integer

Variables = dict[str, Any]
JUMPED = "<jumped>"  # whether a break, continue or return is skipping the statements after it
_MOST_RETRACES = 8


@contextmanager
def region(kind: str, block: Block, variables: Variables) -> Iterator[Region]:
    """Trace into `block`, and afterwards undo what that did to older tiles and containers."""
    trace, opened = ACTIVE.get(), Region(kind)
    containers = [(v, copy.copy(v)) for v in variables.values() if type(v) in (list, dict, set)]
    trace.regions.append(opened)
    try:
        with trace.builder.inside(block):
            yield opened
    finally:
        trace.regions.pop()
        for key, (tile, before) in opened.changed.items():
            opened.changed[key], tile.value = (tile, tile.value), before
        edited = [pair for pair in containers if _contents(pair[0]) != _contents(pair[1])]
        for container, contents in edited:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)
    if edited:
        raise NeedsConstant("a Python list, dict or set cannot change in a run-time loop or branch")


def _contents(container: Any) -> list[int]:
    return list(map(id, container.values() if isinstance(container, dict) else container))


def _yield(op: Op, block: Block, make: Callable[[], list[Value]]) -> None:
    with builder().inside(block):
        block.terminator.set_group("values", make())
    for value in block.terminator.operands[len(op.results) :]:
        op.add_result(value.type)


def branch(
    condition: Value,
    variables: Variables,
    then: Callable[[Variables], Variables],
    otherwise: Callable[[Variables], Variables],
) -> Variables:
    op = builder().branch(condition, otherwise=True)
    sides, changes = [], []
    for block, body in zip(op.blocks, (then, otherwise)):
        with region("branch", block, variables) as opened:
            after = body(dict(variables))
            # A variable bound on one side only must not see its tile's change undone.
            sides.append(
                {name: _snapshot(value, variables.get(name)) for name, value in after.items()}
            )
        changes.append(opened.changed)
    merged, forms = {}, {}
    for name in sides[0] | sides[1]:
        bound = [side[name] for side in sides if name in side]
        if len(bound) == 2 and carried.is_same(*bound):
            merged[name] = bound[0]
        elif len(bound) == 2 or name[0] == "<" or sides[name in sides[0]].get(JUMPED) is True:
            forms[name] = carried.outside(join(form_of(bound[0]), form_of(bound[-1]), False), op)
        else:
            merged[name] = Unset("is only assigned in one branch of a run-time `if`")
    tiles = {key: tile for changed in changes for key, (tile, _) in changed.items()}
    for block, side, changed in zip(op.blocks, sides, changes):
        values = [changed[key][1] if key in changed else tile.value for key, tile in tiles.items()]
        for name, form in forms.items():
            value = side.get(name)
            if id(value) in changed:
                value = Tile(changed[id(value)][1], value.dtype)  # type: ignore[union-attr]
            with builder().inside(block):
                values += pack(value, form)
        _yield(op, block, values.copy)
    results = iter(op.results)
    for tile in tiles.values():
        tile.change(next(results))
    return merged | {name: unpack(form, results) for name, form in forms.items()}


def _snapshot(value: Any, before: Any) -> Any:
    fresh = isinstance(value, Tile) and value is not before
    return Tile(value.value, value.dtype, value.weak) if fresh else value


class Loop:
    """Traces a body until the forms of what it carries stop changing.

    `assigned` names the variables that the body may rebind; `updated` those it only changes with
    `+=` and the like.
    """

    def __init__(self, variables: Variables, assigned: list[str], updated: list[str]) -> None:
        self.variables = variables
        arrays = [n for n in updated if getattr(variables.get(n), "ndim", 0)]
        self.tiles = {id(v): v for v in map(variables.get, arrays) if isinstance(v, Tile)}
        names = [name for name in assigned + updated if name in variables and name not in arrays]
        self.forms: dict[str, Form] = {name: form_of(variables[name]) for name in names}

    def _pack(self, variables: Variables) -> list[Value]:
        values = [tile.value for tile in self.tiles.values()]
        return values + [v for n, form in self.forms.items() for v in pack(variables[n], form)]

    def _unpack(self, values: list[Value]) -> Variables:
        remaining = iter(values)
        for tile in self.tiles.values():
            tile.change(next(remaining))
        return self.variables | {n: unpack(form, remaining) for n, form in self.forms.items()}

    def _settled(self, op: Op, after: Variables, opened: Region) -> bool:
        forms = {
            name: carried.outside(join(form, form_of(after[name]), True), op)
            for name, form in self.forms.items()
        }
        tiles = self.tiles | {key: tile for key, (tile, _) in opened.changed.items()}
        settled = forms == self.forms and len(tiles) == len(self.tiles)
        self.forms, self.tiles = forms, tiles
        return settled

    def _attempts(self) -> Iterator[None]:
        yield from [None] * _MOST_RETRACES
        raise NeedsConstant("the types of this loop's variables keep changing")

    def counted(
        self,
        kind: str,
        bounds: tuple[Index, Index, Index],
        body: Callable[[Variables, Any], Variables],
    ) -> tuple[Op, Variables]:
        b = builder()
        for _ in self._attempts():
            op = b.loop(*bounds, self._pack(self.variables))
            with _discarded_on_error(op), region(kind, op.body, self.variables) as opened:
                counter = integer(expr_of(op.body.args[0]))
                after = body(self._unpack(op.body.args[1:]), counter)
                if settled := self._settled(op, after, opened):
                    op.body.terminator.set_group("values", self._pack(after))
            if settled:
                break
            op.erase()
        variables = self._unpack(op.results)
        return op, variables | self._last_values(op, after)

    def _last_values(self, op: Op, after: Variables) -> Variables:
        """Variables that the body introduces keep their last value; unused ones are removed."""
        found = {}
        bound = {name for name, value in self.variables.items() if not isinstance(value, Unset)}
        for name in [name for name in after if name not in bound]:
            form = carried.outside(form_of(after[name]), op)
            if isinstance(form, carried.Fixed) and isinstance(form.value, Array):
                form = Unset("is a buffer that only exists inside the loop")
            builder().next_op, following = op, builder().next_op
            inits = pack(None, form)
            builder().next_op = following
            op.set_group("inits", [*op.group("inits"), *inits])
            for init in inits:
                op.body.add_arg(init.type)
            count, end = len(op.results), op.body.terminator
            _yield(op, op.body, lambda: [*end.operands, *pack(after[name], form)])  # noqa: B023
            found[name] = unpack(form, iter(op.results[count:]))
        return found

    def repeated(
        self, test: Callable[[Variables], Any], body: Callable[[Variables], Variables]
    ) -> Variables:
        b = builder()
        for _ in self._attempts():
            inits = self._pack(self.variables)
            types = [value.type for value in inits]
            before, during = Block(types), Block(types)
            op = b.op("scf.while", types, None, [[before], [during]], inits=inits)
            with _discarded_on_error(op):
                with region("branch", before, self.variables):
                    going = as_condition(test(self._unpack(before.args)))
                    going = b.constant(going, I1) if isinstance(going, bool) else going
                    b.op("scf.condition", condition=going, values=before.args)
                with region("branch", during, self.variables) as opened:
                    after = body(self._unpack(during.args))
                    if settled := self._settled(op, after, opened):
                        b.op("scf.yield", values=self._pack(after))
            if settled:
                break
            op.erase()
        inner = dict.fromkeys(after, Unset("is only assigned inside a run-time `while`"))
        return inner | self._unpack(op.results)


@contextmanager
def _discarded_on_error(op: Op) -> Iterator[None]:
    try:
        yield
    except CompileError:
        op.erase()
        raise
