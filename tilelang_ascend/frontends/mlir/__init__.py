"""Turns parsed Linalg, HFusion and HIVM on tensors into the HFusion that the compiler takes."""

from . import arithmetic, buffers, control, named, shapes, structured  # noqa: F401  (fill the rules)
from .entries import entries_of, tile_module, whole_module

__all__ = ["entries_of", "tile_module", "whole_module"]
