"""Damages a random kernel as a slip of the hand might. Only a `TileError` may come of that."""

from __future__ import annotations

import ast
import copy
import random
from typing import Any

import tilelang_ascend as tile

from ..runtime.session import overriding
from .judge import Verdict, arguments_of, defined
from .kernels import random_kernel

_EXPRESSIONS = (
    "None", "0", "-1", "1", "2", "70", "1.5", "True", "'text'", "()", "[1, 2]", "(1, 2)", "...",
    "1e999", "2 ** 70", "tile.L1", "tile.L0C", "tile.L0B", "tile.float16", "tile.bool", "float",
    "tile.zeros((2, 2))", "tile.zeros((0, 3))", "tile.zeros(())", "tile.arange(0)", "np.ones(3)",
    "missing", "lambda: 0", "slice(1)", "tile.alloc((16, 16), tile.float16, tile.L1)",
)  # fmt: skip
_WRAPPERS = (
    "{}.T", "{}[0]", "{}[None]", "{}[1:]", "{}[::-1]", "{}[:0]", "-{}", "not {}", "int({})",
    "{}.reshape(-1)", "{0} @ {0}", "tile.sum({})", "{}.shape", "tile.pin({}, tile.L1)",
    "tile.pin({}, tile.L0A)", "tile.pin({}, tile.L0C)", "tile.pin({}, tile.UB, address=64)",
)  # fmt: skip
_STATEMENTS = (
    "break", "continue", "return", "return 1", "tile.sync_all()", "tile.barrier('V')",
    "tile.wait_flag('V', 'MTE3')", "with tile.cube():\n pass", "with tile.vector():\n pass",
    "for _ in tile.vector_cores():\n pass", "for _ in tile.grid(2):\n pass",
    "for _ in tile.threads(2):\n pass", "try:\n pass\nexcept Exception:\n pass",
)  # fmt: skip


def mutant(seed: int) -> str:
    """Kernels with `while` are passed over, since a mutant of one may never end."""
    draw = random.Random(f"mutant {seed}")
    while True:
        source = random_kernel(draw.getrandbits(32))
        if "while" not in source:
            function: Any = ast.parse(source).body[0]
            (_mutate_statement if draw.random() < 0.25 else _mutate_expression)(function, draw)
            try:
                compile(text := ast.unparse(function) + "\n", "<mutant>", "exec")
            except SyntaxError:
                continue
            return text


def _mutate_statement(function: ast.FunctionDef, draw: random.Random) -> None:
    owners = [n for n in ast.walk(function) if isinstance(n, ast.FunctionDef | ast.For | ast.If)]
    lines = draw.choice(owners).body
    at, new = draw.randrange(len(lines)), ast.parse(draw.choice(_STATEMENTS)).body[0]
    if draw.random() < 0.3:
        lines.insert(draw.randrange(len(lines)), lines.pop(at))
    elif isinstance(new, ast.With | ast.For):
        new.body, lines[at] = [lines[at]], new
    else:
        lines[at : at + draw.randrange(2)] = [new]


def _mutate_expression(function: ast.FunctionDef, draw: random.Random) -> None:
    slots = [
        (node, name, at, child)
        for line in function.body
        for node in ast.walk(line)
        for name, value in ast.iter_fields(node)
        for at, child in (enumerate(value) if isinstance(value, list) else [(None, value)])
        if isinstance(child, ast.expr) and getattr(child, "id", "") != "tile"
    ]
    (node, name, at, old), kind = draw.choice(slots), draw.random()
    if kind < 0.4:
        alike = [slot[3] for slot in slots if type(slot[3]) is type(old)]
        new = copy.deepcopy(draw.choice(alike))
    else:
        wrapped = draw.choice(_WRAPPERS).format(f"({ast.unparse(old)})")
        text = wrapped if kind < 0.7 and not _has_slice(old) else draw.choice(_EXPRESSIONS)
        new = ast.parse(text, mode="eval").body
    if at is None:
        setattr(node, name, new)
    else:
        getattr(node, name)[at] = new


def _has_slice(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Slice) for part in (node, *getattr(node, "elts", ())))


def judge_mutant(source: str, target: str) -> Verdict:
    with defined(source) as function, overriding(size_advice=False):
        try:
            tile.kernel(function)(*arguments_of(function).values(), target=target)
        except tile.TileError as error:
            internal = "internal error" in str(error)
            return Verdict("internal" if internal else "refused", str(error))
        except Exception as error:
            return Verdict(type(error).__name__, str(error))
    return Verdict("pass")
