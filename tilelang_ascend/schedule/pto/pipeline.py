"""The usual passes, with those of this folder among them."""

from __future__ import annotations

from dataclasses import replace

from ...ir.core import Op
from ...ir.types import I4
from ...options import Options
from ...target.chips import Chip
from ..library.tensor_forms import expand_functions, library_forms
from ..manager import Step
from ..pipeline import lower, lowering_with
from .cube import fit_cube, pad_l1
from .select import select_instructions
from .tensor_forms import pto_forms

_BEFORE: dict[str, list[Step]] = {
    "convert_to_hivm": [expand_functions],
    "hoist": [library_forms, pto_forms],  # after legalize, which makes casts and compares
    "route_halves": [pad_l1],  # before any buffer rotates
    "multibuffer": [fit_cube, select_instructions],  # so that scratch is planned and ordered
}
# PTO has none of these, but for L0C to L1, which it cannot take from a packed tile.
_MISSING_PATHS = {("GM", "L0A"), ("GM", "L0B"), ("L1", "GM"), ("L0C", "L1")}


def lower_for_pto(module: Op, chip: Chip, options: Options) -> Op:
    """From tile-level HFusion to HIVM in which each op is one instruction of PTO, or scalar."""
    paths = {path: pipe for path, pipe in chip.paths.items() if path not in _MISSING_PATHS}
    chip = replace(chip, paths=paths, matmul_types=chip.matmul_types - {I4})  # those run as int8
    return lower(module, chip, options, lowering_with(_BEFORE)).hivm
