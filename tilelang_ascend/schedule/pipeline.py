"""The passes, in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..diagnostics import attempt, collecting, remark
from ..errors import CapacityError, InternalError, Location, TileError, message_of
from ..ir import abi, tile
from ..ir.attributes import Opaque
from ..ir.core import Op
from ..ir.tile import Stage
from ..ir.verifier.stages import verify_stage
from ..options import Options
from ..target.chips import Chip
from ..target.launch import entry_functions, uses_threads
from .context import Context
from .finalize.assign_addresses import assign_addresses
from .finalize.select_transfers import select_transfers
from .finalize.split_cores import split_cores
from .hfusion.expand_ops import expand_ops
from .hfusion.flatten import flatten
from .hfusion.pair_copies import pair_copies
from .hfusion.sink_allocations import sink_allocations
from .manager import Pass, Step, run_passes
from .memory.bufferize import bufferize
from .memory.cv_pipeline import cv_pipeline
from .memory.multibuffer import multibuffer
from .memory.pipeline_loops import pipeline_loops
from .memory.plan_memory import plan_memory
from .memory.privatize_workspace import privatize_workspace
from .memory.share_scalars import share_scalars
from .memory.strip_mine import strip_mine
from .memory.tile_k_to_l0 import tile_k_to_l0
from .sync.insert_sync import insert_sync
from .tensor.accumulate import accumulate
from .tensor.assign_memory_spaces import assign_memory_spaces
from .tensor.blockify import blockify
from .tensor.convert_to_hivm import convert_to_hivm
from .tensor.fold_cube import fold_cube
from .tensor.fold_operands import fold_operands
from .tensor.hoist import hoist
from .tensor.legalize import legalize
from .tensor.subtile import route_halves, subtile
from .vector.simt import simt
from .vector.vectorize import vectorize


def _within(stage: Stage, *steps: Step) -> list[Pass]:
    return [Pass(step, stage, stage) for step in steps]


# These come before tiling. Each acts only on a function whose attributes ask for it.
PREPARATION = _within(Stage.HFUSION, pair_copies, sink_allocations, flatten)

LOWERING = [
    *_within(Stage.HFUSION, expand_ops),  # after tiling, which takes a sort as one op
    Pass(convert_to_hivm, Stage.HFUSION, Stage.TENSORS),
    *_within(
        Stage.TENSORS,
        blockify,  # early, so that hoisting and multi-buffering see the loop over blocks
        accumulate,  # before fills become scalar operands, which hides an accumulator's zeros
        fold_operands,
        fold_cube,  # before legalize breaks casts into chains
        legalize,
        hoist,
        assign_memory_spaces,
        subtile,  # on tensors, where an axis is easy to follow
    ),
    Pass(bufferize, Stage.TENSORS, Stage.BUFFERS),
    *_within(
        Stage.BUFFERS,
        route_halves,
        privatize_workspace,  # before share_scalars, whose workspace is common on purpose
        share_scalars,
        pipeline_loops,  # after privatize_workspace: both Vector cores fill what it makes
        cv_pipeline,  # on buffers, which carry values from stage to stage
        strip_mine,  # after cv_pipeline, which gathers the ops of a stage
        tile_k_to_l0,
        simt,  # before vectorize, which would take the fills that stage a thread's stores
        vectorize,  # before buffers are given slots: those of fused values disappear
        multibuffer,
        plan_memory,  # before sync: reusing an address makes hazards
        insert_sync,
        select_transfers,  # after sync, which reasons about plain matrices
    ),
    Pass(assign_addresses, Stage.BUFFERS, Stage.HIVM),
    *_within(Stage.HIVM, split_cores),
]

_RELEASED_NAMES = {
    "convert": "convert_to_hivm",
    "place": "assign_memory_spaces",
    "own_workspace": "privatize_workspace",
    "feed_l0": "tile_k_to_l0",
    "plan": "plan_memory",
}
PASSES = {step.name: step for step in PREPARATION + LOWERING}
PASSES |= {old: PASSES[name] for old, name in _RELEASED_NAMES.items()}

# These trade memory for speed or for digits, so a kernel that overflows gives them up in turn.
_FALLBACKS = ("cv_pipeline", "hoist", "register_fusion", "exact_reciprocals")


@dataclass(frozen=True)
class Lowering:
    """`options` holds, for each function of `source`, those under which it fitted the chip."""

    source: Op
    chip: Chip
    options: dict[Op, Options]
    hivm: Op

    def after(self, last: Pass) -> Op:
        """The IR that led to `hivm`, as the pass `last` left it."""
        passes, parts = LOWERING[: LOWERING.index(last) + 1], []
        with collecting():
            for function, options in self.options.items():
                parts += run_passes(function.clone(), Context(self.chip, options), passes)
        return module_for(self.chip, self.source.loc, parts)


def lowering_with(before: Mapping[str, Sequence[Step]]) -> list[Pass]:
    """`LOWERING` with a route's own steps before the passes of those names."""
    passes = []
    for step in LOWERING:
        passes += [*_within(step.needs, *before.get(step.name, ())), step]
    return passes


