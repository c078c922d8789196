"""The changes that are most likely to make a launch faster.

Each rule looks for one pattern in what the launch issues. Where it can, it then edits those tasks
as the change would, and has the time model price the result.
"""

from __future__ import annotations

import linecache
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from ...errors import Location
from ...ir.core import Op, Value
from ...ir.effects import accesses
from ...ir.ops import LOOPS
from ...ir.shapes import placement_of, root_of
from ..timing.bottleneck import MOSTLY, duration
from ..timing.launch import LaunchTime
from ..timing.tasks import Burst, Task
from .buffers import Buffer, buffers_of
from .call import Call, Trial
from .lines import authors_line, lines_of, spelled_place
from .timeline import Timeline, flows, task_name, timelines

_MOST_ADVICE = 4
_LEAST_GAIN = 0.03  # of the report's time
_LARGE_SHARE = 0.25  # of a launch's time, for advice that cannot be priced
_NEARLY_ALL = 0.9
_SAMPLED_TASKS = 200
_MANY_TRANSFERS = 8  # on each core
_FULL = 0.95
_GRID = re.compile(r"\b(grid|Kernel|program_id)\(")


@dataclass(frozen=True)
class Advice:
    """`gain` is the seconds saved, where the change could be priced. `basis` says how:
    "compiled", "modelled", or "bound" for the most that it could be."""

    kind: str
    text: str
    location: Location
    gain: float | None = None
    basis: str | None = None

    def to_dict(self, seconds: float) -> dict[str, Any]:
        """For a report of so many `seconds`."""
        text = self.text
        if self.gain:
            how = "at most" if self.basis == "bound" else "about"
            text += f" That saves {how} {duration(self.gain)}, or {self.gain / seconds:.0%}."
        figures = {"gain_seconds": self.gain, "basis": self.basis}
        return {"kind": self.kind, "message": text, **spelled_place(self.location), **figures}


_KNOWN: WeakKeyDictionary[LaunchTime, list[Advice]] = WeakKeyDictionary()


def advice_for(times: Sequence[LaunchTime], call: Call) -> list[Advice]:
    """The best first, and then what could not be priced."""
    # Where the compiler chose the tiles, only the arrays are the author's to change.
    rules = (_unaligned_rows,) if call.tiling else _RULES
    seconds, found = sum(time.seconds for time in times), []
    for time in times:
        if time.seconds - time.start_seconds > _LEAST_GAIN * seconds:
            if time not in _KNOWN:
                _KNOWN[time] = [advice for rule in rules for advice in rule(time)]
            found += _KNOWN[time]
    worthwhile = [a for a in found if a.gain is None or a.gain >= _LEAST_GAIN * seconds]
    return sorted(worthwhile, key=lambda advice: -(advice.gain or 0))[:_MOST_ADVICE]


def tried_advice(trials: Iterable[Trial], seconds: float) -> list[Advice]:
    """The tile sizes that were faster than a report of so many `seconds`, the best first."""
    return [
        Advice(
            "tile size",
            f"Set {trial.constant}={trial.value}. Compiled so, it takes {duration(trial.seconds)}.",
            trial.location,
            seconds - trial.seconds,
            "compiled",
        )
        for trial in sorted(trials, key=lambda trial: trial.seconds)
        if seconds - trial.seconds >= _LEAST_GAIN * seconds
    ]


def _transfers(time: LaunchTime) -> dict[Task, Burst]:
    """To and from the author's arrays."""
    arrays = time.array_bytes
    return {t: t.burst for t in time.workload.counts if t.burst and t.burst.space in arrays}


def _payload(task: Task) -> int:
    return sum(size for _, size, _ in task.moved)


def _costliest(time: LaunchTime, tasks: Iterable[Task]) -> Task:
    return max(tasks, key=lambda t: time.workload.counts[t] * time.schedule.prices[id(t)][0])


def _likewise(first: Task, tasks: Iterable[Task]) -> str:
    own = authors_line(first.op.loc).line
    others = sorted({authors_line(task.op.loc).line for task in tasks} - {own})
    lines = f"line{'s' * (len(others) > 1)} {', '.join(map(str, others))}"
    return f" Likewise on {lines}." if others else ""


def _gain(time: LaunchTime, changed: dict[Task, Task | None], first: Sequence[Task] = ()) -> float:
    return time.seconds - time.edited(lambda task: changed.get(task, task), first).seconds


