"""What the passes over one function share."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..ir.core import Block, Op, Value
from ..options import Options
from ..target.chips import Chip


@dataclass
class Context:
    """`counters` and `totals` count a block's runs so far and in all.

    `extra` collects functions that a pass adds to the module, and `parts` those that replace
    the function.
    """

    chip: Chip
    options: Options
    counters: dict[Block, Value] = field(default_factory=dict)
    totals: dict[Block, Value] = field(default_factory=dict)
    extra: list[Op] = field(default_factory=list)
    parts: list[Op] = field(default_factory=list)
