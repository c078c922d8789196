"""Turns parsed Linalg, HFusion and HIVM on tensors into the HFusion that the compiler takes."""

from . import arithmetic, buffers, control, hivm, named, shapes, structured  # noqa: F401
from .entries import entries_of, tile_module, whole_module

__all__ = ["entries_of", "tile_module", "whole_module"]