def _short_rows(time: LaunchTime) -> Iterator[Advice]:
    line, transfers = time.costs.line_bytes, _transfers(time)
    short = {t: burst for t, burst in transfers.items() if burst.pitch and burst.run < line}
    if short:
        worst = _costliest(time, short)
        text = (
            f"`{time.array_bytes[short[worst].space][0]}` moves in rows of "
            f"{short[worst].run} bytes, and each has a fixed cost. Widen the tile's last axis to "
            f"{line} bytes."
        )
        wide: dict[Task, Task | None] = {
            t: t._replace(cycles=t.cycles * burst.run / line, burst=burst._replace(run=line))
            for t, burst in short.items()
        }
        text += _likewise(worst, short)
        yield Advice("short rows", text, authors_line(worst.op.loc), _gain(time, wide), "modelled")


def _small_transfers(time: LaunchTime) -> Iterator[Advice]:
    line, counts, transfers = time.costs.line_bytes, time.workload.counts, _transfers(time)
    small = {t: burst for t, burst in transfers.items() if not burst.pitch and burst.run < line}
    cycles = sum(counts[task] * sum(time.schedule.prices[id(task)]) for task in small)
    slots = len(time.schedule.slots)
    many = sum(counts[task] for task in small) >= _MANY_TRANSFERS * slots
    if many and cycles / time.hertz / slots >= _LARGE_SHARE * time.seconds:
        worst = _costliest(time, small)
        text = (
            f"`{time.array_bytes[small[worst].space][0]}` moves {small[worst].run} bytes at a "
            "time, and each transfer has a fixed cost. Move more with each: use a larger tile."
        )
        text += _likewise(worst, small)
        gain = _gain(time, dict.fromkeys(small))
        yield Advice("small transfers", text, authors_line(worst.op.loc), gain, "bound")


def _unaligned_rows(time: LaunchTime) -> Iterator[Advice]:
    line = time.costs.line_bytes
    askew = {t: b for t, b in _transfers(time).items() if b.pitch % line and b.size > _payload(t)}
    if askew:
        worst = _costliest(time, askew)
        burst = askew[worst]
        text = (
            f"The rows of `{time.array_bytes[burst.space][0]}` are {burst.pitch:,} bytes apart, so "
            f"they straddle lines of {line} bytes, and {burst.size / _payload(worst) - 1:.0%} more "
            f"is moved. Pad them to {-(-burst.pitch // line) * line:,} bytes."
        )
        text += _likewise(worst, askew)
        gain = _gain(
            time, {t: t._replace(burst=b._replace(size=_payload(t))) for t, b in askew.items()}
        )
        yield Advice("unaligned rows", text, authors_line(worst.op.loc), gain, "modelled")


def _repeated_loads(time: LaunchTime) -> Iterator[Advice]:
    """Only of arrays that the launch does not write, since those cannot have changed."""
    transfers, counts = _transfers(time), time.workload.counts
    stored = {burst.space for burst in transfers.values() if burst.writes}
    loaded: dict[int, Counter[Op]] = defaultdict(Counter)
    for task, burst in transfers.items():
        if burst.space not in stored:
            loaded[burst.space][task.op] += _payload(task) * counts[task]
    if not loaded:
        return
    space = max(loaded, key=lambda at: loaded[at].total() - time.array_bytes[at][1])
    (name, size), by_op = time.array_bytes[space], loaded[space]
    whole = [op for op in by_op if by_op[op] >= _NEARLY_ALL * size]
    if len(whole) > 1:
        first, *again = sorted(whole, key=lambda op: authors_line(op.loc).line)
        text = (
            f"This loads `{name}` again: line {authors_line(first.loc).line} has loaded it. "
            "Keep that tile in a variable, and use it here."
        )
        gain = _gain(time, {task: None for task in transfers if task.op in again})
        yield Advice("loaded twice", text, authors_line(again[0].loc), gain, "modelled")
    elif (times := by_op.total() / max(size, 1)) >= 2 * _NEARLY_ALL:
        text = (
            f"`{name}` is loaded {times:,.0f} times over. Halve that: use each of its tiles for "
            "twice the work, or load it outside the loop."
        )
        halved = {
            t: t._replace(cycles=t.cycles / 2, burst=burst._replace(size=burst.size / 2))
            for t, burst in transfers.items()
            if burst.space == space
        }
        other = time.edited(lambda task: halved.get(task, task))
        for task in halved.values():  # each byte must still come from HBM once
            other.misses[task] = max(other.misses[task], min(2 / times, 1))
        location = authors_line(by_op.most_common(1)[0][0].loc)
        yield Advice("loaded twice", text, location, time.seconds - other.seconds, "modelled")


