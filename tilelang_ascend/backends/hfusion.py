"""The route `hfusion`: Huawei's compiler gets our tiles, and plans memory and sync itself."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from ..diagnostics import collecting, said_so_far
from ..driver.compiled import Compiled, Estimator
from ..driver.vendor import Lowered, joined, lower_functions
from ..errors import CompileError, locate
from ..ir.index import product
from ..target import toolchain
from ..target.chips import Chip
from ..target.launch import launches_of
from .description import describe
from .export import Export, Unit
from .library_calls import routines_of
from .retiling import lower_with_room


def export_hfusion(program: Compiled, estimate: Estimator) -> Export:
    if "tiled" not in program.stages:
        raise CompileError(f"{program.name} was loaded as HIVM, so it has no HFusion")
    chip = program.chip
    with collecting():
        lower = partial(lower_functions, chip=chip, options=program.options, estimate=estimate)
        functions = lower_with_room(program, "hfusion", lower)
        remarks = tuple(said_so_far().remarks)
    units = [_unit(lowered, chip) for lowered in functions]
    return Export("hfusion", units, replace(program, hivm=joined(functions, chip), remarks=remarks))


def _unit(lowered: Lowered, chip: Chip) -> Unit:
    (launch,) = launches_of(lowered.module, chip, product(lowered.grid))
    for lock in lowered.module.find("hivm.hir.sync_block_lock"):
        after = lock.block.ops[lock.block.ops.index(lock) :]
        stores = (store for op in after for store in op.walk() if store.name == "hivm.hir.store")
        raise CompileError(
            "the route `hfusion` cannot keep this atomic: no transfer has it, so Huawei's compiler "
            "would take a lock, which the emulator cannot check",
            next(stores, lock).loc,
        )
    try:
        routines = routines_of(toolchain.handed_on(lowered.source, chip, lowered.flags))
    except CompileError as error:
        raise locate(error, launch.entry.loc) from None
    described = describe(launch, lowered.grid, "hfusion", lowered.flags)
    if any("simt" in name for name in routines):
        described["ub_bytes"] = chip.beside_threads().capacity["UB"]
    return Unit(launch.name, lowered.source, ".mlir", lowered.flags, described)
