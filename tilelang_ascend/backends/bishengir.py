"""What Huawei's toolchain and the CANN runtime need to build and launch a program."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from ..driver.compiled import Compiled, Estimator
from ..driver.vendor import lower_function
from ..errors import CompileError
from ..ir import abi
from ..ir.core import Op
from ..ir.mlir import print_mlir
from ..ir.parameters import Parameter, parameters_of
from ..schedule.hfusion.for_vendor import for_vendor, placed_by_hand
from ..target import toolchain
from ..target.launch import CUBE, VECTOR, Launch, launches_of

FORMAT_VERSION = 1
_POINTER_BYTES = 8
_AS_PLANNED = ("--enable-hivm-compile=false",)  # the vendor's planner crashes on addresses


@dataclass(frozen=True)
class Unit:
    """One launch: the compiler's input and flags, and the description that is saved as JSON."""

    symbol: str
    text: str
    flags: tuple[str, ...]
    description: dict[str, Any]


def units_of(program: Compiled, route: str, estimate: Estimator) -> list[Unit]:
    """By "hfusion" the vendor plans memory and sync; by "hivm" our addresses and flags stay."""
    tiled = program.stages["tiled"]() if "tiled" in program.stages else None
    if route == "auto":
        route = "hfusion" if tiled and not placed_by_hand(tiled) else "hivm"
    if route == "hivm":
        return [_as_planned(program, launch) for launch in program.launches]
    if tiled is None:
        raise CompileError(f"{program.name} was loaded as HIVM, so it has no HFusion")
    units, chip = [], program.chip
    for function in abi.functions(for_vendor(tiled)):
        lowered = lower_function(function, chip, program.options, estimate)
        (launch,) = launches_of(lowered.module, chip, math.prod(lowered.grid))
        described = _describe(launch, lowered.grid, "hfusion", lowered.flags)
        units.append(Unit(launch.name, lowered.source, lowered.flags, described))
    return units


def _as_planned(program: Compiled, launch: Launch) -> Unit:
    for function in launch.functions.values():
        if op := next(filter(_is_ours, function.walk()), None):
            raise CompileError(
                "Huawei's HIVM has no instruction for what this line became, so this kernel cannot "
                "be built with its addresses and flags. Remove its pins and by-hand code, and "
                "build it with --route=hfusion.",
                op.loc,
            )
    module, chip = abi.new_module(launch.module.loc), launch.chip
    others = {f for other in program.launches for f in other.functions.values()}
    for op in launch.module.body.ops:
        if op not in others or op in launch.functions.values():
            module.body.append(op.clone())
    text = print_mlir(module)
    if not chip.register_bytes:  # the 950's driver takes this step itself
        steps = [f"--hacc-append-device-spec=target={chip.name}", "--convert-hivm-to-std"]
        text = toolchain.optimise(text, chip, steps)
    described = _describe(launch, program.grid, "hivm", _AS_PLANNED)
    return Unit(launch.name, text, _AS_PLANNED, described)


def _is_ours(op: Op) -> bool:
    in_l0 = any(v.is_memref and v.memref.memory in ("L0A", "L0B") for v in op.operands)
    return in_l0 or op.name == "hivm.hir.custom"


def _describe(
    launch: Launch, grid: tuple[int, ...], route: str, flags: tuple[str, ...]
) -> dict[str, Any]:
    arguments, offset, extents = [], 0, iter(grid)
    for parameter in parameters_of(list(launch.functions.values()), len(grid)):
        size = _POINTER_BYTES if parameter.layout else max(parameter.element.bits // 8, 1)
        offset += -offset % max(size, 4)
        arguments.append({**_argument(parameter), "offset": offset, "bytes": size})
        if parameter.role == "grid":
            arguments[-1]["value"] = next(extents)
        offset += size
    cores = "mix" if launch.cores[1:] else {CUBE: "cube", VECTOR: "vector"}[launch.cores[0]]
    return {
        "format": FORMAT_VERSION,
        "symbol": launch.name,
        "target": launch.chip.name,
        "route": route,
        "flags": list(flags),
        "cores": cores,
        "blocks": launch.blocks,
        "workspace_bytes": launch.workspace_bytes * launch.blocks,
        "arguments": arguments,
        "argument_bytes": offset,
    }


def _argument(parameter: Parameter) -> dict[str, Any]:
    layout, own = parameter.layout, parameter.role in ("user", "scratch")
    found: dict[str, Any] = {
        "name": parameter.name if own else parameter.role,
        "role": parameter.role,
        "kind": "pointer" if layout else "scalar",
        "dtype": (layout.dtype if layout else parameter.element.numpy).name,
    }
    if layout and own:
        found |= {"shape": layout.shape, "strides": layout.strides, "written": parameter.written}
    return found
