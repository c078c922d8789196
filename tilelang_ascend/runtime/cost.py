"""Lets the auto-scheduler try a tiling: lowers it, and asks the time model."""

from __future__ import annotations

from ..errors import CompileError, TileError
from ..ir.core import Op
from ..options import Options
from ..schedule.pipeline import lower
from ..target.chips import Chip
from .program import Program
from .session import overriding


def estimated_seconds(module: Op, chip: Chip, options: Options) -> float | None:
    """`None` if the time depends on data. Raises `CapacityError` if the module does not fit."""
    if options.backend == "bishengir":
        from ..driver.vendor import lower_by_vendor

        lower_by_vendor(module, chip, options)
        return None  # a trial takes seconds there, so the first tiling that fits is taken
    with overriding(on_compile=lambda program: None):
        program = Program("trial", lower(module, chip, options), chip, options)
    try:
        return program.estimate().seconds
    except CompileError:
        raise
    except TileError:
        return None
