"""The route `hfusion`: Huawei's compiler gets our tiles, and plans memory and sync itself."""

from __future__ import annotations

from dataclasses import replace

from ..diagnostics import collecting, said_so_far
from ..driver.compiled import Compiled, Estimator
from ..driver.vendor import joined, lower_functions
from ..errors import CompileError
from ..ir.index import product
from ..schedule.hfusion.for_vendor import without_debugging
from ..target.launch import launches_of
from .description import describe
from .export import Export, Unit


def export_hfusion(program: Compiled, estimate: Estimator) -> Export:
    if "tiled" not in program.stages:
        raise CompileError(f"{program.name} was loaded as HIVM, so it has no HFusion")
    chip, units = program.chip, []
    with collecting():
        tiled = without_debugging(program.stages["tiled"]())
        functions = lower_functions(tiled, chip, program.options, estimate)
        remarks = tuple(said_so_far().remarks)
    for lowered in functions:
        (launch,) = launches_of(lowered.module, chip, product(lowered.grid))
        described = describe(launch, lowered.grid, "hfusion", lowered.flags)
        units.append(Unit(launch.name, lowered.source, ".mlir", lowered.flags, described))
    return Export("hfusion", units, replace(program, hivm=joined(functions, chip), remarks=remarks))
