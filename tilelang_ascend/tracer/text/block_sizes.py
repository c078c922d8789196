"""Reads from a kernel's source which numbers and constants set the size of its tiles."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping
from typing import Any

from ...errors import TileError
from ..outside.guards import outside_variables
from .source import source_of

_DEEPEST_CALL = 4
_BLOCK_KEYWORDS = {"grid": "blocks", "steps": "block", "range": None}


def block_sources(function: Any, depth: int = 0) -> set[str | int]:
    """Parameters by name, and other numbers by value."""
    function = inspect.unwrap(function)
    try:
        tree = source_of(function).tree
    except TileError:
        return set()
    outside = outside_variables(function)
    nodes, parameters = list(ast.walk(tree)), inspect.signature(function).parameters
    work = [x for n in nodes if isinstance(n, ast.Call) for x in _blocks_of(n, outside, depth)]
    found: set[str | int] = set()
    seen: set[str] = set()
    for node in work:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            found.add(node.value)
        elif isinstance(node, ast.Name) and node.id not in seen:
            seen.add(node.id)
            found |= {node.id} & parameters.keys()
            found |= {value} if type(value := outside.get(node.id)) is int else set()
            work += [n.value for n in nodes if isinstance(n, ast.Assign) and _assigns(n, node.id)]
        elif not isinstance(node, ast.Attribute | ast.Subscript):
            work += ast.iter_child_nodes(node)
    return found


def _assigns(statement: ast.Assign, name: str) -> bool:
    targets = [node for target in statement.targets for node in ast.walk(target)]
    return any(
        isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store) for n in targets
    )


def _blocks_of(call: ast.Call, outside: Mapping[str, Any], depth: int) -> list[ast.AST]:
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    if name in _BLOCK_KEYWORDS:
        named = [value for key, value in keywords.items() if key == _BLOCK_KEYWORDS[name]]
        return [*(call.args[2:] if name == "range" else call.args[1:2]), *named]
    helper = outside.get(name) if isinstance(call.func, ast.Name) else None
    helper = getattr(helper, "_traced_function", helper)
    if not inspect.isfunction(helper) or depth == _DEEPEST_CALL:
        return []
    parameters = inspect.signature(helper).parameters
    given: dict[Any, ast.AST] = {n: ast.Constant(p.default) for n, p in parameters.items()}
    given |= dict(zip(parameters, call.args)) | keywords
    return [given.get(x) or ast.Constant(x) for x in block_sources(helper, depth + 1)]
