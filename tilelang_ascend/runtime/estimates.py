"""Times a program's launches, and remembers those that data cannot change."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from cachetools import LRUCache

from ..emulator.executable import Executable
from ..emulator.machine.state import Binding
from ..emulator.run import Outcome
from ..emulator.timing.launch import LaunchTime
from ..emulator.timing.steering import DataFlow
from ..errors import NeedsData
from ..ir.parameters import Layout, Parameter

_REMEMBERED = 256


class Estimates:
    def __init__(self) -> None:
        self._known: LRUCache[Any, LaunchTime] = LRUCache(_REMEMBERED)
        self._flows: LRUCache[Executable, DataFlow] = LRUCache(1)

    def flow(self, launches: Sequence[Executable]) -> DataFlow:
        if launches[0] not in self._flows:
            self._flows[launches[0]] = DataFlow(launches)
        return self._flows[launches[0]]

    def of(self, launch: Executable, binding: Binding, ran: Outcome | None = None) -> LaunchTime:
        if ran and not ran.repeatable:
            return LaunchTime(launch, binding, ran.log)
        key = (launch, *binding.values)
        if key not in self._known:
            self._known[key] = LaunchTime(launch, binding, None)
        return self._known[key]


def compiled_layouts(name: str, parameters: Sequence[Parameter]) -> dict[int, Layout]:
    """The layouts of the arrays, where the program states them."""
    layouts = {p.position: p.layout for p in parameters if p.layout}
    for p in parameters:
        if p.layout and (None in p.layout.shape or p.layout.strides is None):
            raise NeedsData(
                f"{name} does not fix the shape of `{p.name}`. Give estimate() the arguments of a "
                "call; an array may be a tile.Spec."
            )
    return layouts


def require_no_scalars(time: LaunchTime, parameters: Sequence[Parameter]) -> None:
    """Refuse to guess a scalar argument that decides what the launch issues."""
    for function, slices in time.slices.items():
        for p in parameters:
            if not p.layout and function.body.args[p.position] in slices.steering:
                raise NeedsData(
                    f"the time of {time.launch.name} depends on the value of `{p.name}`. Give "
                    "estimate() the arguments of a call; an array may be a tile.Spec."
                )