def _idle_cores(time: LaunchTime) -> Iterator[Advice]:
    launch, schedule = time.launch, time.schedule
    lengths = [sum(schedule.lengths[kind] for kind, _ in blocks) for blocks in schedule.slots]
    used = sum(lengths) / (time.resident * max(lengths)) if max(lengths) else 1
    if used < MOSTLY:
        cores = f"{time.resident} cores"
        fact = (
            f"Only {launch.blocks} of the {cores} {'has' if launch.blocks == 1 else 'have'} work."
            if launch.blocks < time.resident
            else f"The {cores} have uneven work: on average, {used:.0%} of the longest's."
        )
        working = time.seconds - time.start_seconds
        # However small a block is, it waits for one load and one store.
        trips = [(b.writes, schedule.prices[id(t)][1]) for t, b in _transfers(time).items()]
        fixed = sum(dict(sorted(trips, reverse=True)).values()) / time.hertz
        gain = working - max(fixed + (working - fixed) * used, sum(time.memory_seconds.values()))
        text = f"{fact} Cut the grid into more blocks."
        yield Advice("idle cores", text, _grid_line(time), gain, "bound")


def _grid_line(time: LaunchTime) -> Location:
    """No op is left of the grid, so this looks in the source above the launch's first transfer."""
    top = time.launch.entry.loc
    places = (authors_line(task.op.loc) for task in time.workload.counts if task.moved)
    first = min((place.line for place in places if place.file == top.file), default=top.line)
    for number in range(first, top.line, -1):
        if _GRID.search(linecache.getline(top.file, number)):
            return Location(top.file, number)
    return top


def _scalar_work(time: LaunchTime) -> Iterator[Advice]:
    working = time.seconds - time.start_seconds
    if time.busy["S"] >= MOSTLY * working:
        line = max(lines_of([time]), key=lambda line: line.busy.get("S", 0))
        text = (
            f"The scalar unit spends {duration(line.busy['S'])} here, one element or instruction "
            "at a time. Work on whole tiles instead."
        )
        yield Advice("scalar work", text, line.location)


def _takes_turns(time: LaunchTime) -> bool:
    """Whether neither one unit nor the memory fills the time."""
    filled = max(*time.busy.values(), sum(time.memory_seconds.values()))
    return filled < _FULL * (time.seconds - time.start_seconds)


def _single_buffers(time: LaunchTime) -> Iterator[Advice]:
    """A second slot lets a writer run one round ahead, as if its flag had been set once more."""
    if not _takes_turns(time):
        return
    counts, buffers = time.workload.counts, buffers_of(time.launch)
    sets = {task.flag: task for task in counts if task.kind == "set"}
    units = {task.op: task.unit for task in counts if not task.kind}
    readers = {(root_of(v), units[op]) for op in units for v, writes in accesses(op) if not writes}
    single: dict[Buffer, Op] = {}
    credits: dict[Task, None] = {}
    for wait in (task for task in counts if task.kind == "wait" and task.flag in sets):
        for op, view in _written_after(wait, units):
            root = root_of(view)
            stays = isinstance(placement_of(view).offset, int) and root in buffers
            if stays and buffers[root].slots == 1 and (root, sets[wait.flag].unit) in readers:
                single.setdefault(buffers[root], op)
                credits[sets[wait.flag]] = None
    if single:
        first = max(single, key=lambda buffer: buffer.size)
        names = list(dict.fromkeys(f"`{buffer.name}`" for buffer in (first, *single)))
        fits, writer = _have_room(time, single, buffers.values()), single[first]
        text = (
            f"{names[0]} has one slot in {first.memory}, so {units[writer]} cannot fill it again "
            f"until it has been read. {_doubling(first, fits)}"
            + f" Likewise {', '.join(names[1:])}."
            * (len(names) > 1)
        )
        gain, basis = _gain(time, {}, list(credits)), "modelled" if fits else "bound"
        yield Advice("single buffer", text, authors_line(writer.loc), gain, basis)


