"""Lets Python itself do a step of a kernel, and guards what that step could read."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import aliases
from ..values import ACTIVE, NeedsConstant, Traced
from .keys import ATOMS
from .reachable import guard_reachable

_CONTAINERS = (tuple, list, dict, set)


def natively(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    """`function(*args, **keywords)`, where the tracer cannot see what it reads or changes."""
    owner = getattr(function, "__self__", None)
    if type(owner) is list and function.__name__ == "append" and _is_local(owner):
        return _changing([owner], lambda: function(*args))  # it reads nothing
    trace, operands = ACTIVE.get(), [*args, *keywords.values()]
    for region in trace.regions:
        if any(id(operand) in region.iterators for operand in (owner, *operands)):
            raise NeedsConstant("an iterator cannot advance in a run-time loop or branch")
    guards = trace.guards.fork()
    guard_reachable(guards, [function, *operands])
    result = _changing([owner, *operands], lambda: function(*args, **keywords))
    trace.guards.join(guards)
    if not all(region.once for region in trace.regions) and not guards.hold():
        trace.side_effect = trace.side_effect or trace.builder.loc
    return result


def _changing(operands: list[Any], action: Callable[[], Any]) -> Any:
    shared = [(x, x[:]) for x in operands if type(x) is list and aliases.may_have_another_name(x)]
    result = action()
    for items, before in shared:
        if list(map(id, items)) != list(map(id, before)):
            items[:] = before
            raise NeedsConstant(
                "a run-time branch or loop decides whether this list has another name, so it "
                "cannot be changed. Copy it with list() where it gets that name."
            )
    return result


def as_is(value: Any) -> Any:
    """`value`, of which the tracer is about to read any part."""
    return value if type(value) in ATOMS or isinstance(value, Traced) else natively(_same, value)


def _same(value: Any) -> Any:
    return value


def _is_local(value: Any) -> bool:
    return not ACTIVE.get().guards.is_outside(value)


def _is_repeatable(value: Any) -> bool:
    """Whether a guard can be given `value` again, and find it as a new trace would."""
    if type(value) is tuple:
        return all(map(_is_repeatable, value))
    if type(value) is slice:
        return _is_repeatable((value.start, value.stop, value.step))
    return type(value) in ATOMS or isinstance(value, np.generic) or not _is_local(value)


def read(function: Callable[..., Any], *args: Any) -> Any:
    """A lookup in `args[0]`, such as `getattr` or `len`, which is harmless to repeat.

    Only its result is guarded, so a launch does not pay for the rest of a large table.
    """
    if function in (len, bool, operator.getitem):
        owner = args[0]
        if type(owner) in ATOMS or (type(owner) in _CONTAINERS and _is_local(owner)):
            return function(owner, *map(as_is, args[1:]))  # what it holds is guarded when used
    if not all(map(_is_repeatable, args)):
        return natively(function, *args)
    copies = any(isinstance(arg, np.ndarray | slice) for arg in args)  # a new object each time
    return ACTIVE.get().guards.watch(function, *args, by_contents=copies)


def write(function: Callable[..., Any], owner: Any, key: Any, *value: Any) -> None:
    """`setattr`, `operator.setitem` or their deleting twins, on a Python object."""
    if type(owner) in (list, dict) and _is_local(owner):
        _changing([owner], lambda: function(owner, as_is(key), *value))
        return
    is_new_entry = isinstance(owner, dict) and key not in owner  # as a memo makes
    in_branch = any(region.kind == "branch" for region in ACTIVE.get().regions)
    if in_branch and not _is_local(owner) and not is_new_entry:
        raise NeedsConstant("a Python object cannot change in a run-time branch")
    natively(function, owner, key, *value)
