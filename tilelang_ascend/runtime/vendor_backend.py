"""`Options(backend="bishengir")`: Huawei's compiler lowers the HFusion, and we run the result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import CapacityError, CompileError
from ..ir import abi
from ..ir.builder import Builder
from ..ir.core import Op
from ..ir.parser import parse
from ..ir.printer import print_mlir
from ..options import Options
from ..schedule.for_vendor import for_vendor
from ..target import toolchain
from ..target.chips import Chip

_GRID_ARGUMENTS = 3
_BLOCK_LOOP = "autoblockify.subloop"


@dataclass(frozen=True)
class Lowered:
    """One function as the vendor's compiler took it, and what came back."""

    source: str
    flags: tuple[str, ...]
    module: Op
    grid: tuple[int, ...]
    blocks: int


def flag_sets(options: Options) -> list[tuple[str, ...]]:
    """Flags to try, fastest first. The later ones need less memory."""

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
    plain = [flags(True, local, everywhere), flags(True, local), flags(False)]
    return pipelined + plain if options.cv_pipeline else plain


def lower_function(function: Op, chip: Chip, choices: Sequence[tuple[str, ...]]) -> Lowered:
    """Lower a function of `for_vendor`'s module with the first of `choices` that compiles."""
    alone = abi.new_module(function.loc)
    alone.body.append(function.clone())
    source, grid = print_mlir(alone), tuple(function.attrs[abi.GRID])
    for flags in choices:
        try:
            text = toolchain.lower(source, chip, flags)
        except CompileError as error:
            refusal = error._message
            continue
        module = parse(text, f"<bishengir {function.attrs['sym_name']}>")
        steps = [op["step"].op for op in module.find("scf.for") if _BLOCK_LOOP in op.attrs]
        cores = [step.attrs["value"].value for step in steps if step]
        return Lowered(source, flags, module, grid, min([math.prod(grid), *cores]))
    raise (CapacityError if "overflow" in refusal else CompileError)(refusal, function.loc)


def lower_by_vendor(module: Op, chip: Chip, choices: Sequence[tuple[str, ...]]) -> Op:
    """The vendor's HIVM for traced HFusion, with each function's grid written into it."""
    whole = abi.new_module(module.loc)
    whole.attrs[abi.TARGET] = chip.name
    for function in abi.functions(for_vendor(module)):
        lowered = lower_function(function, chip, choices)
        for op in list(lowered.module.body.ops):
            if "hacc.entry" in op.attrs:
                _fix_grid(op, lowered)
            whole.body.append(op.detach())
    return whole


def _fix_grid(function: Op, lowered: Lowered) -> None:
    body, b = function.body, Builder.before(function.body.ops[0])
    for argument, extent in zip(body.args[-_GRID_ARGUMENTS:], lowered.grid):
        argument.replace_with(b.constant(extent, argument.element))
    function.attrs["arg_attrs"] = abi.argument_attrs(function)[:-_GRID_ARGUMENTS]
    del body.args[-_GRID_ARGUMENTS:]
    abi.update_signature(function)
    for stale in (abi.GRID, "func_dyn_memref_args"):
        function.attrs.pop(stale, None)
    function.attrs[abi.BLOCKS] = lowered.blocks
