"""Compile and run options."""

from __future__ import annotations

import functools
from dataclasses import dataclass, fields, replace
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
    exact_reciprocals: bool = True
    backend: Literal["tile", "bishengir"] = "tile"

    def __post_init__(self) -> None:
        choices = {"checks": (True, False, "warn"), "backend": ("tile", "bishengir")}
        for option in fields(self):
            allowed, value = choices.get(option.name, (True, False)), getattr(self, option.name)
            if value not in allowed:
                raise TileError(f"Options.{option.name} must be one of {allowed}, not {value!r}")


def checked_options(options: object) -> Options:
    if options is not None and not isinstance(options, Options):
        raise TileError(f"options must be a tile.Options, not a {type(options).__name__}")
    return options or _DEFAULTS


@functools.cache
def compile_switches(options: Options) -> Options:
    """`options` without what only steers a run."""
    return replace(options, checks=True, nan_check=False)


_DEFAULTS = Options()
