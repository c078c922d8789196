"""From HFusion to a `Program`: the road that every front end takes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..errors import CapacityError, TileError
from ..ir import abi
from ..ir.core import Op
from ..options import Options
from ..runtime.cost import estimated_seconds
from ..runtime.program import Program
from ..schedule.auto import auto_schedule
from ..schedule.hfusion.pad_tiles import pad_tiles
from ..schedule.pipeline import STAGES, lower
from ..target.chips import Chip


def check_options(options: object) -> Options:
    if options is not None and not isinstance(options, Options):
        raise TileError(f"options must be a tile.Options, not a {type(options).__name__}")
    return options or Options()


def compile_hfusion(name: str, module: Op, chip: Chip, options: Options) -> Program:
    """`module` holds functions as `abi.new_kernel` makes them, tiled or on whole tensors."""
    tiled, account = auto_schedule(
        module, chip, partial(estimated_seconds, chip=chip, options=options)
    )
    try:
        program = _compile_tiled(name, module, tiled, chip, options)
    except CapacityError as error:
        if any(abi.WHOLE in function.attrs for function in abi.functions(tiled)):
            error._message += f"\nIt was not tiled automatically:\n{account}"
        raise
    program._explanation = account
    return program


def _compile_tiled(name: str, traced: Op, module: Op, chip: Chip, options: Options) -> Program:
    stages: dict[str, Callable[[], Op]] = {
        "traced": lambda: traced,
        "tiled": lambda: module,
        "hfusion": lambda: pad_tiles(module),
    }
    if options.backend == "bishengir":
        from ..schedule.hfusion.for_vendor import for_vendor
        from .vendor import lower_by_vendor

        stages["hfusion"] = lambda: for_vendor(module)
        hivm = lower_by_vendor(module, chip, options)
        return Program(name, hivm, chip, options, stages)
    stages |= {stage: partial(lower, module, chip, options, stage) for stage in STAGES}
    return Program(name, lower(module, chip, options), chip, options, stages)
