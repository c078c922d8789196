"""The route `hivm`: Huawei's back end gets our addresses and our flags."""

from __future__ import annotations

from ..driver.compiled import Compiled, Estimator
from ..errors import CompileError
from ..ir import abi
from ..ir.core import Op
from ..ir.mlir import print_mlir
from ..target import toolchain
from ..target.launch import Launch
from .description import describe
from .export import Export, Unit

_AS_PLANNED = ("--enable-hivm-compile=false",)  # the vendor's planner crashes on addresses


def export_hivm(program: Compiled, estimate: Estimator) -> Export:
    return Export("hivm", [_as_planned(program, launch) for launch in program.launches], program)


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
    described = describe(launch, program.grid, "hivm", _AS_PLANNED)
    return Unit(launch.name, text, ".mlir", _AS_PLANNED, described)


def _is_ours(op: Op) -> bool:
    in_l0 = any(v.is_memref and v.memref.memory in ("L0A", "L0B") for v in op.operands)
    return in_l0 or op.name == "hivm.hir.custom"
