"""Compile and run options."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Literal

from .errors import TileError


@dataclass(frozen=True, kw_only=True)
class Options:
    """Switches for the checks and for each optimisation. None of the latter changes a result."""

    checks: bool | Literal["warn"] = True
    nan_check: bool = False
    multibuffer: bool = True
    subtile: bool = True
    cv_pipeline: bool = True
    blockify: bool = True
    hoist: bool = True
    in_place: bool = True
    prune_sync: bool = True
    register_fusion: bool = True
    backend: Literal["tile", "bishengir"] = "tile"

    def __post_init__(self) -> None:
        choices = {"checks": (True, False, "warn"), "backend": ("tile", "bishengir")}
        for option in fields(self):
            allowed, value = choices.get(option.name, (True, False)), getattr(self, option.name)
            if value not in allowed:
                raise TileError(f"Options.{option.name} must be one of {allowed}, not {value!r}")
