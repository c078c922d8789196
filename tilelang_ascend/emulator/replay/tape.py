"""Records the NumPy calls of a run as they are made, to make them again on other data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..machine.progress import Progress

_MOST_STEPS = 250_000
_STEPS_PER_REPORT = 512

Step = tuple[Callable[..., Any], tuple[int, ...], int]


class Cell:
    """A value of the run, and its number on the tape."""

    __slots__ = ("number", "value")

    def __init__(self, value: Any, number: int) -> None:
        self.value, self.number = value, number


@dataclass(frozen=True)
class Script:
    """Each step puts a function of some registers into another. Register 0 is the argument."""

    steps: list[Step]
    registers: int

    def play(self, argument: Any, progress: Progress) -> None:
        registers, steps = [argument, *[None] * self.registers], self.steps
        for first in range(0, len(steps), _STEPS_PER_REPORT):
            progress.update(first / len(steps))
            for function, sources, target in steps[first : first + _STEPS_PER_REPORT]:
                registers[target] = function(*[registers[source] for source in sources])


class Tape:
    def __init__(self, argument: Any, recording: bool) -> None:
        self.argument = Cell(argument, 0)
        self._steps: list[tuple[Callable[..., Any], list[int], bool]] | None = (
            [] if recording else None
        )

    def apply(self, function: Callable[..., Any], *cells: Cell, effect: bool = False) -> Cell:
        """Call `function` now. A script leaves it out if it has no `effect` and no reader."""
        value, steps = function(*[cell.value for cell in cells]), self._steps
        if steps is None:
            return Cell(value, 0)
        steps.append((function, [cell.number for cell in cells], effect))
        if len(steps) > _MOST_STEPS:
            self.abandon()
        return Cell(value, len(steps))

    def abandon(self) -> None:
        self._steps = None

    def script(self) -> Script | None:
        """The steps that matter. A register is reused, and so freed, after its last reader."""
        if self._steps is None:
            return None
        kept: list[Step] = []
        places, free, count = {0: 0}, [], 1  # register 1 takes the results of effects
        for number in range(len(self._steps), 0, -1):
            function, sources, effect = self._steps[number - 1]
            if number in places:
                free.append(places[number])
            elif not effect:
                continue
            for source in sources:
                if source not in places:
                    places[source] = free.pop() if free else (count := count + 1)
            kept.append((function, tuple(places[s] for s in sources), places.pop(number, 1)))
        return Script(kept[::-1], count)
