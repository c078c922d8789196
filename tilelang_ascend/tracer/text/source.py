"""Finds and parses a function's source, keeping its true lines and columns.

The file may have been edited since Python compiled it. So a text is only taken for a function's
source if it compiles to the function's own instructions.
"""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import inspect
import linecache
import re
import tokenize
import warnings
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from ...errors import CompileError, Location

_EARLIER_TEXTS: dict[str, deque[list[str]]] = defaultdict(lambda: deque(maxlen=4))  # by file
# How Python calls `a.f()` depends on whether the rest of the file imports `a`.
_CALLING_DETAILS = {"PUSH_NULL", "EXTENDED_ARG", "NOP"}


@dataclass(frozen=True)
class Source:
    """A lambda's `tree` is the `def` that does the same."""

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


def remember(file: str, lines: list[str] | None = None) -> None:
    """Keep a file's text, by default as it is now, in case it is edited before it is traced."""
    if lines is None:
        linecache.checkcache(file)
        lines = linecache.getlines(file)
    if lines and lines not in _EARLIER_TEXTS[file]:
        _EARLIER_TEXTS[file].append(lines)


def signature_of(function: Any) -> inspect.Signature:
    """A decorator's wrapper that takes `*args` has the parameters of the function inside it."""
    own = inspect.signature(function, follow_wrapped=False)
    passes_on = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in own.parameters.values())
    return inspect.signature(function) if passes_on else own


def source_of(function: Any) -> Source:
    code, loader = function.__code__, function.__globals__.get("__loader__")
    # An import hook, such as pytest's, may have rewritten the code. Then it matches no text.
    hooked = loader is not None and not isinstance(loader, type)
    modules = tuple(n for n in code.co_names if inspect.ismodule(function.__globals__.get(n)))
    return _read(code, id(code), hooked and type(loader) is not SourceFileLoader, modules)


@functools.lru_cache(maxsize=1024)
def _read(code: CodeType, identity: int, hooked: bool, modules: tuple[str, ...]) -> Source:
    """Equal code may have other annotations, and so other pins: hence `identity`."""
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        where = Location(code.co_filename, code.co_firstlineno)
        raise CompileError("a kernel must be a plain `def`, not a coroutine", where)
    texts = list(reversed(_EARLIER_TEXTS.get(code.co_filename, ())))
    with suppress(OSError, IndexError):
        # `findsource` starts by resolving the path of every module that has been imported.
        linecache.checkcache(code.co_filename)
        current = linecache.getlines(code.co_filename) or inspect.findsource(code)[0]
        texts.insert(len(texts) if hooked else 0, current)
    if not texts:
        raise CompileError(
            f"the source of `{code.co_name}` is not available, and kernels are traced from their "
            "source. Define it in a file, a notebook, IPython, or the REPL of Python 3.13 or later."
        )
    names = _names_in(code)
    hooked |= any(name.startswith("@") for name in names)
    in_place = []
    for lines in texts:
        for first, node in (_lambdas if code.co_name == "<lambda>" else _definitions)(code, lines):
            _mangle_private_names(node, names)
            source = Source(
                code.co_filename, first, tuple(lines[first - 1 : node.end_lineno]), _as_def(node)
            )
            if _compiles_to(node, code, modules):
                return source
            in_place += [source] if first == code.co_firstlineno else []
    if hooked and in_place and (code.co_name != "<lambda>" or len(in_place) == 1):
        return in_place[0]
    raise CompileError(
        f"{code.co_filename} has changed since `{code.co_name}` was defined, and kernels are "
        "traced from their source. Reload the module, or restart Python."
    )


def _definitions(code: CodeType, lines: Sequence[str]) -> Iterator[tuple[int, Any]]:
    """Each `def` of this name, with its first line: the one in the old place first."""
    header = re.compile(rf"\s*def\s+{re.escape(code.co_name)}\b")
    moved = (number for number, line in enumerate(lines, 1) if header.match(line))
    for first in (code.co_firstlineno, *moved):
        with suppress(SyntaxError, IndexError, tokenize.TokenError, inspect.EndOfBlock):
            block = inspect.getblock(lines[first - 1 :])
            indented = block[0][0].isspace()
            module: Any = _parse("if 1:\n" * indented + "".join(block))
            ast.increment_lineno(module, first - 1 - indented)
            node = module.body[0].body[0] if indented else module.body[0]
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                yield first, node


