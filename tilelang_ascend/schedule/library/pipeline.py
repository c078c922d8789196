"""The usual passes, with those of this folder among them."""

from __future__ import annotations

from dataclasses import replace

from ...ir.core import Op
from ...options import Options
from ...target.chips import Chip
from ..manager import Step
from ..pipeline import lower, lowering_with
from .products import fit_products, prime_products, refuse_l0_operands
from .register_forms import reduce_by_scalars, register_forms
from .routines import fit_routines
from .scratch import add_scratch
from .tensor_forms import expand_functions, library_forms

_LEFT_OUT = ("tile_k_to_l0", "simt")  # the routines do the first; only `hivmc` could do the second
_BEFORE: dict[str, list[Step]] = {
    "convert_to_hivm": [refuse_l0_operands, expand_functions],
    "hoist": [library_forms],  # after legalize, which makes casts and compares
    "route_halves": [fit_products],  # before any buffer rotates
    "vectorize": [reduce_by_scalars],
    "multibuffer": [register_forms, fit_routines, add_scratch],  # after vectorize
    "select_transfers": [prime_products],  # after sync, which must not see them
}
# The library has no routine for a window of a matrix on these paths, so tiles go through GM.
_MISSING_PATHS = {("L0C", "L1"), ("UB", "L1"), ("L1", "UB"), ("L0C", "UB")}


def lower_for_library(module: Op, chip: Chip, options: Options) -> Op:
    """From tile-level HFusion to HIVM in which each op has a routine, or is register code."""
    passes = [step for step in lowering_with(_BEFORE) if step.name not in _LEFT_OUT]
    paths = {path: pipe for path, pipe in chip.paths.items() if path not in _MISSING_PATHS}
    # The routines for 64-bit numbers work on pairs of registers.
    registers = chip.registers and replace(chip.registers, lane_bits=32)
    return lower(module, replace(chip, paths=paths, registers=registers), options, passes).hivm
