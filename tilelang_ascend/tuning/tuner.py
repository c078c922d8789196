"""`tile.tune`: ranks a kernel's constants by estimated time."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any

import numpy as np

from ..errors import CapacityError, CheckError, NeedsData, TileError, entry_point
from ..ir.parameters import Layout
from ..options import Options, checked_options
from ..runtime.arguments import kind_of
from ..runtime.kernel import SPLIT_K, Kernel
from ..runtime.program import Program
from ..runtime.session import default_target
from ..runtime.shipping import pack, unpack
from ..support.jobs import Lost, results
from ..target.chips import chip_named
from .results import Trial, Tuning, spelled
from .space import proposed_space
from .verify import verify

_MOST_VERIFIED = 3
_SHORTEST_SPLIT = 12e-6  # seconds; a quicker kernel cannot win back a second launch
_LEAST_GAIN = 0.9  # of the time, below which a split is worth its other order of summation
Space = Mapping[str, Iterable[Any]] | Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class _Problem:
    """What every trial shares. `values` holds layouts for the arrays that cannot steer it."""

    kinds: dict[str, Any]
    values: list[Any]
    fixed: dict[str, Any]
    target: str
    options: Options

    def program(self, kernel: Kernel, consts: dict[str, Any]) -> Program:
        return kernel._build(self.kinds, self.fixed | consts, self.target, self.options)


@entry_point
def tune(
    kernel: Kernel,
    *args: Any,
    space: Space | None = None,
    target: str | None = None,
    options: Options | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    **consts: Any,
) -> Tuning:
    """Find the `Const` values with the lowest estimated time. Arrays may be `tile.Spec`s.

    Those whose values steer the kernel, such as lengths and offsets, must be real arrays.
    `space` maps names to values, of which every combination is tried, or lists the combinations.
    Where blocks are too few for the cores, `split_k` is tried too, and joins `best` if it wins.
    `progress` shows a count while it works and the ranked table at the end; by default it does
    so on a terminal or in a notebook. No argument is written.
    """
    if not isinstance(kernel, Kernel):
        raise TileError(f"tile.tune takes a function under @tile.kernel, not {kernel!r}")
    given = None if space is None else _combinations(kernel, space, consts)
    required = [
        n for n in kernel._consts if n not in list(kernel._signature.parameters)[: len(args)]
    ]
    unset = {n: ... for n in required if kernel._signature.parameters[n].default is Parameter.empty}
    arguments, fixed = kernel._split(args, unset | consts)
    kinds = {name: kind_of(value, name) for name, value in arguments.items()}
    layouts = {name: kind for name, kind in kinds.items() if isinstance(kind, Layout)}
    values = [x if _may_steer(x) else layouts.get(name, x) for name, x in arguments.items()]
    target = default_target() if target is None else target
    title = f"{kernel._traced_function.__name__} on {chip_named(target).name} (estimated)"
    problem = _Problem(kinds, values, fixed, target, checked_options(options))
    if given is None:
        longest = max((size for layout in layouts.values() for size in layout.shape), default=1)
        space = proposed_space(kernel, consts, longest, lambda c: _fits(kernel, problem, c))
        given = _combinations(kernel, space, consts)
    for name in (n for n, v in fixed.items() if v is ... and any(n not in c for c in given)):
        raise TileError(f"the constant `{name}` has no value: pass one, or put it in `space`")
    shown = sys.stderr.isatty() or "ipykernel" in sys.modules if progress is None else progress
    trials = _search(kernel, problem, given, executor, shown)
    held_back = any(isinstance(x, np.ndarray) and not _may_steer(x) for x in arguments.values())
    if held_back and any(trial._cause is NeedsData for trial in trials):
        problem = replace(problem, values=list(arguments.values()))
        trials = _search(kernel, problem, given, executor, shown)
    if splits := _splits(kernel, problem, trials):
        worthwhile = _LEAST_GAIN * (trials[0].seconds or 0)
        tried = _search(kernel, problem, splits, executor, shown)
        trials = [t for t in tried if t.seconds is not None and t.seconds < worthwhile] + trials
    for _ in range(_MOST_VERIFIED):
        best = trials[0]
        if best.seconds is None:
            break
        try:
            note = verify(kernel, arguments, layouts, fixed | best.consts, target, options)
        except CheckError as error:
            trials = [*trials[1:], Trial(best.consts, error=f"{type(error).__name__}: {error}")]
            continue
        tuning = Tuning(dict(best.consts), trials, title, note)
        if shown:
            print(tuning)
        return tuning
    raise _no_winner(title, trials)


def _splits(kernel: Kernel, problem: _Problem, trials: list[Trial]) -> list[dict[str, Any]]:
    """The trials that leave half the cores idle, each with enough shares to fill them."""
    named = {*kernel._signature.parameters, *problem.fixed, *trials[0].consts}
    if SPLIT_K in named or (trials[0].seconds or 0) < _SHORTEST_SPLIT:
        return []
    best_by_room = {trial._room: trial for trial in reversed(trials) if trial._room > 1}
    return [trial.consts | {SPLIT_K: room} for room, trial in sorted(best_by_room.items())]


def _may_steer(value: Any) -> bool:
    """Lengths, offsets and page tables go to every trial. Other arrays only do if one asks."""
    return isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.itemsize > 1


def _combinations(kernel: Kernel, space: Space, fixed: Mapping[str, Any]) -> list[dict[str, Any]]:
    try:
        if isinstance(space, Mapping):
            found = [dict(zip(space, values)) for values in itertools.product(*space.values())]
        else:
            found = [dict(consts) for consts in space]
    except (TypeError, ValueError):
        raise TileError(f'space must be like {{"BM": [64, 128]}}, not {space!r}') from None
    if not found:
        raise TileError("the space is empty")
    for name in (name for consts in found for name in consts):
        if name not in (*kernel._consts, SPLIT_K):
            known = ", ".join(sorted(kernel._consts)) or "none"
            raise TileError(f"`{name}` is not one of the kernel's tile.Const parameters: {known}")
        if name in fixed:
            raise TileError(f"`{name}` is both in the space and fixed at {fixed[name]!r}")
    return found


def _fits(kernel: Kernel, problem: _Problem, consts: dict[str, Any]) -> bool:
    try:
        problem.program(kernel, consts)
    except TileError:
        return False
    return True


def _trial(kernel: Kernel, problem: _Problem, consts: dict[str, Any]) -> Trial:
    try:
        report = problem.program(kernel, consts).estimate(*problem.values)
        room = min(time.resident // max(time.launch.blocks, 1) for time in report._times)
        return Trial(consts, report.seconds, report._estimate()["limit"], _room=room)
    except TileError as error:
        cause = CapacityError if isinstance(error, CapacityError) else type(error)
        shown = TileError if cause is NeedsData else cause
        return Trial(consts, error=f"{shown.__name__}: {error}", _cause=cause)


def _remote_trial(packed: bytes, consts: dict[str, Any]) -> Trial:
    kernel, problem = unpack(packed)
    return _trial(kernel, problem, consts)


def _search(
    kernel: Kernel,
    problem: _Problem,
    combinations: list[dict[str, Any]],
    executor: Executor | None,
    progress: bool,
) -> list[Trial]:
    """Ties keep the order of the space, so every executor gives the same ranking."""
    shared = (kernel, problem) if executor is None else (pack(kernel, problem),)
    jobs = [(*shared, consts) for consts in combinations]
    trials = [Trial(consts) for consts in combinations]
    finished = results(_trial if executor is None else _remote_trial, jobs, executor)
    for done, (number, found) in enumerate(finished, 1):
        if isinstance(found, Lost):
            found = Trial(combinations[number], error=f"lost on its worker: {found.reason}")
        trials[number] = replace(found, consts=combinations[number])
        if progress:
            best = min((t.seconds for t in trials if t.seconds is not None), default=None)
            so_far = "" if best is None else f", best so far {best * 1e6:,.1f} us"
            end = "\n" if done == len(jobs) else ""
            print(
                f"\rtuning: {done} of {len(jobs)}{so_far}    ", end=end, file=sys.stderr, flush=True
            )
    return sorted(trials, key=lambda trial: (trial.seconds is None, trial.seconds or 0))


def _no_winner(title: str, trials: list[Trial]) -> TileError:
    failed = [trial for trial in trials if trial.error]
    wrong = len(failed) < len(trials)
    shown = failed[-1] if wrong else failed[0]
    what = "the fastest trials are wrong" if wrong else f"none of the {len(trials)} trials works"
    too_large = all(trial._cause is CapacityError for trial in trials)
    kind = CapacityError if too_large else TileError
    return kind(f"{title}: {what}. With {spelled(shown.consts)}:\n{shown.error}")
