"""The usual passes, with those of this folder among them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ...ir.core import Op
from ...ir.tile import Stage
from ...options import Options
from ...target.chips import Chip
from ..context import Context
from ..manager import Pass
from ..pipeline import LOWERING, lower
from .products import fit_products, prime_products, refuse_l0_operands
from .register_forms import register_forms
from .routines import fit_routines
from .scratch import add_scratch
from .tensor_forms import expand_functions, library_forms

_Step = Callable[[Op, Context], None]
_LEFT_OUT = ("tile_k_to_l0", "simt")  # the routines do the first; only `hivmc` could do the second
_BEFORE: dict[str, tuple[Stage, list[_Step]]] = {
    "convert_to_hivm": (Stage.HFUSION, [refuse_l0_operands, expand_functions]),
    "hoist": (Stage.TENSORS, [library_forms]),  # after legalize, which makes casts and compares
    "route_halves": (Stage.BUFFERS, [fit_products]),  # before any buffer rotates
    "multibuffer": (Stage.BUFFERS, [register_forms, fit_routines, add_scratch]),  # after vectorize
    "select_transfers": (Stage.BUFFERS, [prime_products]),  # after sync, which must not see them
}
# The library has no routine for a window of a matrix on these paths, so tiles go through GM.
_MISSING_PATHS = {("L0C", "L1"), ("UB", "L1"), ("L1", "UB"), ("L0C", "UB")}


def lower_for_library(module: Op, chip: Chip, options: Options) -> Op:
    """From tile-level HFusion to HIVM in which each op has a routine, or is register code."""
    passes = []
    for step in LOWERING:
        stage, steps = _BEFORE.get(step.name, (step.needs, []))
        passes += [Pass(run, stage, stage) for run in steps]
        passes += [] if step.name in _LEFT_OUT else [step]
    paths = {path: pipe for path, pipe in chip.paths.items() if path not in _MISSING_PATHS}
    return lower(module, replace(chip, paths=paths), options, passes).hivm
