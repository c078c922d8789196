"""Sends a call of the language to the tracer while one is at work, and to NumPy otherwise."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from ..errors import CompileError

_P = ParamSpec("_P")
_R = TypeVar("_R")

TRACED: ContextVar[Mapping[str, Callable[..., Any]] | None] = ContextVar("traced", default=None)
PRIMITIVES: dict[str, Callable[..., Any]] = {}  # by name, for the methods of tiles


def primitive(eager: Callable[_P, _R]) -> Callable[_P, _R]:
    """The decorated body is the eager meaning. The tracer gets every argument, by position."""

    @functools.wraps(eager)
    def call(*args: _P.args, **keywords: _P.kwargs) -> Any:
        traced = TRACED.get()
        if traced is None:
            return eager(*args, **keywords)
        try:
            bound = _signature(eager).bind(*args, **keywords)
        except TypeError as error:
            raise CompileError(f"tile.{eager.__name__}: {error}") from None
        bound.apply_defaults()
        return traced[eager.__name__](*bound.arguments.values())

    PRIMITIVES[eager.__name__] = call
    return call


_signature = functools.cache(inspect.signature)