def _written_after(wait: Task, units: dict[Op, str]) -> Iterator[tuple[Op, Value]]:
    """What the waiting pipe writes in the loop, until it hands its work on with a flag."""
    loop = next((op for op in wait.op.ancestors() if op.name in LOOPS), None)
    if loop is None:
        return
    ops, wrote = loop.walk(), False
    at = ops.index(wait.op)
    for op in ops[at:] + ops[:at]:
        if units.get(op) == wait.unit:
            wrote = True
            yield from ((op, view) for view, writes in accesses(op) if writes)
        elif (
            wrote and op.name == "hivm.hir.set_flag" and op.case("set_pipe") == f"PIPE_{wait.unit}"
        ):
            return


def _have_room(time: LaunchTime, single: Collection[Buffer], buffers: Collection[Buffer]) -> bool:
    for memory in {buffer.memory for buffer in single}:
        used = max(b.address + b.size * b.slots for b in buffers if b.memory == memory)
        if (
            used + sum(b.size for b in single if b.memory == memory)
            > time.launch.chip.capacity[memory]
        ):
            return False
    return True


def _doubling(buffer: Buffer, fits: bool) -> str:
    if buffer.is_by_hand:
        cure = "Give it two slots that take turns; if you set its flags, a flag for each."
        return cure if fits else f"{cure} Make the tiles smaller, to have room."
    if fits:
        return "Give it two: leave `multibuffer` on, and pin it, if at all, with `buffers=2`."
    return "Two do not fit: make the tiles smaller."


def _long_wait(time: LaunchTime) -> Iterator[Advice]:
    """The one flag or barrier that holds up the busiest unit that ever waits."""
    working = time.seconds - time.start_seconds
    if not _takes_turns(time) or max(time.busy.values()) >= MOSTLY * working:
        return
    (timeline,) = timelines(time, [time.schedule.last_slot], _SAMPLED_TASKS)
    for unit in sorted(time.busy, key=time.busy.__getitem__, reverse=True):
        if stalls := _stalls(timeline, unit):
            break
    else:
        return
    wait = max(stalls, key=lambda task: sum(stalls[task]))
    sampled = max(span.end for span in timeline.spans)
    share = sum(stalls[wait]) / (sampled - time.start_seconds)
    if share < _LARGE_SHARE or (share := share * working / time.seconds) < _LARGE_SHARE / 2:
        return
    fact = f"{unit} is idle here for about {share:.0%} of the time, waiting for {task_name(wait)}"
    location = wait.op.loc
    if flow := next((flow for flow in flows(timeline.spans) if flow.wait.op is wait.op), None):
        before, location = flow.before.task, flow.after.task.op.loc
        fact += f", which follows {task_name(before)} on line {authors_line(before.op.loc).line}"
    advice = Advice("long wait", fact, authors_line(location))
    if wait.kind == "barrier":
        cure = "Put flags between just the pipes that share a buffer in its place."
        gain = _gain(time, {task: None for task in time.workload.counts if task.op is wait.op})
        advice = replace(advice, gain=gain, basis="bound")
    elif len(stalls[wait]) > 1:
        cure = "Wait less often, with larger tiles; or start what it waits for a step ahead."
    else:
        cure = "Walk the tile in a few steps, so that the pipes can work on different ones."
        hidden = sum(time.busy.values()) - max(time.busy.values())
        advice = replace(advice, gain=hidden, basis="bound")
    yield replace(advice, text=f"{fact}. {cure}")


def _stalls(timeline: Timeline, unit: str) -> dict[Task, list[float]]:
    """For each op and core that waits, how long `unit` was idle during each of its waits."""
    own = [span for span in timeline.work if span.task.unit == unit]
    first: dict[tuple[Op, int], Task] = {}  # an op's flag may change from round to round
    stalls: dict[Task, list[float]] = defaultdict(list)
    for task, start, end in timeline.waits:
        if task.unit in (unit, "S", "ALL") and (
            work := [s for s in own if s.task.core == task.core]
        ):
            busy = sum(max(min(end, span.end) - max(start, span.start), 0) for span in work)
            stalls[first.setdefault((task.op, task.core), task)].append(end - start - busy)
    return stalls


_RULES: tuple[Callable[[LaunchTime], Iterator[Advice]], ...] = (
    _short_rows,
    _unaligned_rows,
    _repeated_loads,
    _idle_cores,
    _single_buffers,
    _small_transfers,
    _scalar_work,
    _long_wait,
)
