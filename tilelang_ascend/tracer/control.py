"""Run-time branches and loops over named variables.

A body is a function from the variables before it to the variables after it. Tiles that it changes
in place are found as it runs, and carried as well.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..errors import CompileError
from ..ir.core import Block, Op, Value
from ..ir.index import Index, expr_of
from ..ir.types import I1
from . import aliases, carried
from .carried import Form, form_of, join, pack, unpack
from .coercion import as_condition, as_index
from .outside.keys import key_of
from .outside.reachable import contents, fields, slots_of
from .values import (
    ACTIVE,
    Array,
    Buffer,
    NeedsConstant,
    Region,
    Storage,
    Tile,
    Traced,
    Unset,
    builder,
    integer,
    now,
)

Variables = dict[str, Any]
JUMPED = "<jumped>"  # whether a break, continue or return is skipping the statements after it
_MOST_RETRACES = 16


def assigned_flag(name: str) -> str:
    """Where a jump may have skipped the first assignment to `name`, this says if it ran."""
    return f"<assigned {name}>"


@contextmanager
def region(kind: str, block: Block, repeats: bool = True, once: bool = False) -> Iterator[Region]:
    """Trace into `block`, and afterwards undo what that did to older tiles and containers."""
    trace, opened = ACTIVE.get(), Region(kind, repeats, once)
    containers = []
    for older in () if once else aliases.local_objects():
        if isinstance(older, Iterator):
            opened.iterators.add(id(older))
        else:
            containers.append((older, copy.copy(older)))
    trace.regions.append(opened)
    try:
        with trace.builder.inside(block):
            yield opened
    finally:
        trace.regions.pop()
        _exchange(opened.changed)
        edited = [pair for pair in containers if _contents(pair[0]) != _contents(pair[1])]
        for container, earlier in edited:
            _restore(container, earlier)
    if edited:
        raise NeedsConstant(
            "a Python list, dict, set or object cannot change in a run-time loop or branch"
        )


def _exchange(changed: dict[int, tuple[Tile, Value]]) -> None:
    """Give each tile the value that is listed for it, and list the one that it had."""
    for key, (tile, value) in changed.items():
        changed[key], tile.held = (tile, tile.held), value


def _contents(container: Any) -> Any:
    if isinstance(container, np.ndarray):
        return key_of(container)
    read = contents if isinstance(container, aliases.CHANGING) else fields
    return key_of(read(container), by_contents=False)


def _restore(container: Any, earlier: Any) -> None:
    if isinstance(container, np.ndarray):
        container[...] = earlier
    elif isinstance(container, aliases.CHANGING):
        container.clear()
        getattr(container, "update" if isinstance(container, dict | set) else "extend")(earlier)
    else:
        for name in slots_of(type(container)):
            if hasattr(earlier, name):
                object.__setattr__(container, name, getattr(earlier, name))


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
    sides, changes, lost, unknown = [], [], list[tuple[Storage, str]](), Variables()
    stale_before = len(ACTIVE.get().stale)
    for block, body in zip(op.blocks, (then, otherwise)):
        with region("branch", block, repeats=False) as opened:
            sides.append(body(dict(variables)))
        changes.append(opened.changed)
        # What one side has made stale is still sound on the other.
        for (name, *_), value in aliases.slots(sides[-1]).items():
            if isinstance(value, Tile) and value.storage.stale:
                unknown[name] = Unset(value.storage.stale)
        lost += aliases.restore_stale(stale_before)
    for name in [name for name in sides[0] | sides[1] if name[0] != "<"]:
        if any(name not in side or assigned_flag(name) in side for side in sides):
            for side in sides:
                side.setdefault(assigned_flag(name), name in side)
    merged, forms = {}, {}
    for name in sides[0] | sides[1]:
        bound = [side[name] for side in sides if name in side]
        if len(bound) == 2 and carried.is_same(*bound):
            merged[name] = bound[0]
        elif name in unknown:
            merged[name] = unknown[name]
        elif len(bound) == 2 or name[0] == "<" or sides[name in sides[0]].get(JUMPED) is True:
            forms[name] = carried.outside(join(form_of(bound[0]), form_of(bound[-1]), False), op)
        else:
            merged[name] = Unset("is only assigned in one branch of a run-time `if`")
    tiles = {key: tile for changed in changes for key, (tile, _) in changed.items()}
    for block, side, changed in zip(op.blocks, sides, changes):
        _exchange(changed)
        values = [tile.held for tile in tiles.values()]
        with builder().inside(block):
            values += [
                value for name, form in forms.items() for value in pack(side.get(name), form)
            ]
        _exchange(changed)
        _yield(op, block, values.copy)
    results = iter(op.results)
    for tile in tiles.values():
        tile.rebind(next(results))
    joined = {name: unpack(form, results) for name, form in forms.items()}
    paths = [{name: side.get(name) for name in forms} for side in sides]
    aliases.link(joined, set().union(*map(aliases.on_path, paths)), paths)
    for storage, reason in lost:
        storage.lose(reason)
    return merged | joined


class Loop:
    """Traces a body until the forms of what it carries stop changing.

    `assigned` names the variables that the body may rebind; `updated` those it only changes with
    `+=` and the like.
    """

    def __init__(self, variables: Variables, assigned: list[str], updated: list[str]) -> None:
        flags = set(map(assigned_flag, assigned))
        self.variables = {name: value for name, value in variables.items() if name not in flags}
        arrays = [name for name in updated if changes_in_place(variables.get(name))]
        tiles = [value for value in map(variables.get, arrays) if isinstance(value, Tile)]
        self.tiles = {id(name): name for tile in tiles for name in tile.names()}
        names = [name for name in assigned + updated if name in variables and name not in arrays]
        self.forms: dict[str, Form] = {name: form_of(variables[name]) for name in names}
        self.paths = [{name: variables[name] for name in names}]
        self.aliases = aliases.on_path(self.paths[0])
        self._start = now()
        self._stale, self._changes = len(ACTIVE.get().stale), ACTIVE.get().changes

    def _pack(self, variables: Variables) -> list[Value]:
        values = [tile.held for tile in self.tiles.values()]
        return values + [v for n, form in self.forms.items() for v in pack(variables[n], form)]

    def _unpack(self, values: list[Value]) -> Variables:
        remaining = iter(values)
        for tile in self.tiles.values():
            tile.rebind(next(remaining))
        self._given = {name: unpack(form, remaining) for name, form in self.forms.items()}
        aliases.link(self._given, self.aliases, self.paths)
        return self.variables | self._given

    def _next_form(self, op: Op, name: str, new: Form) -> Form:
        given, beyond = self._given[name], carried.outside(new, op)
        if isinstance(beyond, Unset) and isinstance(given, Tile) and given.storage.last_read < 0:
            return beyond  # the body only reuses the name, so the two shapes need not agree
        return carried.outside(join(self.forms[name], new, True), op)

    def _settled(self, op: Op, after: Variables, opened: Region) -> bool:
        forms = {name: self._next_form(op, name, form_of(after[name])) for name in self.forms}
        tiles = self.tiles | {key: tile for key, (tile, _) in opened.changed.items()}
        settled = forms == self.forms and len(tiles) == len(self.tiles)
        self.forms, self.tiles = forms, tiles
        self.paths[1:] = [{name: after[name] for name in forms}]
        more = aliases.on_path(self.paths[1], born_before=self._start) - self.aliases
        self.aliases |= more
        return settled and not (more and ACTIVE.get().changes > self._changes)

    def discard(self, op: Op) -> None:
        """Forget an attempt at the loop."""
        op.erase()
        aliases.restore_stale(self._stale)

    @contextmanager
    def _discarded_on_error(self, op: Op) -> Iterator[None]:
        try:
            yield
        except CompileError:
            self.discard(op)
            raise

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
            with self._discarded_on_error(op), region(kind, op.body) as opened:
                counter = integer(expr_of(op.body.args[0]))
                after = body(self._unpack(op.body.args[1:]), counter)
                if settled := self._settled(op, after, opened):
                    op.body.terminator.set_group("values", self._pack(after))
            if settled:
                break
            self.discard(op)
        _exchange(opened.changed)  # the body's last values are those of its own tiles
        last = self._last_values(op, after, bounds[1])
        _exchange(opened.changed)
        variables = self._unpack(op.results) | last
        path = {name: after[name] for name in (*self.forms, *last)}
        aliases.link({name: variables[name] for name in path}, aliases.on_path(path), [path])
        return op, variables

    def _last_values(self, op: Op, after: Variables, trips: Index) -> Variables:
        """Variables that the body introduces keep their last value; unused ones are removed."""
        found = {}
        bound = {name for name, value in self.variables.items() if not isinstance(value, Unset)}
        for name in [name for name in after if name not in bound and "<assigned" not in name]:
            form, ran = (
                carried.outside(form_of(after[name]), op),
                after.get(assigned_flag(name), True),
            )
            if isinstance(form, carried.Fixed) and isinstance(form.value, Array):
                form = Unset("is a buffer that only exists inside the loop")
            found[name] = self._last_value(op, after[name], form, ran)
            if isinstance(found[name], Traced) and ran is True:
                found[name].trips = trips
            elif isinstance(found[name], Traced):
                found[name].trips = as_index(self._last_value(op, 1, form_of(1), ran))
        return found

    @staticmethod
    def _last_value(op: Op, value: Any, form: Form, ran: Any) -> Any:
        """`value`, from the last iteration in which its assignment `ran`."""
        b = builder()
        b.next_op, following = op, b.next_op
        inits = pack(None, form)
        b.next_op = following
        if ran is not True and any(init.is_tensor for init in inits):
            return Unset("is first assigned in a loop whose `break` or `continue` may skip that")
        op.set_group("inits", [*op.group("inits"), *inits])
        earlier = [op.body.add_arg(init.type) for init in inits]

        def yielded() -> list[Value]:
            values = pack(value, form)
            if ran is not True:
                (condition,) = pack(ran, form_of(True))
                values = [b.choose(condition, *pair) for pair in zip(values, earlier)]
            return [*op.body.terminator.operands, *values]

        count = len(op.results)
        _yield(op, op.body, yielded)
        return unpack(form, iter(op.results[count:]))

    def repeated(
        self, test: Callable[[Variables], Any], body: Callable[[Variables], Variables]
    ) -> Variables:
        b = builder()
        for _ in self._attempts():
            inits = self._pack(self.variables)
            types = [value.type for value in inits]
            before, during = Block(types), Block(types)
            op = b.op("scf.while", types, None, [[before], [during]], inits=inits)
            with self._discarded_on_error(op):
                with region("branch", before):
                    going = as_condition(test(self._unpack(before.args)))
                    going = b.constant(going, I1) if isinstance(going, bool) else going
                    b.op("scf.condition", condition=going, values=before.args)
                with region("branch", during) as opened:
                    after = body(self._unpack(during.args))
                    if settled := self._settled(op, after, opened):
                        b.op("scf.yield", values=self._pack(after))
            if settled:
                break
            self.discard(op)
        inner = dict.fromkeys(after, Unset("is only assigned inside a run-time `while`"))
        return inner | self._unpack(op.results)


def changes_in_place(value: Any) -> bool:
    """Whether `value += x` keeps the object."""
    is_tile = isinstance(value, Tile) and value.ndim > 0
    return is_tile or isinstance(value, Buffer | aliases.CHANGING)
