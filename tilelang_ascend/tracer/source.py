"""Finds and parses a function's source, keeping its true lines and columns."""

from __future__ import annotations

import ast
import functools
import inspect
from dataclasses import dataclass
from types import CodeType
from typing import Any

from ..errors import CompileError, Location


@dataclass(frozen=True)
class Source:
    file: str
    first_line: int
    lines: tuple[str, ...]
    tree: ast.FunctionDef

    def location(self, node: Any, statement: int = 0, caller: Location | None = None) -> Location:
        text = self.lines[node.lineno - self.first_line].rstrip()
        start, end = node.col_offset, node.end_col_offset
        if not text.isascii():  # the parser counts bytes
            start, end = (len(text.encode()[:at].decode(errors="ignore")) for at in (start, end))
        end = end if node.end_lineno == node.lineno else len(text)
        return Location(self.file, node.lineno, start, end, text, caller, statement)


def source_of(function: Any) -> Source:
    return _read(function.__code__, function.__code__.co_filename)


@functools.lru_cache(maxsize=1024)
def _read(code: CodeType, file: str) -> Source:
    try:
        lines, first = inspect.getsourcelines(code)
        indented = lines[0][0].isspace()
        module = ast.parse("if 1:\n" * indented + "".join(lines))
    except (OSError, SyntaxError):
        raise CompileError(
            f"the source of `{code.co_name}` is not available, and kernels are traced from their "
            "source. Define it in a file, a notebook, IPython, or the REPL of Python 3.13 or later."
        ) from None
    ast.increment_lineno(module, first - 1 - indented)
    tree = module.body[0].body[0] if isinstance(module.body[0], ast.If) else module.body[0]
    if not isinstance(tree, ast.FunctionDef):
        where = Location(file, first, text=lines[0])
        raise CompileError("a kernel must be a plain `def`, not a lambda or a coroutine", where)
    return Source(file, first, tuple(lines), tree)
