"""Decides every goal of a program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import CheckError, Location
from ..ir.core import Op
from ..ir.index import Index
from ..ir.parameters import Parameter
from ..ir.sizes import LARGEST_ARRAY, LARGEST_SIZE, requirements_of
from ..ir.types import I1
from ..target.launch import Launch
from .execution import Execution
from .goals import Goal, Goals
from .scalars import Scalars, limits_of
from .solver import Question, Solver, Unknown
from .terms import Claim, Num, Path, Terms, at_most, equal
from .views import View, dense, span

_OUT_OF_TIME = "the solver found neither a proof nor a counterexample in its time"
_LOCK_BYTES = 4096


@dataclass(frozen=True)
class Failure:
    """A goal that was not proved. With no `sizes`, no run that fails it is known.

    With a `doubt`, the solver's run may not exist. `visible` is whether the emulator must see it.
    """

    error: type[CheckError]
    message: str
    locations: tuple[Location, ...]
    sizes: dict[str, int] | None = None
    doubt: str = ""
    visible: bool = True


@dataclass
class Verdicts:
    proved: int = 0
    failures: list[Failure] = field(default_factory=list)


def decide(
    launches: Mapping[Launch, Op | None],
    parameters: Sequence[Parameter],
    grid: Sequence[Index],
    seconds: float,
) -> Verdicts:
    """`launches` has for each its barrier over all blocks, if any.

    Of the counterexamples that are sure, each is smaller than those before it.
    """
    verdicts, entry = Verdicts(), _Entry(parameters, list(launches), Solver(seconds))
    smallest: int | None = None
    for launch, barrier in launches.items():
        execution = Execution(entry, launch, entry.sizes, entry.proves)
        arguments, lengths = entry.arguments(execution, grid)
        run = execution.of(arguments)
        verdicts.failures += [
            Failure(CheckError, "", (op.loc,), doubt=why) for op, why in run.unfollowed
        ]
        for goal in Goals(launch, barrier, execution, run, lengths, entry.solver).all():
            failure = _decided(goal, entry.solver, smallest)
            verdicts.proved += failure is None
            verdicts.failures += [failure] if failure else []
            if failure and failure.sizes is not None and not failure.doubt:
                smallest = sum(map(abs, failure.sizes.values()))
    return verdicts


def _decided(goal: Goal, solver: Solver, under: int | None) -> Failure | None:
    locations = tuple(dict.fromkeys(op.loc for op in goal.ops))
    if solver.is_impossible(goal.shortcut or goal.question, summaries=True):
        return None
    try:
        model = solver.smallest(goal.question, under)
    except Unknown:
        return Failure(goal.error, "", locations, doubt=_OUT_OF_TIME)
    if model is None:
        larger = "it may fail at sizes larger than another line does"
        return None if under is None else Failure(goal.error, "", locations, doubt=larger)
    doubt = next(iter([*model.doubts, goal.doubt]))
    message = goal.fault.format(*model.numbers)
    return Failure(goal.error, message, locations, model.sizes, doubt, goal.visible)


class _Entry(Scalars):
    """The arguments that all launches share, and what a launch has checked of them."""

    def __init__(
        self, parameters: Sequence[Parameter], launches: Sequence[Launch], solver: Solver
    ) -> None:
        super().__init__(Terms())
        self.parameters, self.solver = parameters, solver
        self.sizes: dict[str, Num] = {}
        for size in (parameter.size for parameter in parameters if parameter.size):
            least, most = size.interval
            atom = self.terms.variable(least, min(most, LARGEST_SIZE // size.multiple), False)
            self.sizes[size.name] = Num.of(atom)
            solver.sizes[size.name] = Num.of(atom) * size.multiple
        for launch in launches:
            for each in requirements_of(launch.entry):
                left, right = (
                    self.formula(each.left, self.sizes),
                    self.formula(each.right, self.sizes),
                )
                self._assume(
                    (equal if each.relation == "==" else at_most)(left, right), left - right
                )
            blocks = self.formula(launch.count, self.sizes)
            self._assume(at_most(blocks, LARGEST_SIZE), blocks)
        self.shared = {p.position: self._argument(p) for p in parameters if p.role != "workspace"}

    def _assume(self, claim: Claim, number: Num) -> None:
        is_linear = all(len(monomial) < 2 for monomial in number.terms)
        (self.solver.given if is_linear else self.solver.costly).append(claim)

    def proves(self, path: Path, claim: Claim) -> bool:
        question = Question([*path, ~claim])
        return any(self.solver.is_impossible(question, summaries) for summaries in (True, False))

    def arguments(
        self, execution: Execution, grid: Sequence[Index]
    ) -> tuple[list[Any], dict[int, Num]]:
        values, extents = list[Any](), iter(grid)
        for parameter in self.parameters:
            if parameter.role == "workspace":
                count = execution.blocks * execution.launch.workspace_bytes
                values.append(_flat(parameter, count, 8))
            elif parameter.role == "grid":
                values.append(self.formula(next(extents), self.sizes))
            else:
                values.append(self.shared[parameter.position])
        return values, {at: x.length for at, x in enumerate(values) if isinstance(x, View)}

    def _argument(self, parameter: Parameter) -> Any:
        layout, element = parameter.layout, parameter.element
        if parameter.size:
            return self.solver.sizes[parameter.size.name]
        if layout is None:
            return self._scalar(parameter)
        if parameter.role == "sync_block_lock":
            return _flat(parameter, Num.of(_LOCK_BYTES), 8)
        unstated = f"the program does not state the size of `{parameter.name}`"
        shape = [
            Num.of(self.terms.variable(0, LARGEST_ARRAY, False, unstated))
            if size is None
            else self.formula(size, self.sizes)
            for size in layout.shape
        ]
        strides = [self.formula(x, self.sizes) for x in layout.strides or ()] or list(dense(shape))
        count = Num.of(0) if 0 in layout.shape else span(shape, strides)
        self._assume(at_most(count * element.bits, 8 * LARGEST_ARRAY), count)
        flat = _flat(parameter, count, element.bits)
        if parameter.flat:
            return flat
        return View(
            parameter, flat.base, flat.length, flat.bits, flat.offset, (*shape,), (*strides,)
        )

    def _scalar(self, parameter: Parameter) -> Any:
        element = parameter.element
        if element.is_float:
            return None
        if parameter.role != "user":
            return Num.of(0)
        low, high = (0, 1) if element is I1 else limits_of(element)
        number = Num.of(self.terms.variable(low, high, local=False))
        self.solver.sizes[parameter.name] = number
        return equal(number, 1) if element is I1 else number


def _flat(parameter: Parameter, count: Num, bits: int) -> View:
    zero = Num.of(0)
    return View(parameter, zero, count * bits, bits, zero, (count,), (Num.of(1),))
