"""Decides what a call in a kernel runs, and whether the tracer steps into it."""

from __future__ import annotations

import ast
import functools
import inspect
import os
from types import FunctionType, MethodType
from typing import Any

from ...errors import CompileError
from ..text.source import source_of
from ..values import ACTIVE
from . import native
from .libraries import is_library

_UNTRACEABLE = (
    ast.Try | ast.Import | ast.ImportFrom | ast.Global | ast.Nonlocal | ast.ClassDef | ast.Match
)


def unwrapped(
    function: Any, args: list[Any], keywords: dict[str, Any], traced: bool
) -> tuple[Any, list[Any], dict[str, Any]]:
    """The plain function behind a kernel, a method, a `partial` or an object with `__call__`."""
    guards = ACTIVE.get().guards
    while True:
        kind, part = type(function), guards.adopt if guards.is_outside(function) else lambda x: x
        if kind is MethodType:
            function, args = part(function.__func__), [part(function.__self__), *args]
        elif kind is functools.partial:
            function, args, keywords = (
                part(function.func),
                [*map(part, function.args), *args],
                native.as_is(part(function.keywords)) | keywords,
            )
        elif "_traced_function" in getattr(function, "__dict__", ()) and kind is not FunctionType:
            function = guards.adopt(function._traced_function)
        elif _is_memoised(function) and traced:
            function = guards.adopt(function.__wrapped__)
        elif not is_library(kind) and not isinstance(function, type) and callable(function):
            function = native.read(getattr, function, "__call__")
        else:
            return function, args, keywords


def _is_memoised(function: Any) -> bool:
    return hasattr(type(function), "cache_info")


def is_lookup(function: Any) -> bool:
    """Whether calling `function` a second time is harmless, so that a guard may do it."""
    owner = getattr(function, "__self__", None)
    if type(owner) is dict:
        return function.__name__ == "get" and ACTIVE.get().guards.is_outside(owner)
    return function is len or function is os.getenv or _is_memoised(function)


def inlines(function: Any, traced: bool) -> bool:
    """Whether to step through `function`. One of constants alone may be any Python at all."""
    if type(function) is not FunctionType or is_library(function):
        return False
    if inspect.isgeneratorfunction(function):
        return False
    try:
        nodes = list(ast.walk(source_of(function).tree))
    except CompileError:
        return False
    return traced or not any(isinstance(node, _UNTRACEABLE) for node in nodes)


def bind(signature: inspect.Signature, args: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    bound = signature.bind(*args, **keywords)
    bound.apply_defaults()
    return dict(bound.arguments)
