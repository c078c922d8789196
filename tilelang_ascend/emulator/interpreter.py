"""Runs one launch: chunk by chunk of blocks, with the cores of a chunk as coroutines."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any

import numpy as np

from ..errors import SyncError
from ..ir import tile
from ..ir.core import Op
from ..ir.numerics import Array
from ..target.launch import CORE_NAMES
from .checks.accesses import Catalogue
from .checks.bounds import check_access, is_sound
from .checks.non_finite import NonFinite
from .checks.overruns import move_what_is_inside
from .checks.taint import Taint
from .checks.unwritten import Unwritten
from .executable import Executable
from .machine.core import Core
from .machine.counters import Counters
from .machine.forms import signature
from .machine.log import NO_TURN, Chunk, Event, Instruction, Segment, Tails
from .machine.memory import Memories, execute
from .machine.progress import Progress
from .machine.refs import Access, BlockBatch, Matrix, Ref
from .machine.state import LANES, Binding, Settings
from .machine.tails import LEAST_LENGTHS, can_be_masked, masked_axes, resized
from .ops.flags import BARRIER_ID
from .replay.forwarding import Forwarder
from .replay.tape import Tape
from .replay.tiles import EXACT

SEGMENT_EVENTS = 2**15
_MOST_KNOWN = 2**15

Reader = Callable[[Segment], bool]  # returns false if it needs a longer segment


class Stuck(SyncError):
    """No core can go on. Lanes that run in step can cause this on their own."""


def lanes_of(launch: Executable) -> int:
    return min(launch.blocks, max(LANES, launch.resident if launch.grid_barrier else 0))


class Machine:
    """`written` names the arguments that the launch may change; by default, all."""

    def __init__(
        self,
        launch: Executable,
        binding: Binding,
        settings: Settings,
        written: Set[int] | None = None,
    ) -> None:
        self.launch: Executable = launch
        self.binding, self.settings = binding, settings
        self.lanes = lanes_of(launch)
        self._memories = Memories(binding.memory or {}, launch.chip.capacity, self.lanes)
        forwarding = settings.forwarding and not settings.nan_check and binding.memory is not None
        self.tape = Tape(self._memories, recording=forwarding)
        slices = dict.fromkeys(binding.temporary, launch.workspace_bytes)
        self.written = {*(binding.sizes if written is None else written), *slices}
        self.forwarder = Forwarder(self.tape, self.written, slices) if forwarding else None
        self.progress = Progress(launch.name)
        self.marks: Taint | None = Unwritten(self) if settings.marks else None
        if settings.nan_check:
            self.marks = NonFinite(self, settings.nan_check)
        unwritten = {space for space, gaps in settings.blank.items() if len(gaps)}
        self.catalogue = Catalogue(binding.names, self.written | unwritten)
        self.chunk: Chunk = Chunk(0, 0, launch.cores)
        self.counters = Counters(0, launch.cores)
        self.scalar_marks: list[Any] = []
        self.loaded_marks: Any = 0
        self.checked: set[Any] = set()
        self.known: dict[Any, Event] = {}  # events that have no free parts, and were checked
        self._reader: Reader | None = None
        self._passed_on, self._due = 0, SEGMENT_EVENTS

    @property
    def position(self) -> int:
        """How many events the launch has logged."""
        return self._passed_on + len(self.chunk.events)

    def pass_on_log(self, last: bool = False) -> None:
        """Give the log to its reader if it has grown long, or if it is a chunk's `last` part."""
        chunk = self.chunk
        if (len(chunk.events) < self._due and not last) or not self._reader:
            return
        reader, self._reader = self._reader, None  # if it raises, it gets nothing more
        if reader(Segment(chunk, self._passed_on, last)):
            self._passed_on, self._due, chunk.events = self.position, SEGMENT_EVENTS, []
        else:
            self._due *= 2
        self._reader = reader
        if last or len(self.known) + len(self.checked) > _MOST_KNOWN:
            self.known.clear()
            self.checked.clear()

    @property
    def memories(self) -> Memories:
        """The bytes, for code that works on them itself. The launch then stays on bytes."""
        if self.forwarder:
            self.forwarder.settle()
            self.forwarder = None
            self.tape.abandon()
        return self._memories

    def peek(self, operand: Any, lanes: BlockBatch) -> Any:
        """What an input of an event holds now."""
        if not isinstance(operand, Access | Matrix):
            return operand
        if self.forwarder and operand.count:
            return self.forwarder.read(operand, lanes).form(EXACT).value
        return self._memories.read(operand, lanes)

    def advance(self, share: float) -> None:
        """Say how much of the current chunk is done."""
        if self.binding.memory is not None:
            self.progress.update((self.chunk.first + share * self.chunk.count) / self.launch.blocks)

    def run(self, reader: Reader) -> None:
        launch = self.launch
        if launch.grid_barrier and launch.blocks > launch.resident:
            raise SyncError(
                f"deadlock: this barrier waits for all {launch.blocks} blocks, but "
                f"{launch.chip.name} runs {launch.resident} at a time and none can end. "
                f"Launch at most {launch.resident}.",
                launch.grid_barrier.loc,
            )
        self._reader = reader
        for first in range(0, launch.blocks, self.lanes or 1):
            self.chunk = Chunk(first, min(self.lanes, launch.blocks - first), launch.cores)
            self.counters = Counters(self.chunk.count, launch.cores)
            if self.marks:
                self.marks.reset()
            self.advance(0)
            with np.errstate(all="ignore"):
                if self.forwarder:
                    self.forwarder.begin_chunk(first)
                self._run_chunk()
            self.chunk.finished = True
            self.pass_on_log(last=True)

    def _run_chunk(self) -> None:
        running, ids, batch = {}, np.arange(self.chunk.count), self.settings.batch
        for lanes in (BlockBatch(ids[at : at + batch]) for at in ids[::batch]):
            for index in self.launch.cores:
                decoded = self.launch.decoded(index, self.marks is not None)
                core = Core(self, index, lanes, list(decoded.initial))
                for slot, value in zip(decoded.parameters, self.binding.values):
                    core.values[slot] = value
                running[core] = decoded.steps.run(core)
        while running:
            before = self.position, len(running)
            for core, steps in list(running.items()):
                if next(steps, True):
                    del running[core]
            if running and before == (self.position, len(running)):
                raise self._deadlock([core.waiting for core in running if core.waiting])

    def _deadlock(self, waits: list[Event]) -> Stuck:
        distinct = {(event.core, event.instruction): event for event in reversed(waits)}
        events = sorted(distinct.values(), key=lambda event: event.core)
        lines = [
            f"{CORE_NAMES[e.core]} of block {self.chunk.first + e.lanes.first} waits for "
            + (
                "every block to reach a barrier"
                if e.ins[0] == BARRIER_ID
                else f"cross-core flag {e.ins[0]}"
            )
            for e in events
        ]
        advice = "Each wait needs a set before it, and the Cube needs one from both Vector cores."
        return Stuck(
            f"deadlock: {'; '.join(lines)}; and no core is left to answer. {advice}",
            *dict.fromkeys(event.instruction.op.loc for event in events),
        )

    def block_numbers(self, lanes: BlockBatch) -> Any:
        return self.chunk.first + (lanes.first if lanes.count == 1 else lanes.ids)

    def depends_on_data(self, op: Op) -> None:
        if op.name != "memref.load":  # the tape checks what those give
            self.tape.abandon()

    def require_written(self, core: Core, slot: int, op: Op, what: str) -> None:
        if self.marks:
            self.marks.steers(core.own(core.values[slot + 1]), op, what)

    def issue(self, core: Core, instruction: Instruction, operands: list[Any]) -> Any:
        key, whole = signature(operands)
        name = instruction, core.index, core.lanes, key
        if not whole or (event := self.known.get(name)) is None:
            event = _bound(core, instruction, operands, key)
            inside = check_access(self, event, operands)
            if inside is not None:
                move_what_is_inside(self, event, ~inside)
                return self._issue_inside(core, instruction, operands, inside)
            if whole:
                self.known[name] = event
        if core.issued is not None:
            core.issued.append((event, self.position))
        if self.settings.stores:
            self._keep_values(event, core)
        self.chunk.events.append(event)
        if self.binding.memory is None:
            return None
        if self.marks:
            self.marks.follow(event, [core.own(mark) for mark in self.scalar_marks])
        return self.perform(event) if instruction.compute else None

    def issue_masked(
        self, core: Core, instruction: Instruction, operands: list[Any], varying: Array
    ) -> bool:
        """Issues it once for lanes that differ in the size `varying`, or returns false.

        What passes the checks at the two longest sizes passes them at any. All else, and so every
        finding, is left to events of one size.
        """
        lengths = core.own(varying).tolist()
        if len(set(lengths)) < LEAST_LENGTHS or min(lengths) <= 0:
            return False
        watched = self.marks or self.settings.stores or core.issued is not None
        if watched or not self.forwarder or not can_be_masked(instruction, operands):
            return False
        longest = max(lengths)
        own = list(map(core.own, resized(operands, varying, longest)))
        event = _bound(core, instruction, own, signature(own)[0])
        if not event.outs or not is_sound(self, event, own):
            return False
        assert event.form
        places = tuple(n is varying for x in operands if type(x) is Ref for n in x.sizes)
        if places not in event.form.masks:
            own = list(map(core.own, resized(operands, varying, longest - 1)))
            shorter = _bound(core, instruction, own, signature(own)[0])
            sound = is_sound(self, shorter, own)
            event.form.masks[places] = masked_axes(event, shorter) if sound else None
        if (axes := event.form.masks[places]) is None:
            return False
        event = event._replace(tails=Tails(lengths, longest, axes))
        self.chunk.events.append(event)
        self.perform(event)
        return True

    def _keep_values(self, event: Event, core: Core) -> None:
        """Of a store that other blocks or threads may make too."""
        instruction, stores = event.instruction, self.settings.stores
        if len(event.outs) == 1 and type(to := event.outs[0]) is Access and to.element.bits >= 8:
            shared = type(to.space) is int or core.issued is not None
            if stores and shared and instruction.compute and not instruction.atomic:
                values = instruction.compute(*(self.peek(x, event.lanes) for x in event.ins))
                values = values[0] if type(values) is tuple else values
                stores.add_tile(self.position, self.chunk.first, event.lanes, to, values)

    def _issue_inside(
        self, core: Core, instruction: Instruction, operands: list[Any], inside: Array
    ) -> Any:
        """Going on after a warning: lanes that would leave their memory do nothing."""
        if not inside.any():
            return None
        narrowed = Core(self, core.index, core.lanes, [])
        narrowed.turn, narrowed.issued = core.turn, core.issued
        narrowed.activate(np.flatnonzero(inside))
        self.scalar_marks = [core.own(mark) for mark in self.scalar_marks]
        found = self.issue(narrowed, instruction, [narrowed.own(value) for value in operands])
        return narrowed.widen(found) if instruction.op.name == "memref.load" else None

    def perform(self, event: Event) -> Any:
        result = self.forwarder.perform(event) if self.forwarder else execute(self._memories, event)
        if event.instruction.kind == "print":
            self.tape.abandon()
            self._print(event, result)
        return result

    def _print(self, event: Event, values: Array) -> None:
        attrs = event.instruction.op.attrs
        for at in range(event.lanes.count):
            value = "" if tile.TEXT_ONLY in attrs else str(values[at] if values.ndim else values)
            self.settings.printed.append(" ".join(filter(None, [attrs.get("prefix", ""), value])))


def _bound(core: Core, instruction: Instruction, operands: list[Any], key: Any) -> Event:
    assert instruction.bind
    ins, outs = instruction.bind(*operands)
    form = instruction.form(ins, outs, key)
    starts, turn = (form.starts(ins, outs), core.turn) if form.free else ((), NO_TURN)
    return Event(instruction, core.index, core.lanes, ins, outs, form, starts, turn)
