"""What a route makes of a program."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..driver.compiled import Compiled


@dataclass(frozen=True)
class Unit:
    """One launch: the toolchain's input and flags, and the description that is saved as JSON."""

    symbol: str
    text: str
    suffix: str  # of the file that holds `text`
    flags: tuple[str, ...]
    description: dict[str, Any]


@dataclass(frozen=True)
class Export:
    """`shipped` is the code of the `units`, as the emulator runs and checks it."""

    route: str
    units: list[Unit]
    shipped: Compiled

    @property
    def text(self) -> str:
        """The separator is a comment in C++, and `--split-input-file` knows it in MLIR."""
        return "\n// -----\n".join(unit.text for unit in self.units)
