"""The route `pto`: planned HIVM as C++ for PTO, with every address, pin and flag."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ...diagnostics import collecting, said_so_far
from ...driver.compiled import Compiled, Estimator
from ...errors import CapacityError, CompileError, amend
from ...ir import abi, tile
from ...ir.core import Op
from ...schedule.auto import auto_schedule
from ...schedule.hfusion.for_vendor import without_debugging
from ...schedule.library.entry import prepare_entries
from ...schedule.pto.pipeline import lower_for_pto
from ..export import Export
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
        try:
            hivm = prepare_entries(_lower(program, estimate), program.chip)
        except CapacityError as error:
            raise amend(error, before="with the scratch that PTO needs: ") from None
        shipped = replace(program, hivm=hivm, remarks=tuple(said_so_far().remarks))
    return Export("pto", [unit_of(launch, program.grid) for launch in shipped.launches], shipped)


def _lower(program: Compiled, estimate: Estimator) -> Op:
    lower = partial(lower_for_pto, chip=program.chip, options=program.options)
    try:
        return lower(without_debugging(program.stages["tiled"]()))
    except CapacityError:
        traced = without_debugging(program.stages["traced"]())
        if not any(tile.WHOLE in function.attrs for function in abi.functions(traced)):
            raise

    def seconds(module: Op) -> float | None:
        with collecting():
            return estimate(Compiled("trial", program.chip, program.options, lower(module)))

    # The tiles were our own choice, so choose some that leave room.
    return lower(auto_schedule(traced, program.chip, seconds)[0])
