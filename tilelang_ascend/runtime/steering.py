"""Times a program that data steers, given real arrays for only that data."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..emulator.executable import Executable
from ..emulator.machine.state import Binding
from ..emulator.timing.launch import LaunchTime
from ..emulator.timing.steering import DataFlow, Need, steered_log
from ..errors import NeedsData
from ..ir.numerics import Array
from ..ir.parameters import Layout, Parameter
from .arguments import bytes_of, in_layout, size_in_bytes


def steered_times(
    times: Sequence[LaunchTime],
    flow: DataFlow,
    parameters: Sequence[Parameter],
    given: Mapping[int, Any],
    layouts: Mapping[int, Layout],
    bind: Callable[[Executable, dict[int, Array]], Binding],
) -> list[LaunchTime]:
    """`times` are those without data. `bind` gives a launch its memory. No array is written."""
    absent = {p.position: p.name for p in parameters if p.position in layouts}
    absent = {at: name for at, name in absent.items() if not isinstance(given[at], np.ndarray)}
    need, unknown = Need(), set()
    for load, part in flow.steering.items():
        if names := [f"`{name}`" for at, name in absent.items() if at in part.inputs]:
            raise NeedsData(
                f"the time of {times[0].launch.name} depends on its data: this value steers a "
                "branch, a loop or a shape. Run the program, or give estimate() a real array for "
                f"{' and '.join(names)}; the others may stay tile.Specs.",
                load.loc,
            )
        need.add(part)
    for load, part in flow.addressing.items():  # these only tell what L2 still holds
        if part.inputs & absent.keys():
            unknown.add(load)
        else:
            need.add(part)
    memory = {at: np.zeros(size_in_bytes(layout), np.uint8) for at, layout in layouts.items()}
    for p in parameters:
        at = p.position
        if at in need.arguments and at not in absent:
            data = bytes_of(in_layout(given[at], layouts[at]), layouts[at])
            memory[at] = data.copy() if p.written else data
    found, scattered = [], flow.placed_by(unknown)
    for time in times:
        launch = time.launch
        if any(op in need.ops for function in launch.functions.values() for op in function.walk()):
            binding = bind(launch, memory)
            log = steered_log(launch, binding, need.ops)
            if time.steering_load:
                time = LaunchTime(launch, binding, log, scattered=frozenset(scattered))
        found.append(time)
    return found
