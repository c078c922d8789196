"""What the driver takes from a front end, and what it gives to every back end."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..errors import DeviceWarning, Location
from ..ir.core import Op
from ..ir.index import OpenSize, Shape, evaluate, product
from ..ir.parameters import Parameter, parameters_of
from ..ir.sizes import Requirement, requirements_of
from ..options import Options
from ..target.chips import Chip
from ..target.launch import Launch, launches_of


@dataclass(frozen=True)
class Fallback:
    """Another translation of a kernel, for when the ones before it do not fit the chip."""

    remark: str
    translate: Callable[[], Op]
    recognisable: bool = True  # whether its tiles are still the author's, for an error to list


@dataclass(frozen=True)
class Retiling:
    """A kernel with another value of a constant that sets a tile's size at `location`."""

    constant: str
    value: int
    location: Location
    translate: Callable[[], Source]


@dataclass(frozen=True)
class Source:
    """`module` is HFusion: functions as `abi.new_kernel` makes them, tiled or on whole tensors."""

    name: str
    module: Op
    fallbacks: Sequence[Fallback] = ()
    is_current: Callable[[], bool] | None = None  # whether all that was read is unchanged
    python: Callable[[], str] | None = None  # the kernel's text with its constants filled in
    explanation: str = ""  # of its tiles, where they are not the author's
    from_file: bool = False  # then a fault may be the file's, and need not be ours
    constants: Mapping[str, Any] = field(default_factory=dict)  # for reports
    retilings: Callable[[], Iterable[Retiling]] = tuple


@dataclass(frozen=True)
class Compiled:
    """A program for one chip. `stages` makes the IR that led to `hivm`, by the stage's name.

    `grid` is for functions that take their grid's extents as their last arguments.
    """

    name: str
    chip: Chip
    options: Options
    hivm: Op
    grid: Shape = ()
    blocks: int = 1  # for functions that do not say how many they are launched with
    stages: Mapping[str, Callable[[], Op]] = field(default_factory=dict)
    explanation: str = ""
    remarks: tuple[str, ...] = ()
    auto_tiled: bool = False  # the tiles are not the author's
    warnings: tuple[DeviceWarning, ...] = ()
    python: Callable[[], str] | None = None
    from_file: bool = False
    constants: Mapping[str, Any] = field(default_factory=dict)
    retilings: Callable[[], Iterable[Retiling]] = tuple

    @cached_property
    def launches(self) -> list[Launch]:
        return launches_of(self.hivm, self.chip, product(self.grid) if self.grid else self.blocks)

    @cached_property
    def parameters(self) -> list[Parameter]:
        functions = [f for launch in self.launches for f in launch.functions.values()]
        return parameters_of(functions, len(self.grid))

    @cached_property
    def sizes(self) -> list[OpenSize]:
        """Those that a launch has yet to settle."""
        return [parameter.size for parameter in self.parameters if parameter.size]

    @cached_property
    def requirements(self) -> list[Requirement]:
        found = (each for launch in self.launches for each in requirements_of(launch.entry))
        return list(dict.fromkeys(found))

    def at(self, sizes: Mapping[str, int]) -> Compiled:
        """The same code, with numbers for its shapes, its grid and its blocks."""
        settled = replace(self, grid=tuple(evaluate(extent, sizes) for extent in self.grid))
        vars(settled).update(
            launches=[launch.at(sizes) for launch in self.launches],
            parameters=[parameter.at(sizes) for parameter in self.parameters],
            sizes=[],
        )
        return settled


# The estimated seconds, or `None` if they depend on data. The driver has no time model of its own.
Estimator = Callable[[Compiled], float | None]
