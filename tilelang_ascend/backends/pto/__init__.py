"""The route `pto`: planned HIVM as C++ for PTO, with every address, pin and flag."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ...diagnostics import collecting, said_so_far
from ...driver.compiled import Compiled, Estimator
from ...errors import CompileError
from ...schedule.library.entry import prepare_entries
from ...schedule.pto.pipeline import lower_for_pto
from ..export import Export
from ..retiling import lower_with_room
from .source_file import unit_of


def export_pto(program: Compiled, estimate: Estimator) -> Export:
    if program.chip.registers:
        raise CompileError(
            f"the route `pto` is for A2 and A3. On the 950 ({program.chip.name}), Vector code runs "
            "in registers and threads, which have no tile form. Use the route `hivm` or `hfusion`."
        )
    if "tiled" not in program.stages:
        raise CompileError(
            f"{program.name} was loaded as HIVM, whose plan has no room for PTO's scratch. The "
            "route `pto` takes a kernel, or its HFusion."
        )
    with collecting():
        lower = partial(lower_for_pto, chip=program.chip, options=program.options)
        hivm = prepare_entries(lower_with_room(program, "pto", lower, estimate), program.chip)
        shipped = replace(program, hivm=hivm, remarks=tuple(said_so_far().remarks))
    return Export("pto", [unit_of(launch, program.grid) for launch in shipped.launches], shipped)
