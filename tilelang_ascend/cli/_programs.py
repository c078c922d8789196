"""Finds the programs that a command line names."""

from __future__ import annotations

import argparse
import ast
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from ..errors import TileError
from ..frontends.mlir.load import load
from ..frontends.mlir.loaded import DynamicProgram
from ..lang.markers import Size, Spec
from ..runtime.kernel import SPLIT_K, Kernel
from ..runtime.session import overriding
from ._console import is_mlir
from ._mlir_files import grid_of
from ._scripts import exit_status, run_file, status_of

if TYPE_CHECKING:
    from ..runtime.program import Program

_SIZE = r"(?:[0-9]+|\?|[A-Za-z_]\w*(?:(?:>=|<=|%)[0-9]+)*)"


def configure_source(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="SCRIPT, SCRIPT:KERNEL or FILE.mlir")
    add("--target", help="a2 (default), a3, 950, or a chip's name")
    add(
        "--arg",
        action="append",
        default=[],
        help="an array such as 128x64:float16 or rows,64:float16, or a number",
    )
    add("--grid", type=grid_of, help="x[,y[,z]], for an MLIR function that one block runs")
    add("--entry", help="the function to take from an MLIR file that has several")
    add("--const", action="append", default=[], metavar="NAME=VALUE", help="a tile.Const")


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _argument(text: str) -> Any:
    if array := re.fullmatch(r"((?:\d+x)*\d+)?:(\w+)", text):
        return Spec(tuple(map(int, re.findall(r"\d+", array[1] or ""))), array[2])
    if array := re.fullmatch(rf"((?:{_SIZE},)*{_SIZE}),?:(\w+)", text):
        return Spec(tuple(map(_size, array[1].split(","))), array[2])
    if isinstance(_literal(text), int | float):
        return _literal(text)
    if re.fullmatch(_SIZE, text) and "=" in text:
        return _size(text)
    raise TileError(
        f"--arg {text}: write an array as 128x64:float16, or with open sizes as "
        "rows,cols<=4096:float16; or give a number"
    )


def _size(text: str) -> Any:
    """A number, `?`, or a name with bounds: `n>=1<=4096%16` is also a multiple of 16."""
    if text.isdigit() or text == "?":
        return int(text) if text.isdigit() else None
    name, *rest = re.split("(>=|<=|%)", text)
    fields = {">=": "min", "<=": "max", "%": "multiple_of"}
    return Size(name, **{fields[sign]: int(n) for sign, n in zip(rest[::2], rest[1::2])})


def given_arguments(arguments: argparse.Namespace) -> list[Any]:
    return [*map(_argument, arguments.arg)]


class Calls:
    """The first call of each program, with its arguments as they were before it."""

    def __init__(self) -> None:
        self.first: dict[object, tuple[Program, list[Any]]] = {}

    def recording(self) -> AbstractContextManager[None]:
        return overriding(on_launch=self._record)

    def _record(self, program: Program, args: Sequence[Any]) -> None:
        from ..device.rehearsal import copies

        if program._compiled.hivm not in self.first:
            self.first[program._compiled.hivm] = program, copies(args)

    def first_of(self, program: Program) -> tuple[Program, list[Any]] | None:
        return self.first.get(program._compiled.hivm)


def _constant(text: str) -> tuple[str, Any]:
    name, sign, value = text.partition("=")
    if not sign:
        raise TileError(f"--const {text}: write NAME=VALUE")
    return name, _literal(value)


def _require_known(consts: Iterable[str], known: Collection[str], owner: str) -> None:
    for name in consts:
        if name not in known:
            listed = f"; it has {', '.join(sorted(known))}" if known else ""
            raise TileError(f"--const {name}: {owner} has no tile.Const of that name{listed}")


def programs_of(arguments: argparse.Namespace) -> list[Program]:
    source: str = arguments.source
    consts = dict(map(_constant, arguments.const))
    if is_mlir(source):
        _require_known(consts, (), source)
        program = load(source, arguments.target, arguments.grid, entry=arguments.entry)
        if isinstance(program, DynamicProgram) and arguments.arg:
            program = program._specialised([*map(_argument, arguments.arg)])
        return [program]
    script, _, name = source.rpartition(":")
    if not (script and name.isidentifier()):
        script, name = source, ""
    if name and arguments.arg:
        defined: dict[str, Any] = {}
        if status_of(lambda: defined.update(run_file(script, name="__kernels__"))):
            raise TileError(f"{script} failed")
        kernel = defined.get(name)
        if not isinstance(kernel, Kernel):
            raise TileError(f"{script} defines no kernel called `{name}`")
        _require_known(consts.keys() - {SPLIT_K}, kernel._consts, f"`{name}`")
        return [kernel.compile(*map(_argument, arguments.arg), target=arguments.target, **consts)]
    found: list[Program] = []
    known: set[str] = set()

    def override(kernel: str, given: dict[str, Any]) -> dict[str, Any]:
        known.update(names := given if name in ("", kernel) else ())
        return given | {key: value for key, value in consts.items() if key in names}

    target = arguments.target or "a2"
    with overriding(on_compile=found.append, target=target, on_constants=override):
        status = arguments.script_status = exit_status(script, [])
    programs = [program for program in found if name in ("", program._compiled.name)]
    if not programs:
        reason = (
            "failed" if status else "launches no such kernel; name one as SCRIPT:KERNEL, with --arg"
        )
        raise TileError(f"{script} {reason}")
    _require_known(consts, known, source)
    return programs
