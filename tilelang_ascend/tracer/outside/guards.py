"""Guards, as Torch's Dynamo has them: each read of outside state, to be repeated at a launch.

    SCALE = {"q": 2.0}
    ...  X[i] * SCALE["q"]    =>    globals["SCALE"] is that dict, and its item "q" is 2.0

The tracer sees names, attributes and subscripts, and guards just those. Where it hands an object
to Python, as in `sum(SCALE.values())`, `reachable.py` guards all that Python could read from it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from .keys import ATOMS, key_of

MISSING = object()


class _Guard(NamedTuple):
    read: Callable[..., Any]
    args: tuple[Any, ...]
    value: Any
    key: Hashable
    by_contents: bool


class Guards:
    """`complete` is false once something was read that no guard can watch, such as a clock."""

    def __init__(self, outside: dict[int, Any] | None = None) -> None:
        self.complete = True
        self._guards: dict[Hashable, _Guard] = {}
        self._outside = {} if outside is None else outside  # by id

    def hold(self) -> bool:
        """Whether every read would give what it gave."""
        if not self.complete:
            return False
        try:
            for read, args, value, key, by_contents in self._guards.values():
                now = read(*args)
                if by_contents:
                    if key_of(now) != key:
                        return False
                elif now is not value and not _same(now, value, key):
                    return False
        except Exception:  # it is gone; tracing again says so, with the line
            return False
        return True

    def watch(self, read: Callable[..., Any], *args: Any, by_contents: bool = False) -> Any:
        """`read(*args)`, which must be harmless to repeat. Its result counts as outside."""
        value = read(*args)
        name = key_of(read), key_of(args, by_contents=False)
        if name not in self._guards:  # the first reading is the one that a launch meets
            self._guards[name] = _Guard(read, args, value, key_of(value, by_contents), by_contents)
        return self.adopt(value)

    def adopt(self, value: Any) -> Any:
        """Note that the kernel did not make `value`, so that reads from it need guards."""
        if type(value) not in ATOMS:
            self._outside[id(value)] = value
        return value

    def is_outside(self, value: Any) -> bool:
        return id(value) in self._outside

    def variable(self, function: Any, name: str) -> Any:
        """A closure variable, global or builtin of `function`; or `MISSING`."""
        free = function.__code__.co_freevars
        if name in free:
            return self.watch(_in_cell, function.__closure__[free.index(name)])
        value = self.watch(function.__globals__.get, name, MISSING)
        return self.watch(function.__builtins__.get, name, MISSING) if value is MISSING else value

    def definition(self, function: Any) -> list[Any]:
        """A function's code and defaults, which a reload may swap while it keeps the function."""
        return list(map(self.adopt, self.watch(_definition, function)))

    def fork(self) -> Guards:
        """Empty guards that agree with these on what is outside."""
        return Guards(self._outside)

    def join(self, other: Guards) -> None:
        self.complete &= other.complete
        for name, guard in other._guards.items():
            self._guards.setdefault(name, guard)


def _same(now: Any, value: Any, key: Hashable) -> bool:
    fresh_tuple = type(now) is tuple is type(value) and len(now) == len(value)
    if fresh_tuple and all(map(operator.is_, now, value)):
        return True  # much quicker than a key, for the contents of a long list
    return key_of(now, by_contents=False) == key


def _in_cell(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _definition(function: Any) -> tuple[Any, ...]:
    keywords = function.__kwdefaults__ or {}
    return function.__code__, *(function.__defaults__ or ()), *keywords, *keywords.values()


def outside_variables(function: Any) -> dict[str, Any]:
    """The globals and closure variables of `function`, as they are now."""
    cells = zip(function.__code__.co_freevars, map(_in_cell, function.__closure__ or ()))
    found = function.__globals__ | dict(cells)
    return {name: value for name, value in found.items() if value is not MISSING}
