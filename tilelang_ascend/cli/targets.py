"""List the chips."""

from __future__ import annotations

import argparse

from ..ir.types import ON_CHIP
from ..target.chips import ALIASES, CHIPS, KB


def configure(parser: argparse.ArgumentParser) -> None:
    """There are no options."""


def execute(arguments: argparse.Namespace) -> int:
    aliases = {name: alias for alias, name in ALIASES.items()}
    sizes = "".join(f"{memory + ' KB':>8}" for memory in ON_CHIP)
    print(f"{'name':<18}{'alias':<7}{'family':<7}{'Cube':>5}{'Vector':>7}{'MHz':>6}{sizes}")
    for chip in CHIPS.values():
        sizes = "".join(f"{chip.capacity[memory] // KB:>8}" for memory in ON_CHIP)
        print(
            f"{chip.name:<18}{aliases.get(chip.name, ''):<7}{chip.family:<7}"
            f"{chip.cube_cores:>5}{chip.vector_cores:>7}{chip.megahertz:>6}{sizes}"
        )
    return 0
