"""A compiled program, and what happens around each run of it."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache

from ..diagnostics import collecting
from ..driver.compile import compile_source
from ..driver.compiled import Compiled
from ..emulator.checks.findings import Findings
from ..emulator.executable import Executable, decode
from ..emulator.machine.memory import POISON
from ..emulator.machine.refs import Ref
from ..emulator.machine.state import LANES, Binding, Origins, Settings
from ..emulator.report.call import Call, Failure, Trial
from ..emulator.report.report import Report
from ..emulator.run import Outcome, replay, run
from ..emulator.timing.launch import LaunchTime
from ..emulator.timing.steering import DataFlow
from ..errors import CheckError, CompileError, DeviceWarning, NeedsData, TileError, entry_point
from ..ir.core import Op
from ..ir.mlir import print_mlir
from ..ir.numerics import Array
from ..ir.parameters import Layout, Parameter, parameters_of
from ..options import Options
from ..tracer.outside.keys import key_of
from .arguments import (
    as_array,
    backup,
    bytes_of,
    from_layout,
    in_layout,
    size_in_bytes,
    span_of,
)
from .blame import error_context
from .estimates import Estimates, compiled_layouts, require_no_scalars
from .proofs import Proof, prove
from .session import session
from .signature import actual_layout, check_outputs, scalar_value
from .sizes import settle
from .steering import steered_times

_REMEMBERED_RUNS = 8
_REMEMBERED_SIZES = 64
_LOCK_BYTES = 4096


class Program:
    """A kernel compiled for one target and one signature. Call it to run it."""

    def __init__(self, compiled: Compiled, options: Options) -> None:
        self._compiled, self._options = compiled, options
        with self._blame():
            self._launches = decode(compiled.launches)
            self._own = [p for p in compiled.parameters if p.role == "user"]
            self._written = {
                launch: {
                    p.position
                    for p in parameters_of(list(launch.functions.values()), 0)
                    if p.written
                }
                for launch in self._launches
            }
        self._earlier: LRUCache[Any, Outcome] = LRUCache(_REMEMBERED_RUNS * len(self._launches))
        self._estimates = Estimates()
        self._warned: set[str] = set()
        self._batch = LANES
        self._presets: Mapping[str, int] = {}
        self._settled: LRUCache[Any, dict[str, Any]] = LRUCache(_REMEMBERED_SIZES)

    def _under(self, options: Options) -> Program:
        """The same code with other run switches."""
        if options == self._options:
            return self
        twin = copy.copy(self)
        twin._options = options
        return twin

    def _preset(self, sizes: Mapping[str, int]) -> Program:
        """The same code, with values for the open sizes that no argument shows."""
        twin = copy.copy(self)
        twin._presets = sizes
        return twin

    def _for_call(self, args: Sequence[Any]) -> Program:
        """The same code, with the open sizes that `args` give it."""
        if not self._compiled.sizes:
            return self
        self._count(args)
        sizes = settle(self._compiled, args, self._presets)
        if self._compiled.from_file:  # `estimate()` of a loaded program speaks of its latest call
            self._presets = sizes
        return self._at(sizes)

    def _at(self, sizes: Mapping[str, int]) -> Program:
        key = tuple(sizes[size.name] for size in self._compiled.sizes)
        if key not in self._settled:
            compiled, launches = self._compiled.at(sizes), [x.at(sizes) for x in self._launches]
            self._settled[key] = {
                "_compiled": compiled,
                "_launches": launches,
                "_own": [p for p in compiled.parameters if p.role == "user"],
                "_written": dict(zip(launches, self._written.values())),
            }
        twin = copy.copy(self)
        vars(twin).update(self._settled[key])
        return twin

    @property
    def _name(self) -> str:
        return self._compiled.name

    def _blame(self) -> AbstractContextManager[None]:
        return error_context("the emulator", self._compiled.from_file, self._compiled.hivm.loc)

    @property
    def remarks(self) -> list[str]:
        """What the compiler chose or gave up. Each quotes the line that it is about."""
        return list(self._compiled.remarks)

    def explain(self) -> str:
        """What the auto-scheduler fused, its tiles and its cuts; and then the `remarks`."""
        return "\n".join([self._compiled.explanation, *self.remarks])

    @entry_point
    def mlir(self, stage: str = "hivm", *, generic: bool = False, locations: bool = False) -> str:
        """The program as MLIR text: "hfusion", "hivm", or the IR after a pass of that name."""
        compiled = self._compiled
        stages: dict[str, Callable[[], Op]] = {**compiled.stages, "hivm": lambda: compiled.hivm}
        if stage not in stages:
            raise TileError(f"there is no stage {stage!r}; this program has {', '.join(stages)}")
        with error_context(f"the stage {stage!r}", compiled.from_file, compiled.hivm.loc):
            return print_mlir(stages[stage](), generic, locations)

    @entry_point
    def export(self, route: str) -> str:
        """The text that `tile-ascend build` hands to the toolchain by this route.

        The routes are "pto", "hivm" and "hfusion". A `CompileError` names what one cannot keep.
        """
        from ..backends.routes import export  # not at import: few runs end on a device

        return export(self._compiled, route, estimated_seconds).text

    @entry_point
    def prove(self, *, seconds: float = 60) -> Proof:
        """Prove for all allowed sizes that each access is in bounds, that no two blocks race, and
        that no index overflows. Needs the extra `prove`.

        A counterexample raises the error that a run would, with `.sizes`. What depends on data, or
        takes the solver more than `seconds`, is listed in the result's `undecided`.
        """
        if not isinstance(seconds, int | float) or not 0 < seconds < 1e6:
            raise TileError(f"seconds must be a number between 0 and a million, not {seconds!r}")
        return prove(
            self._compiled, self._launches, lambda args, sizes: self._preset(sizes)(*args), seconds
        )

    @entry_point
    def __call__(self, *args: Any) -> Report:
        """Check and run. If this raises, the arrays are as they were."""
        if hook := session().on_launch:
            hook(self, args)
        if self._compiled.sizes:
            return self._for_call(args)(*args)
        if (capture := session().capture) and not session().estimate_only:
            return self._captured(capture, args)
        report = self._rehearse(args) if session().estimate_only else self._launch(args)
        for listener in session().listeners:
            listener(report)
        return report

    def _captured(self, capture: Callable[..., None], args: Sequence[Any]) -> Report:
        given, reports = self._match(args)[0], []
        outputs = [given[p.position] for p in self._own if p.written]
        capture(lambda: reports.append(self(*given.values())), outputs)
        return reports[0]

    def _rehearse(self, args: Sequence[Any]) -> Report:
        try:
            return self.estimate(*args)
        except NeedsData:
            return self._launch([x.copy() if isinstance(x, np.ndarray) else x for x in args])

    def _launch(self, args: Sequence[Any]) -> Report:
        given, layouts = self._match(args)
        arrays = {at: given[at] for at in layouts}
        check_outputs(self._name, self._compiled.parameters, arrays)
        call = self._call(given, layouts)
        staged = {at: in_layout(array, layouts[at]) for at, array in arrays.items()}
        memory = {at: bytes_of(array, layouts[at]) for at, array in staged.items()}
        outputs = [p.position for p in self._own if p.written]
        saved = {at: backup(arrays[at]) for at in outputs}
        found: list[CheckError | DeviceWarning] = [*self._compiled.warnings]
        try:
            with self._blame():
                states = {
                    at: (staged[at], saved[at] if staged[at] is arrays[at] else staged[at].copy())
                    for at in outputs
                }
                runs = self._run(given, layouts, memory, states, found)
            for at in outputs:
                if staged[at] is not arrays[at]:
                    arrays[at][...] = from_layout(staged[at], layouts[at])
            times = [
                self._estimates.of(launch, self._bind(launch, given, layouts, None, {}), outcome)
                for launch, outcome in runs
            ]
            return self._announce(self._report(runs, times, call))
        except BaseException as error:
            for at in outputs:
                arrays[at][...] = saved[at]
            if (hook := session().on_failure) and isinstance(error, Exception):
                hook(Failure(error, self._name, self._compiled.chip.name, call, found))
            raise

    @entry_point
    def estimate(self, *args: Any) -> Report:
        """The report without computing any data or running the checks.

        Pass the arguments of a call where the work depends on a scalar's value, or where the
        program does not fix its shapes. An array may be a `Spec`, unless its values steer a
        loop, a branch or a shape. Only those values are computed.
        """
        if self._compiled.sizes:
            return (self._for_call(args) if args else self._at(self._last_sizes())).estimate(*args)
        given, layouts = (
            self._match(args)
            if args
            else (
                {p.position: 0 for p in self._own},
                compiled_layouts(self._compiled.name, self._own),
            )
        )
        return self._estimate(given, layouts, guessed=not args)

    @property
    def _flow(self) -> DataFlow:
        return self._estimates.flow(self._launches)

    def _steering_names(self) -> set[str]:
        """The arguments whose values decide loops, branches, shapes or addresses."""
        flow = self._flow
        found = flow.scalars().union(*(need.inputs for need in flow.addressing.values()))
        return {p.name for p in self._own if p.position in found}

    def _estimate(self, given: dict[int, Any], layouts: dict[int, Layout], guessed: bool) -> Report:
        """If the scalars are `guessed`, the work must not depend on them."""
        scratch: dict[int, Array] = {}

        def bind(launch: Executable, memory: dict[int, Array] | None) -> Binding:
            return self._bind(launch, given, layouts, memory, scratch)

        with self._blame():
            times = [self._estimates.of(launch, bind(launch, None)) for launch in self._launches]
            for time in times:
                require_no_scalars(time, self._own if guessed else ())
            if any(time.steering_load for time in times):
                times = steered_times(times, self._flow, self._own, given, layouts, bind)
            runs = [(time.launch, Outcome(time.workload.traffic)) for time in times]
        return self._report(runs, times, self._call(given, layouts, guessed))

    def _call(
        self, given: dict[int, Any], layouts: dict[int, Layout], guessed: bool = False
    ) -> Call:
        """It holds no array, as reports may be kept for long."""
        known = {at: layouts.get(at, value) for at, value in given.items()}
        named = {p.name: known[p.position] for p in self._own if p.layout or not guessed}
        compiled, trials = self._compiled, partial(self._trials, known, guessed)
        return Call(named, compiled.constants, trials, compiled.explanation * compiled.auto_tiled)

    def _trials(self, known: dict[int, Any], guessed: bool) -> Iterator[Trial]:
        """Leaves out the tile sizes that do not compile, or whose time depends on data."""
        compiled = self._compiled
        for other in compiled.retilings():
            try:
                with collecting():
                    source, chip, options = other.translate(), compiled.chip, compiled.options
                    twin = Program(
                        compile_source(source, chip, options, estimated_seconds), options
                    )
                twin = twin._at({p.size.name: p.value for p in compiled.parameters if p.size})
                given = {
                    new.position: known[old.position] for old, new in zip(self._own, twin._own)
                }
                layouts = {at: x for at, x in given.items() if isinstance(x, Layout)}
                seconds = twin._estimate(given, layouts, guessed).seconds
            except TileError:
                continue
            yield Trial(other.constant, other.value, other.location, seconds)

    def _last_sizes(self) -> Mapping[str, int]:
        for size in self._compiled.sizes:
            if size.name not in self._presets:
                raise NeedsData(
                    f"{self._name} leaves `{size.name}` open. Give estimate() the arguments of a "
                    "call; an array may be a tile.Spec with numbers."
                )
        return self._presets

    def _count(self, args: Sequence[Any]) -> None:
        if len(args) != len(self._own):
            names = ", ".join(parameter.name for parameter in self._own)
            raise TileError(
                f"{self._name} takes {len(self._own)} arguments ({names}), but got {len(args)}"
            )

    def _match(self, args: Sequence[Any]) -> tuple[dict[int, Any], dict[int, Layout]]:
        self._count(args)
        given = {p.position: as_array(arg, p.name) for p, arg in zip(self._own, args)}
        layouts = {p.position: actual_layout(p, given[p.position]) for p in self._own if p.layout}
        return given, layouts

    def _run(
        self,
        given: dict[int, Any],
        layouts: dict[int, Layout],
        memory: dict[int, Array],
        outputs: dict[int, tuple[Array, Array]],
        found: list[CheckError | DeviceWarning],
    ) -> list[tuple[Executable, Outcome]]:
        """If a launch raises, what the checks had found by then is added to `found`."""
        forced = session()
        checks = self._options.checks if forced.checks is None else forced.checks
        nan_check = self._options.nan_check if forced.nan_check is None else forced.nan_check
        runs: list[tuple[Executable, Outcome]] = []
        scratch: dict[int, Array] = {}
        origins = Origins() if nan_check else None
        for launch in self._launches:
            binding = self._bind(launch, given, layouts, memory, scratch)
            scalars = [key_of(value) for value in binding.values if not isinstance(value, Ref)]
            key: tuple[Any, ...] = (
                launch,
                checks,
                nan_check,
                self._batch,
                *scalars,
                *layouts.values(),
            )
            left = runs[-1][1].blank if runs else {}
            blank = {at: left.get(at, np.array([[0, len(data)]])) for at, data in scratch.items()}
            key += tuple(gaps.tobytes() for gaps in blank.values())
            earlier = self._earlier.get(key)
            if earlier and earlier.repeatable:
                runs.append((launch, replay(launch, binding, earlier)))
                continue
            states = [(live, live.copy() if runs else old) for live, old in outputs.values()]
            states += [
                (data, data.copy()) for at, data in scratch.items() if at in self._written[launch]
            ]

            def restore(states: list[tuple[Array, Array]] = states) -> None:
                for live, old in states:
                    live[...] = old

            settings = Settings(Findings(checks), origins, self._batch, blank)
            written = self._written[launch]
            try:
                runs.append((launch, run(launch, binding, settings, written, restore, earlier)))
            except TileError:
                for _, done in runs:
                    found += [*done.findings, *done.warnings]
                found += [*settings.findings.kept, *settings.findings.warnings]
                raise
            self._earlier[key] = runs[-1][1]
        return runs

    def _bind(
        self,
        launch: Executable,
        given: dict[int, Any],
        layouts: dict[int, Layout],
        memory: dict[int, Array] | None,
        scratch: dict[int, Array],
    ) -> Binding:
        """With no `memory`, for a run that computes no data."""
        values, sizes, grid = [], {}, iter(self._compiled.grid)
        supplied: dict[int, Array] = {}
        for parameter in self._compiled.parameters:
            at = parameter.position
            if parameter.layout is None:
                user = parameter.role == "user"
                values.append(
                    scalar_value(parameter, given[at])
                    if user
                    else next(grid)
                    if parameter.role == "grid"
                    else parameter.value
                )
                continue
            layout = layouts.get(at) or _supplied_layout(parameter, launch)
            sizes[at] = size_in_bytes(layout)
            shape, strides = (
                ((span_of(layout),), (1,))
                if parameter.flat
                else (layout.shape, layout.strides or ())
            )
            values.append(Ref(at, 0, sizes[at], 0, shape, strides, parameter.element))
            if memory is not None and parameter.role != "user":
                pool = scratch if parameter.role == "scratch" else supplied
                if parameter.data is not None:
                    pool[at] = parameter.data.copy()
                elif at not in pool:
                    pool[at] = np.full(
                        sizes[at], 0 if parameter.role == "sync_block_lock" else POISON, np.uint8
                    )
        names = {parameter.position: parameter.name for parameter in self._compiled.parameters}
        temporary = frozenset(
            p.position for p in self._compiled.parameters if p.role == "workspace"
        )
        return Binding(
            values, None if memory is None else memory | scratch | supplied, sizes, names, temporary
        )

    def _report(
        self, runs: list[tuple[Executable, Outcome]], times: list[LaunchTime], call: Call
    ) -> Report:
        compiled = self._compiled
        return Report(compiled.name, compiled.chip, runs, times, call, compiled.warnings)

    def _announce(self, report: Report) -> Report:
        for _, outcome in report._runs:
            for line in outcome.printed:
                print(line)
        for finding in report.findings:
            warnings.warn(f"{type(finding).__name__}: {finding}", RuntimeWarning, stacklevel=5)
        for warning in report.warnings:
            if str(warning) not in self._warned:
                warnings.warn(warning, stacklevel=5)
                self._warned.add(str(warning))  # afterwards, so that a fatal one stays fatal
        return report


def _supplied_layout(parameter: Parameter, launch: Executable) -> Layout:
    assert parameter.layout
    if parameter.role in ("scratch", "constant"):
        return parameter.layout
    size = launch.workspace_bytes * launch.blocks if parameter.role == "workspace" else _LOCK_BYTES
    return Layout((size,), (1,), np.dtype(np.uint8))


def estimated_seconds(compiled: Compiled) -> float | None:
    """The driver's `Estimator`."""
    typical = {size.name: size.typical for size in compiled.sizes}
    try:
        return Program(compiled, compiled.options)._preset(typical).estimate().seconds
    except CompileError:
        raise
    except TileError:
        return None
