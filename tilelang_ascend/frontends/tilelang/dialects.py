"""Tells which dialect a kernel is written in."""

from __future__ import annotations

import ast
import functools
import linecache
import os
from collections.abc import Iterable
from typing import Any

from ...errors import CompileError, TileError
from ...runtime.session import session
from ...tracer.text.source import Source
from .ops import ascendc, npuir
from .state import ASCENDC, NPUIR, Table

TABLES: dict[str, Table] = {ASCENDC: ascendc.TABLE, NPUIR: npuir.TABLE}
_TARGETS = {"npuir": NPUIR, "ascendc": ASCENDC, "pto": ASCENDC}


def _by_names(tree: ast.AST) -> set[str]:
    """The dialects that alone have one of the `T.name`s in `tree`."""
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    owners = {ast.unparse(node.value) for node in attributes if node.attr == "Kernel"}
    used = {node.attr for node in attributes if ast.unparse(node.value) in owners}
    names = {d: {name.partition(".")[0] for name in table} for d, table in TABLES.items()}
    shared = names[ASCENDC] & names[NPUIR]
    scopes = {
        node.args[0].value
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "Scope" and node.args
        if isinstance(node.args[0], ast.Constant)
    }
    own_scopes = {ASCENDC: {"C", "V"}, NPUIR: {"Cube", "Vector"}}
    return {d for d in TABLES if used & names[d] - shared or scopes & own_scopes[d]}


@functools.lru_cache(maxsize=64)
def _by_file(text: str) -> set[str]:
    try:
        return _by_names(ast.parse(text))
    except SyntaxError:  # a notebook cell with magics
        return set()


def _by_options(keys: Iterable[str]) -> set[str]:
    prefixes = {"tl.ascend_": ASCENDC, "npuir.": NPUIR}
    return {d for prefix, d in prefixes.items() if any(key.startswith(prefix) for key in keys)}


def dialect_of(source: Source, target: Any, options: Iterable[str]) -> str:
    if chosen := session().dialect:
        if chosen not in TABLES:
            raise TileError(f"the dialect must be {' or '.join(TABLES)}, not {chosen!r}")
        return str(chosen)
    if target in _TARGETS:
        return _TARGETS[target]
    found = _by_names(source.tree) | _by_options(options)
    found = found or _by_file("".join(linecache.getlines(source.file)))
    found = found or ({NPUIR} if "TILELANG_ASCEND_MODE" in os.environ else set())
    if len(found) != 1:
        raise CompileError(
            f"`{source.tree.name}` uses names from {'both' if found else 'neither'} of TileLang's "
            f"Ascend dialects alone, and they differ in meaning. Pass --dialect={ASCENDC} or "
            f"--dialect={NPUIR}, or give the kernel a `target`.",
            source.location(source.tree),
        )
    return next(iter(found))
