"""Makes a failing kernel smaller while it fails in the same way.

An edit may well make the kernel ill typed. The oracle then fails, and the edit is dropped.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any

_MOST_ATTEMPTS = 600


def shrink(source: str, still_fails: Callable[[str], bool]) -> str:
    tried, best = {source}, source
    while True:
        before = best
        for edits in (_statement_edits, _expression_edits):
            position = 0
            while len(tried) < _MOST_ATTEMPTS:
                smaller = None
                for number, candidate in enumerate(_candidates(best, edits, position), position):
                    if candidate not in tried and len(tried) < _MOST_ATTEMPTS:
                        tried.add(candidate)
                        if still_fails(candidate):
                            smaller, position = candidate, number
                            break
                if smaller is None:
                    break
                best = smaller
        if best == before:
            return best


def _candidates(
    source: str, edits: Callable[[ast.FunctionDef], Iterator[None]], skipped: int
) -> Iterator[str]:
    module = ast.parse(source)
    function = module.body[0]
    assert isinstance(function, ast.FunctionDef)
    parameters = function.args.args
    for number, _ in enumerate(edits(function)):
        if number >= skipped:
            used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
            function.args.args = [parameter for parameter in parameters if parameter.arg in used]
            text = ast.unparse(module) + "\n"
            function.args.args = parameters
            yield text if _compiles(text) else source


def _compiles(text: str) -> bool:
    try:
        compile(text, "<candidate>", "exec")
    except SyntaxError:
        return False
    return True


def _statement_edits(function: ast.FunctionDef) -> Iterator[None]:
    """Each edit is in place while the iterator is suspended, and undone afterwards."""
    for node in list(ast.walk(function)):
        for name in ("body", "orelse") if isinstance(node, ast.stmt) else ():
            lines: list[Any] = getattr(node, name, [])
            for at, line in reversed(list(enumerate(lines))):
                # Without its first line, which counts, a `while` would never end.
                if isinstance(node, ast.While) and at == 0:
                    continue
                if at and "tile.alloc" in ast.unparse(lines[at - 1]).partition("\n")[0]:
                    continue  # the oracle does not mind an unwritten buffer
                parts = [getattr(line, part, []) for part in ("body", "orelse")]
                for kept in ([], *filter(None, parts)):
                    rest = lines[:at] + kept + lines[at + 1 :]
                    setattr(node, name, rest or [ast.Pass()] * (name == "body"))
                    yield
                setattr(node, name, lines)


def _expression_edits(function: ast.FunctionDef) -> Iterator[None]:
    for node in [node for line in function.body for node in ast.walk(line)]:
        for name, value in ast.iter_fields(node):
            if isinstance(node, ast.While) or name in ("func", "target", "targets"):
                continue
            for at, child in enumerate(value if isinstance(value, list) else [value]):
                for simpler in _simpler(child):
                    many = isinstance(value, list)
                    setattr(
                        node, name, [*value[:at], simpler, *value[at + 1 :]] if many else simpler
                    )
                    yield
                setattr(node, name, value)


def _simpler(node: Any) -> list[Any]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.Compare):
        return [node.left]
    if isinstance(node, ast.UnaryOp):
        return [node.operand]
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    if isinstance(node, ast.BoolOp):
        return node.values
    if isinstance(node, ast.Attribute) and node.attr == "T":
        return [node.value]
    if isinstance(node, ast.Subscript) and not isinstance(node.value, ast.Name | ast.Attribute):
        return [node.value]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        owner = node.func.value
        if not (isinstance(owner, ast.Name) and owner.id == "tile"):
            return [owner]
        loops = node.func.attr in ("grid", "steps", "threads")
        return (
            [] if loops else [x for x in node.args if not isinstance(x, ast.Tuple | ast.Constant)]
        )
    return []
