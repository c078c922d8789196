"""For instructions that stand for a whole function, and so must say themselves what they cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .log import Event, Instruction

Path = tuple[str, str]


class Work(NamedTuple):
    """What one lane of an event does: its cycles, and the bytes and transfers along each path."""

    cycles: float
    moved: Sequence[tuple[Path, int, int]] = ()


@dataclass(eq=False)
class CostedInstruction(Instruction):
    """`work` may be called at any time after the event, and so must not look at memory."""

    work: Callable[[Event], Work] = lambda event: Work(0)
