"""What each block issues, as streams of tasks in which whatever repeats is folded."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from ..._cpython import heavy
from ...ir.numerics import Array
from ..executable import Executable
from ..machine.log import Chunk
from ..machine.refs import memory_name
from ..machine.traffic import Traffic
from .points import Point, entry, mixed, squeezed
from .survey import Branch, Leaf, Node, Survey
from .tasks import CostModel, Repeat, Task, extents

Stream = list[Task | Repeat]
_PERIODS_TRIED = 24
_FEWEST_REPEATS = 4


@dataclass
class Workload:
    """`kinds` gives each block's place in `streams`, which has a stream for each of its cores."""

    streams: list[dict[int, Repeat]] = field(default_factory=list)
    kinds: list[int] = field(default_factory=list)
    counts: Counter[Task] = field(default_factory=Counter)
    peaks: Counter[str] = field(default_factory=Counter)

    @property
    def traffic(self) -> Traffic:
        traffic = Traffic(peaks=self.peaks)
        for task, count in self.counts.items():
            for path, size, transfers in task.moved:
                traffic.bytes[path] += size * count
                traffic.transfers[path] += transfers * count
        return traffic

    def edited(self, changed: Mapping[int, Task | None], first: Sequence[Task]) -> Workload:
        """`changed` replaces or drops each task, by its identity. Blocks start with `first`."""

        @cache
        def stretch(old: Repeat) -> Repeat:
            body = (stretch(x) if isinstance(x, Repeat) else changed[id(x)] for x in old.body)
            return Repeat(list(filter(None, body)), old.count)

        tasks = {id(task): task for task in (*first, *filter(None, changed.values()))}
        alike: dict[Task, Task] = {}  # later stages go by identity, so equal tasks must be one
        same = {key: alike.setdefault(task, task) for key, task in tasks.items()}
        changed = {key: task and same[id(task)] for key, task in changed.items()}
        opening = [same[id(task)] for task in first]
        counts = Counter(dict.fromkeys(opening, len(self.kinds)))
        for task, count in self.counts.items():
            if new := changed[id(task)]:
                counts[new] += count
        streams = [
            {
                core: Repeat([*(task for task in opening if task.core == core), stretch(stream)])
                for core, stream in cores.items()
            }
            for cores in self.streams
        ]
        return replace(self, streams=streams, counts=counts)


@dataclass
class _Keyed:
    """Points with equal keys issue the same tasks; `build` lists those of one point."""

    key: Any
    build: Callable[[Point], Stream]


class _Folder:
    def __init__(self, survey: Survey, cost_model: CostModel, workload: Workload) -> None:
        self._survey, self._cost_model, self._workload = survey, cost_model, workload
        self._numbers: dict[tuple[Task, ...], int] = {}

    def function(self) -> _Keyed:
        return self._joined([_settled(self._node(node)) for node in self._survey.tree()])

    def _sequence(self, nodes: Sequence[Node]) -> _Keyed:
        return self._joined([self._node(node) for node in nodes])

    def _joined(self, parts: list[_Keyed]) -> _Keyed:
        by_shape: dict[Point, Any] = defaultdict(np.uint64)
        for place, part in zip(_places(np.arange(len(parts))), parts):
            by_shape[np.shape(part.key)] = by_shape[np.shape(part.key)] + part.key * place
        key = np.asarray(sum(by_shape.values(), np.uint64()))
        built: dict[int, Stream] = {}

        def build(point: Point) -> Stream:
            own = int(entry(key, point))
            if own not in built:
                built[own] = [item for part in parts for item in part.build(point)]
            return built[own]

        return _Keyed(key, build)

    def _node(self, node: Node) -> _Keyed:
        if isinstance(node, Leaf):
            return self._leaf(node)
        if isinstance(node, Branch):
            yes, no = (self._sequence(side) for side in (*node.sides, [])[:2])
            return _Keyed(
                np.where(node.condition, yes.key, no.key),
                lambda point: (yes if entry(node.condition, point) else no).build(point),
            )
        body, scope = self._sequence(node.body), node.scope
        keys, counter = scope.ranked(body.key), scope.ranked(scope.counter())
        key = (mixed(keys) * np.where(counter < node.trips, _places(counter), np.uint64())).sum(0)

        def build(point: Point) -> Stream:
            own: Any = (slice(None), *(at * (n > 1) for at, n in zip(point, keys.shape[1:])))
            row = np.broadcast_to(keys[own], scope.shape[0])
            return [
                Repeat([x for at in range(start, stop) for x in body.build((at, *point))], count)
                for start, stop, count in _periods(row[: entry(node.trips, point)])
            ]

        return _Keyed(np.asarray(squeezed(key), np.uint64), build)

    def _leaf(self, leaf: Leaf) -> _Keyed:
        which, variants = self._survey.variants(leaf)
        streams = []
        for count, events, _ in variants:
            streams.append(tuple(filter(None, map(self._cost_model.task, events))))
            for task in streams[-1]:
                self._workload.counts[task] += count
            for event in events:
                for space, _, end, _ in extents(event):
                    memory = memory_name(space)
                    self._workload.peaks[memory] = max(self._workload.peaks[memory], end)
        numbers = [self._numbers.setdefault(stream, len(self._numbers)) for stream in streams]
        keys = mixed(np.array(numbers, np.uint64))
        return _Keyed(
            np.asarray(keys[which if len(set(numbers)) > 1 else 0]),
            lambda point: list(streams[entry(which, point)]),
        )


