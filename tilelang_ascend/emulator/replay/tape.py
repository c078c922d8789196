"""Records the NumPy calls of a run as they are made, to make them again on other data."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ..machine.progress import Progress

_MOST_STEPS = 250_000
_STEPS_PER_REPORT = 512

Call = tuple[Callable[..., Any], list[int], bool]  # with the cells that it takes; and its effect
Step = tuple[Callable[..., Any], tuple[int, ...], int]


class Cell:
    """A value of the run, and its number on the tape."""

    __slots__ = ("number", "value")

    def __init__(self, value: Any, number: int) -> None:
        self.value, self.number = value, number


class Script:
    """A finished recording. Many launches are never repeated, so it waits to be put in shape."""

    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls

    @cached_property
    def _program(self) -> tuple[list[Step], int]:
        """The steps that matter, and how many registers they need.

        Each step puts a function of some registers into another. Register 0 is the argument, and 1
        takes the results of effects. A register is reused, and so freed, after its last reader.
        """
        kept: list[Step] = []
        calls, places, free, count = self._calls, {0: 0}, [], 1
        for number in range(len(calls), 0, -1):
            function, sources, effect = calls[number - 1]
            if number in places:
                free.append(places[number])
            elif not effect:
                continue
            for source in sources:
                if source not in places:
                    places[source] = free.pop() if free else (count := count + 1)
            kept.append((function, tuple([places[s] for s in sources]), places.pop(number, 1)))
        return kept[::-1], count

    def play(self, argument: Any, progress: Progress) -> None:
        steps, count = self._program
        registers = [argument, *[None] * count]
        for first in range(0, len(steps), _STEPS_PER_REPORT):
            progress.update(first / len(steps))
            for function, sources, target in steps[first : first + _STEPS_PER_REPORT]:
                registers[target] = function(*[registers[source] for source in sources])


class Tape:
    def __init__(self, argument: Any, recording: bool) -> None:
        self.argument = Cell(argument, 0)
        self._steps: list[Call] | None = [] if recording else None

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
        return None if self._steps is None else Script(self._steps)