def _lambdas(code: CodeType, lines: Sequence[str]) -> Iterator[tuple[int, Any]]:
    """A lambda may start and end anywhere in a statement, so this parses the whole file."""
    found = _lambdas_in("".join(lines))
    for node in sorted(found, key=lambda node: abs(node.lineno - code.co_firstlineno)):
        yield node.lineno, node


@functools.lru_cache(maxsize=16)
def _lambdas_in(text: str) -> list[ast.Lambda]:
    try:
        return [node for node in ast.walk(_parse(text)) if isinstance(node, ast.Lambda)]
    except SyntaxError:
        return []


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python gave them when it compiled the file
        return ast.parse(text)


def _as_def(node: Any) -> ast.FunctionDef:
    if isinstance(node, ast.FunctionDef):
        return node
    tree: Any = ast.copy_location(ast.parse("def _(): pass").body[0], node)
    tree.args, tree.body = node.args, [ast.copy_location(ast.Return(node.body), node.body)]
    return tree  # type: ignore[no-any-return]


def _codes_in(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _names_in(code: CodeType) -> set[str]:
    own = {*code.co_names, *code.co_varnames, *code.co_freevars, *code.co_cellvars}
    return own.union(*map(_names_in, _codes_in(code)))


def _mangle_private_names(tree: ast.AST, names: set[str]) -> None:
    """In a class `A`, Python reads `__x` as `_A__x`. The compiled code shows which class it was."""
    mangled = {
        name[at:]: name
        for name in sorted(names)
        for at in range(2, len(name))
        if name[0] == "_" and name.startswith("__", at) and name[at:] not in names
    }
    for node in ast.walk(tree) if mangled else ():
        for field in ("id", "attr", "arg") if not isinstance(node, ast.keyword) else ():
            if getattr(node, field, None) in mangled:
                setattr(node, field, mangled[getattr(node, field)])


def _compiles_to(node: Any, code: CodeType, modules: tuple[str, ...]) -> bool:
    """The bytes agree if we guess what the file imports. That is much quicker to see."""
    for imported in dict.fromkeys([modules, ()]):
        if (compiled := _compiled(node, code, imported)) is None:
            return False
        if _bytes(compiled) == _bytes(code):
            return True
    return compiled is not None and _instructions(compiled) == _instructions(code)


def _bytes(code: CodeType) -> list[Any]:
    constants = [_bytes(x) if isinstance(x, CodeType) else repr(x) for x in code.co_consts]
    return [code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants]


def _compiled(node: Any, code: CodeType, imported: tuple[str, ...]) -> CodeType | None:
    # A function that calls itself finds itself among the globals, unless it is in its closure.
    is_global = code.co_name.isidentifier() and code.co_name not in code.co_freevars
    scope = f"global {code.co_name}" if is_global else "pass"
    imports = "".join(f"\nimport {name}" for name in imported if name.isidentifier())
    module: Any = ast.parse(f"def outer({', '.join(code.co_freevars)}): {scope}{imports}")
    is_lambda = isinstance(node, ast.Lambda)
    module.body[0].body.append(ast.copy_location(ast.Expr(node), node) if is_lambda else node)
    flags = code.co_flags & __future__.annotations.compiler_flag
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            (outer,) = _codes_in(compile(module, "", "exec", flags, dont_inherit=True))
    except SyntaxError:
        return None
    # A generic function stands inside the code for its type parameters.
    generic = [code for code in _codes_in(outer) if code.co_name.startswith("<generic")]
    found = [
        inner
        for scope in (outer, *generic)
        for inner in _codes_in(scope)
        if inner.co_name == code.co_name
    ]
    return found[-1] if found else None


def _instructions(code: CodeType) -> list[Any]:
    """What `code` does, without what depends on where it stands in its file."""
    steps: list[Any] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    positions, jumps = {}, []
    for instruction in dis.get_instructions(code):
        positions[instruction.offset] = len(steps)
        name, operand = instruction.opname.replace("LOAD_METHOD", "LOAD_ATTR"), instruction.argval
        if instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs:
            jumps.append(operand)
            operand = None
        elif isinstance(operand, CodeType):
            operand = _instructions(operand)
        elif isinstance(operand, str):  # Python 3.10 loads the full name of an inner function
            operand = operand.rpartition(".<locals>.")[2]
        elif not isinstance(operand, frozenset):  # which has no order to print in
            operand = repr(operand)  # tells 1 from 1.0, and 0.0 from -0.0
        if name not in _CALLING_DETAILS:
            steps.append((name, operand))
    return [*steps, *map(positions.get, jumps)]
