"""From HFusion to a `Compiled`: the road that every front end takes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..diagnostics import attempt, collecting, remark, said_so_far
from ..errors import CapacityError, CompileError, InternalError, amend, message_of
from ..ir import abi, tile
from ..ir.core import Op
from ..ir.ops import LOOPS
from ..options import Options
from ..schedule.auto import auto_schedule
from ..schedule.buffered import complete
from ..schedule.hfusion.for_vendor import for_vendor
from ..schedule.hfusion.pad_tiles import pad_tiles
from ..schedule.pipeline import LOWERING, PASSES, lower, prepare
from ..target.chips import Chip
from ..target.launch import entry_functions
from .compiled import Compiled, Estimator, Source
from .lowered import Lowered, through_disk_cache
from .vendor import lower_by_vendor


def compile_source(source: Source, chip: Chip, options: Options, estimate: Estimator) -> Compiled:
    """What the front end has said so far, in the open `diagnostics.collecting`, is kept too."""
    try:
        return _compile(source, chip, options, estimate)
    except CapacityError as error:
        overflow = error
    for fallback in source.fallbacks:
        try:
            with attempt():
                why = message_of(overflow).splitlines()[0]
                module = fallback.translate()
                remark(f"{fallback.remark}, in order to fit. Otherwise: {why}", module.loc)
                compiled = _compile(replace(source, module=module), chip, options, estimate)
            return _with_diagnostics(compiled)
        except CompileError as error:
            if isinstance(error, CapacityError) and fallback.recognisable:
                overflow = error
            elif isinstance(error, InternalError) or fallback.recognisable:
                raise
    raise overflow


def compile_buffered(
    name: str, module: Op, chip: Chip, options: Options, grid: tuple[int, ...], blocks: int
) -> Compiled:
    """For HIVM on memrefs. Unless we printed it, it gets the planning and sync that it lacks."""
    if tile.FORMAT not in module.attrs:
        for function in entry_functions(module):
            complete(function, chip, options)
    explanation = f"{name}: loaded as HIVM, with its tiles already chosen"
    compiled = Compiled(name, chip, options, module, grid, blocks, {}, explanation, from_file=True)
    return _with_diagnostics(compiled)


def trial_seconds(module: Op, chip: Chip, options: Options, estimate: Estimator) -> float | None:
    """Lets the auto-scheduler try a tiling. Raises `CapacityError` if the module does not fit."""
    with collecting():
        if options.backend == "bishengir":
            lower_by_vendor(module, chip, options, estimate)
            return None  # a trial takes seconds there, so the first tiling that fits is taken
        return estimate(Compiled("trial", chip, options, lower(module, chip, options).hivm))


def _compile(source: Source, chip: Chip, options: Options, estimate: Estimator) -> Compiled:
    run_passes = partial(_schedule_and_lower, source.module, chip, options, estimate)
    with attempt():
        lowered = through_disk_cache(source.module, chip, options, run_passes)
    compiled = Compiled(
        source.name,
        chip,
        options,
        lowered.hivm,
        stages=lowered.stages,
        explanation=source.explanation or lowered.account,
        auto_tiled=bool(source.explanation) or all(map(_is_graph, abi.functions(source.module))),
        python=source.python,
        from_file=source.from_file,
        constants=source.constants,
        retilings=source.retilings,
    )
    return _with_diagnostics(compiled)


def _is_graph(function: Op) -> bool:
    return tile.WHOLE in function.attrs and not function.find(*LOOPS)


def _schedule_and_lower(module: Op, chip: Chip, options: Options, estimate: Estimator) -> Lowered:
    prepare(module, chip, options)
    cost = partial(trial_seconds, chip=chip, options=options, estimate=estimate)
    tiled, account = auto_schedule(module, chip, cost)
    try:
        hivm, stages = _lower(tiled, chip, options, estimate)
    except CapacityError as error:
        if any(tile.WHOLE in function.attrs for function in abi.functions(tiled)):
            amend(error, after=f"\nIt was not tiled automatically:\n{account}")
        raise
    return Lowered(hivm, {"traced": lambda: module, "tiled": lambda: tiled, **stages}, account)


def _lower(
    tiled: Op, chip: Chip, options: Options, estimate: Estimator
) -> tuple[Op, dict[str, Callable[[], Op]]]:
    if options.backend == "bishengir":
        hivm = lower_by_vendor(tiled, chip, options, estimate)
        return hivm, {"hfusion": partial(for_vendor, tiled, chip)}
    lowering = lower(tiled, chip, options)
    passes = {name: partial(lowering.after, p) for name, p in PASSES.items() if p in LOWERING}
    return lowering.hivm, {"hfusion": partial(pad_tiles, tiled), **passes}


def _with_diagnostics(compiled: Compiled) -> Compiled:
    said = said_so_far()
    return replace(compiled, remarks=tuple(said.remarks), warnings=tuple(said.warnings))
