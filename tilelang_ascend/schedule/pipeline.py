"""The passes, in order."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from ..errors import CapacityError, CompileError, TileError
from ..ir import abi
from ..ir.attributes import Opaque
from ..ir.core import Op
from ..ir.verifier.structure import verify
from ..options import Options
from ..target.chips import Chip
from .context import Context
from .finalize.assign_addresses import assign_addresses
from .finalize.select_transfers import select_transfers
from .finalize.split_cores import split
from .memory.bufferize import bufferize
from .memory.cv_pipeline import cv_pipeline
from .memory.multibuffer import multibuffer
from .memory.plan_memory import plan
from .memory.privatize_workspace import own_workspace
from .memory.share_scalars import share_scalars
from .memory.tile_k_to_l0 import feed_l0
from .sync.insert_sync import insert_sync
from .tensor.accumulate import accumulate
from .tensor.assign_memory_spaces import place
from .tensor.blockify import blockify
from .tensor.convert_to_hivm import convert
from .tensor.fold_cube import fold_cube
from .tensor.fold_operands import fold_operands
from .tensor.hoist import hoist
from .tensor.legalize import legalize
from .tensor.subtile import route_halves, subtile
from .vector.simt import simt
from .vector.vectorize import vectorize

Pass = Callable[[Op, Context], None]

PASSES: list[Pass] = [
    convert,
    blockify,  # early, so that hoisting and multi-buffering see the loop over blocks
    accumulate,  # before fills become scalar operands, which hides an accumulator's zeros
    fold_operands,
    fold_cube,  # before legalize breaks casts into chains
    legalize,
    hoist,
    place,
    subtile,  # on tensors, where an axis is easy to follow
    bufferize,
    route_halves,
    own_workspace,  # before share_scalars, whose workspace is common on purpose
    share_scalars,
    cv_pipeline,  # on buffers, which carry values from stage to stage
    feed_l0,
    simt,  # before vectorize, which would take the fills that stage a thread's stores
    vectorize,  # before buffers are given slots: those of fused values disappear
    multibuffer,
    plan,  # before sync: reusing an address makes hazards
    insert_sync,
    select_transfers,  # after sync, which reasons about plain matrices
    assign_addresses,
]
STAGES = [step.__name__ for step in PASSES]
VERIFY_VARIABLE = "TILE_ASCEND_VERIFY"  # set it to verify the IR after every pass

# These trade memory for speed, so a kernel that overflows is tried without them.
_RETREATS: list[dict[str, bool]] = [
    {},
    {"cv_pipeline": False},
    {"cv_pipeline": False, "hoist": False},
    {"cv_pipeline": False, "hoist": False, "register_fusion": False},
]


def lower(module: Op, chip: Chip, options: Options, until: str | None = None) -> Op:
    """The HIVM for a tile-level HFusion module, or the IR after the pass `until`."""
    lowered = abi.new_module(module.loc)
    lowered.attrs[abi.TARGET] = chip.name
    if chip.tool_suffix:  # those tools only accept the 950's paths once they are told the chip
        lowered.attrs["hacc.target"] = Opaque(f'#hacc.target<"{chip.name}">')
    for function in abi.functions(module):
        for part in _lower_function(function, chip, options, until):
            lowered.body.append(part)
    return lowered


def _lower_function(function: Op, chip: Chip, options: Options, until: str | None) -> list[Op]:
    attempts = list(dict.fromkeys(replace(options, **retreat) for retreat in _RETREATS))  # type: ignore[arg-type]
    for attempt in attempts[:-1]:
        try:
            return run_passes(function.clone(), Context(chip, attempt), PASSES, until)
        except CapacityError:
            continue
    return run_passes(function.clone(), Context(chip, attempts[-1]), PASSES, until)


def run_passes(
    function: Op, context: Context, passes: list[Pass], until: str | None = None
) -> list[Op]:
    for step in passes:
        try:
            step(function, context)
        except TileError:
            raise
        except Exception as error:
            raise CompileError(
                f"internal error in the pass `{step.__name__}`: {error!r}. This is a bug in "
                "tilelang_ascend; please report it with the kernel.",
                function.loc,
            ) from error
        if os.environ.get(VERIFY_VARIABLE):
            verify(function)
        if step.__name__ == until:
            return [*context.extra, function]
    return context.extra + split(function, context)
