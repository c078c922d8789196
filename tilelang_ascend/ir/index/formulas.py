"""Forms of open sizes alone, as attributes and launch descriptions hold them.

A formula is an int, or text with names, numbers, `+ - * // %`, `min` and `max`, which mean what
they do in Python: "min((rows + 7) // 8, 48)".
"""

from __future__ import annotations

import ast
import functools
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...errors import CompileError, TileError
from .algebra import Atom, Expr, Index, Node, OpenSize, Variable, maximum, minimum, substitute

Formula = int | str

_OPERATORS: dict[Any, Callable[..., Index]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    "_min": minimum,
    "_max": maximum,
}
_SYMBOLS = {"mul": "*", "div": "//", "mod": "%"}


def evaluate(index: Index, values: Mapping[str, int]) -> int:
    """`values` gives each open size by its name."""
    return index if isinstance(index, int) else _evaluate(index, lambda size: values[size.name])


def typical(index: Index) -> int:
    """The value at the sizes that tiles are tuned for."""
    return index if isinstance(index, int) else _typical(index)


@functools.lru_cache(maxsize=1024)  # a search for tiles asks again and again
def _typical(index: Expr) -> int:
    return _evaluate(index, lambda size: size.typical)


def _evaluate(index: Expr, value_of: Callable[[OpenSize], int]) -> int:
    def value(size: Variable) -> int:
        assert isinstance(size, OpenSize), "a formula holds only open sizes"
        return value_of(size) // size.multiple

    try:
        found = substitute(index, value)
    except ZeroDivisionError:
        raise TileError(f"`{formula_of(index)}` divides by zero at these sizes") from None
    assert isinstance(found, int)
    return found


def formula_of(index: Index) -> Formula:
    return index if isinstance(index, int) else _text(index)


def _text(index: Index) -> str:
    if isinstance(index, int):
        return str(index)
    last, factor = index.terms[-1]
    if isinstance(last, Node) and last.kind == "min0":
        rest = index - Expr(((last, factor),))
        sides = f"{_text(rest)}, {_text(rest + last.left * factor)}"
        return f"{'min' if factor > 0 else 'max'}({sides})"
    parts = [(factor < 0, _term(atom, abs(factor))) for atom, factor in index.terms]
    parts += [(index.constant < 0, str(abs(index.constant)))] if index.constant else []
    (negative, first), *others = sorted(parts, key=lambda part: part[0])
    signed = [f"{'-' if minus else '+'} {text}" for minus, text in others]
    return " ".join([f"0 - {first}" if negative else first, *signed])


def _term(atom: Atom, factor: int) -> str:
    if isinstance(atom, OpenSize):
        whole = factor % atom.multiple == 0
        text = atom.name if whole else f"{atom.name} // {atom.multiple}"
        factor //= atom.multiple if whole else 1
    else:
        assert isinstance(atom, Node), "a formula holds only open sizes"
        left, right = _operand(atom.left), _operand(atom.right)
        if atom.kind in _SYMBOLS:
            text = f"{left} {_SYMBOLS[atom.kind]} {right}"
        else:
            text = (
                f"min({left}, 0)" if atom.kind == "min0" else f"min(max(-{left}, 0), 1) * {right}"
            )
    return text if factor == 1 else f"{text} * {factor}"


def _operand(index: Index) -> str:
    text = _text(index)
    return text if text.isidentifier() or text.isdigit() else f"({text})"


def index_of(formula: Formula, sizes: Iterable[OpenSize]) -> Index:
    """Read a formula over `sizes`."""
    if isinstance(formula, int):
        return formula
    names = {f"_{size.name}": size.index for size in sizes}

    def read(node: ast.expr) -> Index:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return node.value
        if isinstance(node, ast.Name):
            return names[node.id]
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](read(node.left), read(node.right))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -read(node.operand)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            return _OPERATORS[node.func.id](*map(read, node.args))
        raise SyntaxError

    try:
        escaped = re.sub(r"\b(?=[A-Za-z_])", "_", formula)  # a size may be called `in`
        return read(ast.parse(escaped, mode="eval").body)
    except (SyntaxError, KeyError, TypeError, ValueError, ZeroDivisionError):
        raise CompileError(f"{formula!r} is not a formula of this function's sizes") from None
