"""From a Triton kernel's Linalg to HFusion, for one launch."""

from __future__ import annotations

from collections.abc import Sequence

from ...diagnostics import warn
from ...ir import abi, tile
from ...ir.core import Op
from ...ir.index import Index
from ..mlir import tile_module
from .pointers import Aliases, redirect
from .precision import honour_cast_modes, widen_bfloat16

_KEEPING_NAN = {"arith.maxnumf": "arith.maximumf", "arith.minnumf": "arith.minimumf"}


def to_hfusion(module: Op, names: Sequence[str], grid: Sequence[Index], aliases: Aliases) -> Op:
    """Changes `module`. `names` are those of the kernel's run-time arguments."""
    function = abi.functions(module)[0]
    function.attrs["arg_attrs"] = [tile.own_attributes(own) for own in abi.argument_attrs(function)]
    for (_, attrs), name in zip(abi.KernelSignature(function).declarations, names):
        attrs[tile.NAME] = name
    redirect(function, aliases)
    honour_cast_modes(function)
    widen_bfloat16(function)
    return tile_module(module, grid)


def reductions_that_skip_nan(module: Op) -> list[Op]:
    """The steps of `tl.max` and `tl.min`. To skip NaN takes a second tile, and a mask."""
    bodies = [op.body for op in module.find("linalg.reduce") if len(op.body.ops) == 2]
    return [body.ops[0] for body in bodies if body.ops[0].name in _KEEPING_NAN]


def keep_nan_in_reductions(module: Op) -> None:
    for step in reductions_that_skip_nan(module):
        step.name = _KEEPING_NAN[step.name]
        warn(
            "to fit UB, this is the Vector unit's own reduction, as in Huawei's compiler: "
            "it does not skip NaN as Triton's does",
            step.block.op.loc,
        )
