"""`Options(backend="bishengir")`: Huawei's compiler lowers the HFusion, and we run the result."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

from ..diagnostics import remark
from ..errors import CompileError, locate, message_of
from ..ir import abi, tile
from ..ir.builders.base import Builder
from ..ir.core import Op
from ..ir.index import Shape, formula_of, product
from ..ir.mlir import print_mlir
from ..ir.sizes import grid_of, limit_blocks
from ..options import Options
from ..schedule.hfusion.for_vendor import for_vendor
from ..schedule.hfusion.vendor_faults import with_atomics_on_one_core
from ..target import toolchain
from ..target.chips import Chip
from .compiled import Compiled, Estimator
from .vendor_output import blamed_line, read_back


@dataclass(frozen=True)
class Lowered:
    """One function as the vendor's compiler took it, and what came back."""

    source: str
    flags: tuple[str, ...]
    module: Op
    grid: Shape


def flag_sets(options: Options) -> list[tuple[str, ...]]:
    """The flags worth trying. No one set is best for every kernel."""

    def switch(name: str, on: bool) -> str:
        return f"--enable-auto-{name}={str(on).lower()}"

    def flags(multibuffer: bool, *more: str) -> tuple[str, ...]:
        return (
            *toolchain.TILE_LEVEL,
            switch("multi-buffer", multibuffer),
            switch("bind-sub-block", options.subtile),
            switch("blockify-loop", options.blockify),
            *more,
        )

    if not options.multibuffer:
        return [flags(False)]
    everywhere = "--limit-auto-multi-buffer-of-local-buffer=no-limit"
    local = "--limit-auto-multi-buffer-only-for-local-buffer=true"
    pipelined = [
        flags(True, *buffers, f"--set-workspace-multibuffer={depth}")
        for depth in (4, 2)
        for buffers in ([everywhere, "--limit-auto-multi-buffer-buffer=no-limit"], [])
    ]
    plain = [flags(True, local), flags(True, local, everywhere)]
    return [*plain, *(pipelined if options.cv_pipeline else []), flags(False)]


def lower_function(function: Op, chip: Chip, options: Options, estimate: Estimator) -> Lowered:
    """Lower a function of `for_vendor`'s module with the flags that give the lowest estimate."""
    alone = abi.new_module(function.loc, [function.clone()])
    try:
        found = _lowerings(alone, chip, options)
    except CompileError as refusal:
        if not (options.subtile and _multiplies(function)):
            raise
        found = _lowerings(alone, chip, replace(options, subtile=False))
        why = " ".join(message_of(refusal).splitlines()[:2])
        remark(f"Huawei's compiler uses one Vector core of each two. With both: {why}", alone.loc)
    return (
        min(found, key=partial(_seconds, chip=chip, estimate=estimate)) if found[1:] else found[0]
    )


def _multiplies(op: Op) -> bool:
    return bool(op.find("linalg.matmul", "linalg.batch_matmul"))


def _lowerings(alone: Op, chip: Chip, options: Options) -> list[Lowered]:
    """The distinct results of the sets of flags that it accepts."""
    if _multiplies(alone) and not (options.subtile or chip.registers):
        alone = with_atomics_on_one_core(alone)
    (function,) = abi.functions(alone)
    source, grid = print_mlir(alone, locations=True), grid_of(function)
    found: dict[str, Lowered] = {}
    for flags in flag_sets(options):
        try:
            text = toolchain.lower(source, chip, flags, locations=True)
            if text not in found:
                found[text] = Lowered(source, flags, read_back(text, function, chip), grid)
        except CompileError as error:
            refusal = error
        if found and not _multiplies(function):  # the other flags are about the Cube
            break
    if not found:
        raise locate(refusal, blamed_line(refusal, function))
    return list(found.values())


def _seconds(lowered: Lowered, chip: Chip, estimate: Estimator) -> float:
    """Infinite where there is no estimate without data, which leaves the first flags in front."""
    try:
        return (
            estimate(Compiled("trial", chip, Options(), lowered.module, lowered.grid)) or math.inf
        )
    except CompileError:
        return math.inf


def lower_functions(module: Op, chip: Chip, options: Options, estimate: Estimator) -> list[Lowered]:
    functions = abi.functions(for_vendor(module, chip))
    return [lower_function(function, chip, options, estimate) for function in functions]


def lower_by_vendor(module: Op, chip: Chip, options: Options, estimate: Estimator) -> Op:
    """The vendor's HIVM for tiled HFusion."""
    return joined(lower_functions(module, chip, options, estimate), chip)


def joined(functions: list[Lowered], chip: Chip) -> Op:
    """One module of all `functions`, with each one's grid written into it."""
    whole = abi.new_module(functions[0].module.loc)
    whole.attrs[tile.TARGET] = chip.name
    for lowered in functions:
        whole.attrs |= {k: v for k, v in lowered.module.attrs.items() if k == "hacc.target"}
        for op in lowered.module.body.ops:
            copy = whole.body.append(op.clone())
            if "hacc.entry" in op.attrs:
                _fix_grid(copy, lowered)
    return abi.with_format(whole)


def _fix_grid(function: Op, lowered: Lowered) -> None:
    body, b = function.body, Builder.before(function.body.ops[0])
    for argument, extent in zip(body.args[-abi.GRID_RANK :], lowered.grid):
        argument.replace_with(b.index(extent, argument.element))
    function.attrs["arg_attrs"] = abi.argument_attrs(function)[: -abi.GRID_RANK]
    del body.args[-abi.GRID_RANK :]
    abi.update_signature(function)
    for stale in (tile.GRID, "func_dyn_memref_args"):
        function.attrs.pop(stale, None)
    limit_blocks(function, product(lowered.grid))
    function.attrs[tile.BLOCKS] = formula_of(product(lowered.grid))
