"""Whose code a function or class is, and whether its results can depend on hidden state."""

from __future__ import annotations

import sys
from types import FunctionType, ModuleType
from typing import Any

OURS = __name__.partition(".")[0]
_LIBRARIES = {OURS, "tilelang", "numpy", "ml_dtypes", "torch", *sys.stdlib_module_names}

# What these give depends on their arguments alone.
_STATELESS = {
    OURS, "tilelang", "numpy", "ml_dtypes", "builtins", "math", "cmath", "operator", "itertools",
    "functools", "collections", "contextlib", "copy", "dataclasses", "enum", "abc", "types",
    "typing", "numbers", "fractions", "statistics", "string", "struct", "re", "bisect", "heapq",
    "reprlib", "textwrap",
}  # fmt: skip
# But for these, which read files or the terminal, or find their inputs by a computed name.
_STATEFUL = {
    "builtins": {"open", "input", "eval", "exec", "globals", "locals", "vars", "getattr",
                 "hasattr", "__import__"},
    "numpy": {"load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap"},
}  # fmt: skip


def module_of(thing: Any) -> str:
    """For a function, where its code was written: `functools.wraps` overwrites `__module__`."""
    if isinstance(thing, ModuleType):
        return thing.__name__
    written_in = isinstance(thing, FunctionType) and thing.__globals__.get("__name__")
    return str(written_in or getattr(thing, "__module__", None) or "")


def package_of(thing: Any) -> str:
    return module_of(thing).partition(".")[0]


def is_library(thing: Any) -> bool:
    """Whether a module, class or function is other than the author's own."""
    return package_of(thing) in _LIBRARIES


def is_stateless(thing: Any) -> bool:
    """Of a library's class or function."""
    module, name = module_of(thing), getattr(thing, "__name__", "")
    package = module.partition(".")[0].lstrip("_")  # `_operator` is the C half of `operator`
    if module.startswith("numpy.random") or name in _STATEFUL.get(package, ()):
        return False
    return package in _STATELESS or (module, name) == ("torch", "dtype")
