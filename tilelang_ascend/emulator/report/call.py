"""What a launch was given, and what is known of one that raised."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...errors import CheckError, DeviceWarning, Location
from ...ir.parameters import Layout

_LONGEST_VALUE = 60


class Trial(NamedTuple):
    """The kernel compiled again with another value of one tile size, which `location` uses."""

    constant: str
    value: int
    location: Location
    seconds: float


@dataclass(frozen=True)
class Call:
    """`arguments` has an array's layout or a scalar's value. `trials` compiles, and so is slow."""

    arguments: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)
    trials: Callable[[], Iterable[Trial]] = tuple
    tiling: str = ""  # the auto-scheduler's account, if it chose the tiles

    def to_dict(self) -> dict[str, Any]:
        arrays = {name: x for name, x in self.arguments.items() if isinstance(x, Layout)}
        return {
            "arrays": {name: f"{x.dtype}{list(x.shape)}" for name, x in arrays.items()},
            "scalars": {name: str(x) for name, x in self.arguments.items() if name not in arrays},
            "constants": {name: _spelled(x) for name, x in self.constants.items()},
        }


class Failure(NamedTuple):
    """An error that ended a launch; or, with no `kernel`, the script."""

    error: BaseException
    kernel: str = ""
    target: str = ""
    call: Call = Call()
    earlier: Sequence[CheckError | DeviceWarning] = ()  # what the launch had found by then


def _spelled(value: Any) -> str:
    """A function or a type goes by its name, which unlike its address is the same in each run."""
    name = value.__name__ if callable(value) and hasattr(value, "__name__") else value
    return str(name)[:_LONGEST_VALUE]
