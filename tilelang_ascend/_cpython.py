"""Spares a compiler's deep calls and many small objects two costs of CPython's defaults.

From 3.11, frames lie in chunks of 16 KB, and a chunk is freed as soon as it is empty. So a loop
whose calls cross a chunk's end maps and unmaps memory on each call. And new objects set off
collections that scan the whole heap, Torch's included. Under pytest, each of the two can take as
long as the compilation itself.
"""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")
_SLOTS = 2**15  # a chunk is a power of two, so this frame's has as much again for its callees
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


def heavy(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Runs `function` in one large chunk of the stack, with rare collections."""

    def tuned(*args: _P.args, **keywords: _P.kwargs) -> _R:
        usual = gc.get_threshold()
        if not 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:  # the user's choice, or a caller's
            return function(*args, **keywords)
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            return function(*args, **keywords)
        finally:
            gc.set_threshold(*usual)

    tuned.__code__ = tuned.__code__.replace(co_stacksize=_SLOTS)
    return functools.wraps(function)(tuned)
