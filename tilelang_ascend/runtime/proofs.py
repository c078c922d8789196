"""What `program.prove()` gives, and how the emulator confirms a counterexample."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..driver.compiled import Compiled
from ..emulator.executable import Executable
from ..errors import Location, TileError, amend, in_stage, locations_of, quoting
from ..ir.core import Op
from ..ir.numerics import Array, is_float
from ..ir.parameters import Layout
from ..ir.types import I1
from ..target.launch import Launch
from .arguments import span_of
from .session import overriding

if TYPE_CHECKING:
    from ..prover.verdicts import Failure

_MOST_BYTES = 2**24  # of all arrays, in a counterexample that is run
_LARGEST_RUN_SIZE = 2**17
_MOST_RUNS = 4  # of counterexamples that may be spurious
_ALONE: dict[str, Any] = {"checks": True, "nan_check": False, "estimate_only": False}
_ALONE |= {"listeners": (), **dict.fromkeys(("on_launch", "on_failure", "capture"))}

# Runs the program with all checks on these arguments, and these values of its open sizes.
Runner = Callable[[Sequence[Any], dict[str, int]], object]


@dataclass(frozen=True)
class Undecided:
    """A line that was neither proved nor shown to fail."""

    reason: str
    _locations: tuple[Location, ...]

    def __str__(self) -> str:
        return quoting(f"not proved: {self.reason}", *self._locations)

    __repr__ = __str__


@dataclass(frozen=True)
class Proof:
    """`holds` only if nothing is `undecided`."""

    undecided: list[Undecided]
    _name: str
    _sizes: tuple[str, ...]

    @property
    def holds(self) -> bool:
        return not self.undecided

    def __bool__(self) -> bool:
        return self.holds

    def __str__(self) -> str:
        if not self.holds:
            return "\n".join([f"{self._name} is not proved", *map(str, self.undecided)])
        every = f" for every allowed {', '.join(self._sizes)}" if self._sizes else ""
        return (
            f"{self._name} is proved{every}: each access is in bounds, no two blocks race, and no "
            "index overflows"
        )

    __repr__ = __str__


def prove(program: Compiled, launches: Sequence[Executable], run: Runner, seconds: float) -> Proof:
    from ..prover.scalars import DATA
    from ..prover.verdicts import decide  # not at import: few runs end in a proof

    with in_stage("the prover"):
        barriers: dict[Launch, Op | None] = {launch: launch.grid_barrier for launch in launches}
        failures = decide(barriers, program.parameters, program.grid, seconds).failures
    undecided: dict[tuple[str, ...], Undecided] = {}
    runs = 0
    for failure in sorted(failures, key=_order):
        reason = failure.doubt
        if failure.sizes is not None and not (reason and (reason == DATA or runs >= _MOST_RUNS)):
            runs += 1
            reason = _confirm(program, run, failure, failure.sizes)
        key = tuple(map(str, failure.locations))
        undecided.setdefault(key, Undecided(reason, failure.locations))
    lines = sorted(undecided.values(), key=lambda entry: entry._locations[0].line)
    return Proof(lines, program.name, tuple(size.name for size in program.sizes))


def _order(failure: Failure) -> tuple[float, bool, bool]:
    total = float("inf") if failure.sizes is None else sum(map(abs, failure.sizes.values()))
    return total, bool(failure.doubt), not failure.visible


def _confirm(program: Compiled, run: Runner, failure: Failure, sizes: dict[str, int]) -> str:
    """Raise the counterexample, or say why it may not be one."""
    error, arguments = (
        failure.error(failure.message, *failure.locations),
        _arguments(program, sizes),
    )
    seen = None if arguments is None else _outcome(run, arguments, sizes)
    lines = {str(place) for place in locations_of(seen)} if seen else set()
    confirmed = bool(lines & {str(place) for place in failure.locations})
    if isinstance(seen, failure.error) and confirmed:
        error = seen
    elif failure.doubt:
        return failure.doubt
    if arguments is None:
        how = "These sizes are too large to run here."
    elif seen:
        how = "The emulator confirms it." if confirmed else "A run at these sizes fails as well."
    elif failure.visible:
        return f"a run does not show the solver's counterexample, {_at(sizes)}{failure.message}"
    else:
        how = "A run passes at these sizes, as its values hide the fault; equal stores do, for one."
    error.sizes = sizes
    raise amend(error, before=_at(sizes), after=f"\n{how}")


def _at(sizes: dict[str, int]) -> str:
    return f"at {', '.join(f'{name} = {n}' for name, n in sizes.items())}: " if sizes else ""


def _outcome(run: Runner, arguments: list[Any], sizes: dict[str, int]) -> TileError | None:
    with overriding(**_ALONE), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            run(arguments, sizes)
        except TileError as error:
            return error
    return None


def _arguments(program: Compiled, sizes: dict[str, int]) -> list[Any] | None:
    """`None` if they would be too large, or the program does not say how large."""
    parameters = [parameter.at(sizes) for parameter in program.parameters]
    layouts = [p.layout for p in parameters if p.layout and p.role in ("user", "scratch")]
    if any(None in layout.shape or layout.strides is None for layout in layouts):
        return None
    needed = sum(span_of(layout) * layout.dtype.itemsize for layout in layouts)
    if needed > _MOST_BYTES or any(abs(size) > _LARGEST_RUN_SIZE for size in sizes.values()):
        return None
    random = np.random.default_rng(0)
    return [
        _distinct(p.layout, random)
        if p.layout
        else p.value
        if p.size
        else 1.5
        if p.element.is_float
        else (bool if p.element is I1 else int)(sizes[p.name])
        for p in parameters
        if p.role == "user"
    ]


def _distinct(layout: Layout, random: np.random.Generator) -> Array:
    """Values that differ as far as their type allows, so that a stray store shows."""
    count = int(np.prod(layout.shape))
    order = random.permutation(count).reshape(layout.shape)
    values = 0.5 + (order + random.random()) / max(count, 1) if is_float(layout.dtype) else order
    return np.asarray(values % 2 if layout.dtype.kind == "b" else values).astype(layout.dtype)