def _places(numbers: Array) -> Array:
    return mixed(numbers.astype(np.uint64)) | np.uint64(1)


def _settled(outermost: _Keyed) -> _Keyed:
    """Build each kind of block's stream now, so that the arrays behind it can go."""
    keys, examples = np.unique(outermost.key, return_index=True)
    streams = {key: outermost.build((at,)) for key, at in zip(keys.tolist(), examples.tolist())}
    own = outermost.key
    return _Keyed(own, lambda point: streams[int(entry(own, point))])


def _periods(keys: Array) -> Iterator[tuple[int, int, int]]:
    """Cut `keys` into pieces: where each one's first period starts and stops, and its count."""
    start, loose = 0, 0
    while start < len(keys):
        rest, period, count = keys[start:], 1, 1
        again = np.flatnonzero(rest[1 : len(rest) // _FEWEST_REPEATS + 1] == rest[0]) + 1
        for length in again[:_PERIODS_TRIED].tolist():
            differs = rest[length:] != rest[:-length]
            repeats = 1 + int(differs.argmax() if differs.any() else len(differs)) // length
            if repeats >= _FEWEST_REPEATS and repeats * length > period * count + length:
                period, count = length, repeats
            if len(rest) - period * count < period:
                break
        if count > 1:
            yield from [(loose, start, 1)] * (loose < start)
            yield start, start + period, count
            loose = start + period * count
        start += period * count
    yield from [(loose, start, 1)] * (loose < start)


@heavy
def surveyed(launch: Executable, surveys: Sequence[Survey], cost_model: CostModel) -> Workload:
    """The workload of a launch whose control flow does not depend on data."""
    workload = Workload()
    with np.errstate(all="ignore"):
        cores = {s.core: _Folder(s, cost_model, workload).function() for s in surveys}
    keys = np.array([np.broadcast_to(found.key, launch.blocks) for found in cores.values()])
    _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True, axis=1)
    workload.kinds = kinds.ravel().tolist()
    workload.streams = [
        {core: Repeat(found.build((block,))) for core, found in cores.items()}
        for block in examples.tolist()
    ]
    return workload


@heavy
def logged(launch: Executable, log: Sequence[Chunk], cost_model: CostModel) -> Workload:
    """The workload of a launch that has run."""
    workload = Workload()
    kinds: dict[tuple[int, ...], int] = {}
    for chunk in log:
        blocks: list[list[Task]] = [[] for _ in range(chunk.count)]
        for event in chunk.events:
            if task := cost_model.task(event):
                workload.counts[task] += event.lanes.count
                for lane in event.lanes.ids.tolist():
                    blocks[lane].append(task)
        for tasks in blocks:
            workload.kinds.append(kinds.setdefault(tuple(map(id, tasks)), len(kinds)))
            if len(kinds) > len(workload.streams):
                workload.streams.append(
                    {core: Repeat([t for t in tasks if t.core == core]) for core in launch.cores}
                )
    return workload


def tally(stream: Repeat, measure: Callable[[Task], tuple[Any, float]], known: Any) -> Counter[Any]:
    """The sum of `measure` over a stream, by its key. `known` remembers stretches already added."""
    if stream not in known:
        total: Counter[Any] = Counter()
        for item in stream.body:
            if isinstance(item, Repeat):
                total.update(tally(item, measure, known))
            else:
                key, amount = measure(item)
                total[key] += amount  # type: ignore[assignment]
        known[stream] = Counter({key: amount * stream.count for key, amount in total.items()})
    found: Counter[Any] = known[stream]
    return found
