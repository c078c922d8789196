"""Guards all that Python could read, given some objects: for code that the tracer does not step
through, such as a library's function, a generator or a constructor.

It follows containers, the fields of objects, classes, and the names in the author's functions.
Anything else with state of its own, such as a file or a random generator, cannot be guarded.
"""

from __future__ import annotations

import dis
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from .guards import MISSING, Guards
from .keys import ATOMS
from .libraries import OURS, is_library, is_stateless, package_of

_MOST_OBJECTS = 5000
# Where wrappers that are written in C keep what they wrap.
_HELD_IN: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    MethodWrapperType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.partial: ("func", "args", "keywords"),
    super: ("__self__",),
    slice: ("start", "stop", "step"),
}


def guard_reachable(guards: Guards, values: Iterable[Any]) -> None:
    walk = _Walk(guards)
    for value in values:
        walk.add(value)
    walk.finish()


def contents(container: Any) -> tuple[Any, ...]:
    if isinstance(container, Mapping):
        return (*container, *container.values())
    return tuple(container)


def slots_of(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType)
    ]


def fields(instance: Any) -> tuple[Any, ...]:
    """What an object holds in its `__dict__` and its slots."""
    slots = [getattr(instance, name, MISSING) for name in slots_of(type(instance))]
    return (*contents(getattr(instance, "__dict__", {})), *slots)


class _Walk:
    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.seen: dict[int, Any] = {}
        self.pending: list[Any] = []
        self.modules: list[ModuleType] = []
        self.attributes: dict[str, None] = {}  # that any of the functions reads, from anything

    def add(self, value: Any) -> None:
        if type(value) not in ATOMS and id(value) not in self.seen:
            self.seen[id(value)] = value
            self.pending.append(value)

    def finish(self) -> None:
        while self.pending and len(self.seen) < _MOST_OBJECTS:
            value = self.pending.pop()
            outside = self.guards.is_outside(value)
            for part in self._parts(value, outside):
                self.add(self.guards.adopt(part) if outside else part)
            if not self.pending:
                self._read_modules()
        unread = not self.attributes and not all(map(is_library, self.modules))
        self.guards.complete &= not (self.pending or unread)

    def _read_modules(self) -> None:
        for module in self.modules:
            members = vars(module)
            for name in self.attributes:
                if name in members or not is_library(module):
                    self.add(self.guards.watch(members.get, name, MISSING))
            if not is_library(module):
                self.add(members.get("__getattr__"))

    def _read(self, read: Any, value: Any, outside: bool) -> Any:
        return self.guards.watch(read, value) if outside else read(value)

    def _parts(self, value: Any, outside: bool) -> Iterable[Any]:
        kind = type(value)
        if kind in (tuple, frozenset):
            return value  # type: ignore[no-any-return]
        if kind in (list, dict, set):
            return self._read(contents, value, outside)  # type: ignore[no-any-return]
        if kind in _HELD_IN:
            return [getattr(value, name) for name in _HELD_IN[kind]]
        if isinstance(value, ModuleType):
            self.modules.append(value)
            return ()
        if isinstance(value, type):
            return self._of_class(value)
        if kind is FunctionType:
            return self._of_function(value)
        if kind is BuiltinMethodType:
            if value.__self__ is None or isinstance(value.__self__, ModuleType):
                self.guards.complete &= is_stateless(value)
                return ()
            return [value.__self__]
        if package_of(kind) == OURS:  # a traced value; or a kernel or macro, with its function
            return [vars(value).get("__wrapped__")] if hasattr(value, "__dict__") else ()
        return self._of_instance(value, outside)

    def _of_instance(self, value: Any, outside: bool) -> Iterator[Any]:
        yield type(value)
        hidden = isinstance(value, Iterator) or hasattr(type(value), "cache_info")
        self.guards.complete &= not (outside and hidden)
        if isinstance(value, np.ndarray):
            if outside:
                self.guards.watch(np.asarray, value, by_contents=True)
            self.guards.complete &= not value.dtype.hasobject
        elif isinstance(value, Collection) and not isinstance(value, np.generic | str | bytes):
            # A collection that is written in Python keeps its items in its fields.
            made_in_c = not isinstance(getattr(type(value), "__iter__", None), FunctionType)
            yield from self._read(contents, value, outside) if made_in_c else ()
        if self.guards.complete:
            yield from self._read(fields, value, outside)

    def _of_class(self, kind: type) -> Iterator[Any]:
        for base in kind.__mro__:
            if is_library(base):
                self.guards.complete &= is_stateless(base)
                continue
            members = self.guards.watch(_members, base)
            for name, member in zip(members, members[len(members) // 2 :]):
                # The rest is Python's own bookkeeping, such as `__dataclass_fields__`.
                if (
                    not str(name).startswith("__")
                    or callable(member)
                    or hasattr(member, "__func__")
                ):
                    yield self.guards.adopt(member)

    def _of_function(self, function: Any) -> Iterator[Any]:
        if is_library(function):
            self.guards.complete &= is_stateless(function)
            if package_of(function) != OURS:  # a decorator's wrapper may hold the author's code
                yield from (
                    self.guards.variable(function, n) for n in function.__code__.co_freevars
                )
            return
        yield from self.guards.definition(function)[1:]
        names, attributes, imports = _names_in(function.__code__)
        self.guards.complete &= not imports
        self.attributes |= dict.fromkeys([*attributes, ""])
        for name in (*function.__code__.co_freevars, *names):
            yield self.guards.variable(function, name)
        yield from self.guards.watch(fields, function)


def _members(kind: type) -> tuple[Any, ...]:
    return contents(vars(kind))


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...], bool]:
    """The globals and the attributes that `code` reads, and whether it imports anything."""
    names, attributes, imports = list[str](), list[str](), False
    codes = [code]
    for inner in codes:
        codes += [constant for constant in inner.co_consts if isinstance(constant, CodeType)]
        for instruction in dis.get_instructions(inner):
            imports |= instruction.opname == "IMPORT_NAME"
            if instruction.opcode in dis.hasname:
                of_module = instruction.opname.endswith(("GLOBAL", "NAME"))
                (names if of_module else attributes).append(instruction.argval)
    return tuple(dict.fromkeys(names)), tuple(dict.fromkeys(attributes)), imports
