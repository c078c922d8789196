"""The C++ file of one launch: a function for each kind of core, the entry, and its launcher."""

from __future__ import annotations

import math
from importlib.resources import files
from typing import Any

from ...ir.core import Op
from ...ir.index import Shape
from ...ir.parameters import Parameter, parameters_of
from ...target.launch import CUBE, Launch
from ..description import describe
from ..export import Unit
from .printer import BodyPrinter
from .statements import to_statements
from .text import HALVES, comment, from_stored, identifier, stored_type

PTO_COMMIT = "3186c381"  # of hw-native-sys/pto-isa, version 9.1.0
_GUARDS = {"cube": "__DAV_CUBE__", "vector": "__DAV_VEC__"}
# An entry has C linkage, so it cannot be named as a keyword or as one of the C library's functions.
_TAKEN = """
    abs alloc auto bool case char class const default delete div do double enum exit export extern
    float free friend goto half index inline int link long main max memcpy memmove memset min new
    operator private pto public rand random read register remove rint round select short signal
    signed sizeof static std struct switch sync template this throw time typedef union unsigned
    using virtual void volatile wait write y0 y1
"""


def unit_of(launch: Launch, grid: Shape) -> Unit:
    symbol = identifier(launch.name)
    symbol += "_kernel" * (symbol in (*_TAKEN.split(), *dir(math)) or symbol.isupper())
    parameters = parameters_of(list(launch.functions.values()), len(grid))
    described = describe(launch, grid, "pto", ()) | {"symbol": symbol}
    names = _names(parameters)
    signature = ", ".join(f"{_type(p)}{name}" for p, name in zip(parameters, names))
    functions = {"cube" if core == CUBE else "vector": f for core, f in launch.functions.items()}
    lines = [
        comment(f"{launch.name} for {launch.chip.name}, written by tilelang_ascend."),
        comment(f"For the headers of hw-native-sys/pto-isa at {PTO_COMMIT}."),
        files(__package__).joinpath("prelude.h").read_text(encoding="utf-8"),
    ]
    for core, function in functions.items():
        lines += [f"#ifdef {_GUARDS[core]}", "namespace tile_ascend {"]
        lines.append(f"TILE_INLINE void {symbol}_{core}({signature}) {{")
        lines += ["  set_mask_norm();", "  set_vector_mask(-1, -1);"] * (core == "vector")
        lines += ["  set_atomic_none();", *_body(function, launch, parameters, names)]
        lines += ["  pipe_barrier(PIPE_ALL);", "}", "}  // namespace tile_ascend", "#endif", ""]
    lines.append(f'extern "C" __global__ AICORE void {symbol}({signature}) {{')
    for core in functions:
        call = f"  tile_ascend::{symbol}_{core}({', '.join(names)});"
        lines += [f"#ifdef {_GUARDS[core]}", call, "#endif"]
    lines += ["}", "", *_launcher(symbol, parameters, described), ""]
    return Unit(symbol, "\n".join(lines), ".cpp", (), described)


def _names(parameters: list[Parameter]) -> list[str]:
    names: list[str] = []
    for parameter in parameters:
        own = parameter.role in ("user", "scratch", "size")
        name = identifier(parameter.name if own else parameter.role)
        name += "_gm" if parameter.layout else "_arg"
        names.append(f"{name}{parameter.position}" if name in names else name)
    return names


def _type(parameter: Parameter) -> str:
    return "__gm__ uint8_t *" if parameter.layout else f"{stored_type(parameter.element)} "


def _body(function: Op, launch: Launch, parameters: list[Parameter], names: list[str]) -> list[str]:
    function = function.clone()
    to_statements(function, launch.chip, {p.position for p in parameters if p.written})
    spelled = [
        from_stored(name, p.element) if p.element in HALVES and not p.layout else name
        for p, name in zip(parameters, names)
    ]
    printer = BodyPrinter(dict(zip(function.body.args, spelled)))
    printer.block(function.body)
    return printer.lines


def _launcher(symbol: str, parameters: list[Parameter], described: dict[str, Any]) -> list[str]:
    reads = [
        f"(__gm__ uint8_t *)*(const uint64_t *)(bytes + {argument['offset']})"
        if parameter.layout
        else f"*(const {_type(parameter)}*)(bytes + {argument['offset']})"
        for parameter, argument in zip(parameters, described["arguments"])
    ]
    return [
        "#ifdef __CCE__",
        "// `arguments` is laid out as the launch description says.",
        f'extern "C" void launch_{symbol}(uint32_t blocks, void *stream, const void *arguments) {{',
        "  const char *bytes = (const char *)arguments;",
        f"  {symbol}<<<blocks, nullptr, stream>>>(",
        ",\n".join(f"      {read}" for read in reads) + ");",
        "}",
        "#endif",
    ]