def module_for(chip: Chip, loc: Location, functions: Sequence[Op]) -> Op:
    module = abi.new_module(loc, functions)
    module.attrs[tile.TARGET] = chip.name
    if chip.vendor_dialect == "950":  # its tools only accept the 950's paths once told the chip
        module.attrs["hacc.target"] = Opaque(f'#hacc.target<"{chip.name}">')
    return module


def prepare(module: Op, chip: Chip, options: Options) -> None:
    for function in abi.functions(module):
        run_passes(function, Context(chip, options), PREPARATION)


def lower(module: Op, chip: Chip, options: Options, passes: Sequence[Pass] = ()) -> Lowering:
    """From tile-level HFusion to HIVM, by `LOWERING` unless a route gives its own `passes`."""
    kept, parts, passes = {}, [], passes or LOWERING
    for function in abi.functions(module):
        kept[function], lowered = _lower_function(function, chip, options, passes)
        parts += lowered
    return Lowering(module, chip, kept, module_for(chip, module.loc, parts))


def _lower_function(
    function: Op, chip: Chip, options: Options, passes: Sequence[Pass]
) -> tuple[Options, list[Op]]:
    left = [name for name in _FALLBACKS if getattr(options, name)]
    left = [name for name in left if chip.registers or name != "register_fusion"]
    if not any(op.case("fun") in chip.approximates for op in function.walk()):
        left = [name for name in left if name != "exact_reciprocals"]
    while True:
        try:
            with attempt():
                return options, run_passes(function.clone(), Context(chip, options), passes)
        except InternalError:
            # An earlier pass may have broken the IR. If so, this names it.
            run_passes(function.clone(), Context(chip, options), passes, verifying=True)
            raise
        except CapacityError as overflow:
            if not left:
                raise
            dropped: dict[str, Any] = {left[0]: False}
            options, why = replace(options, **dropped), message_of(overflow).splitlines()[0]
            remark(
                f"compiled without `{left.pop(0)}`, in order to fit. With it: {why}", function.loc
            )


def run_alone(module: Op, names: Sequence[str], chip: Chip, options: Options) -> Op:
    """What the named passes make of a module from any stage."""
    if unknown := [name for name in names if name not in PASSES]:
        raise TileError(f"there is no pass `{unknown[0]}`; there are {', '.join(PASSES)}")
    if not names:
        return module
    passes, parts = [PASSES[name] for name in names], []
    for first, second in zip(passes, passes[1:]):
        if first.gives != second.needs or first.run is split_cores:
            raise TileError(f"`{second.name}` cannot follow `{first.name}`")
    for function in entry_functions(module):
        verify_stage(function, passes[0].needs, f"the pass `{passes[0].name}`")
        callees = [f for f in abi.functions(module) if f.attrs["sym_name"] in abi.callees(function)]
        own = chip.beside_threads() if uses_threads(function) else chip
        context = Context(own, options, extra=[callee.clone() for callee in callees])
        parts += run_passes(function.clone(), context, passes, verifying=True)
    if tile.TARGET in module.attrs or any(step.gives != Stage.HFUSION for step in passes):
        return module_for(chip, module.loc, parts)
    return abi.new_module(module.loc, parts)
