"""Runs a launch without its data, apart from what decides its loops, branches and shapes.

A backward slice finds that part. It starts at each scalar load that steers, and follows buffers to
the instructions that write them, and so on to the arguments, across launches too:

    copy %lengths -> %t; vadd %t, 1 -> %t; %n = load %t[0]; for 0 to %n { ... }

needs the copy, the add and the argument `lengths`, and nothing in the loop. Every other
instruction is logged with its addresses, and moves nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..._cpython import heavy
from ...ir import abi, tile
from ...ir.core import Op, Value
from ...ir.effects import accesses
from ...ir.index import Expr, expr_of
from ...ir.ops import LOOPS, VIEWS, memory_of
from ..checks.findings import Findings
from ..executable import Executable
from ..interpreter import Machine
from ..machine.core import Core
from ..machine.log import Chunk, Instruction, Segment
from ..machine.state import Binding, Settings
from .slices import Slices, loaded

_PLACED = ("hivm.hir.pointer_cast", "memref.view")


@dataclass
class Need:
    """The instructions that must move data, and the arguments that they read, by position.

    `inputs` are those of the arguments that no earlier launch writes.
    """

    ops: set[Op] = field(default_factory=set)
    arguments: set[int] = field(default_factory=set)
    inputs: set[int] = field(default_factory=set)

    def add(self, other: Need) -> None:
        self.ops |= other.ops
        self.arguments |= other.arguments
        self.inputs |= other.inputs


@dataclass(frozen=True)
class _Access:
    op: Op
    buffer: Value
    launch: int
    slices: Slices
    order: int


class DataFlow:
    """Which instructions of a program feed which."""

    def __init__(self, launches: Sequence[Executable]) -> None:
        self._launches = launches
        self._slices = {f: Slices(x.module, f) for x in launches for f in x.functions.values()}
        self._writes: dict[str, list[_Access]] = defaultdict(list)
        self._reads: dict[Op, list[_Access]] = defaultdict(list)
        self._calls: dict[Op, Op] = {}  # for a load in a called function
        self._aliased = any(
            abi.SyncPolicy.of(f).manual or tile.SHARED_BUFFERS in f.attrs for f in self._slices
        )
        for number, launch in enumerate(launches):
            for function in dict.fromkeys(launch.functions.values()):
                for order, op in enumerate(function.body.walk()):
                    self._note(op, number, self._slices[function], order)

    def _note(self, op: Op, launch: int, slices: Slices, order: int) -> None:
        for view, writes in accesses(op):
            access = _Access(op, _buffer_of(view), launch, slices, order)
            if writes:
                self._writes[memory_of(view)].append(access)
            if not writes or op.name == "func.call" or "atomic_kind" in op.attrs:
                self._reads[op].append(access)
        for inner in slices.reached_from(op) if op.name == "func.call" else ():
            if inner.name == "memref.load":
                self._calls[inner] = op
                given = slices.feeding([inner["src"]])
                self._reads[inner] += [
                    _Access(op, _buffer_of(view), launch, slices, order)
                    for view in op.operands
                    if view.is_memref and view in given
                ]

    @cached_property
    def steering(self) -> dict[Op, Need]:
        """For each load that decides what is issued, what it takes to know its value."""
        return {op: self._need(op) for s in self._slices.values() for op in _loads(s.steering)}

    @cached_property
    def addressing(self) -> dict[Op, Need]:
        """Likewise, for each load that decides where a transfer lies."""
        return {op: self._need(op) for s in self._slices.values() for op in _loads(s.addressing)}

    def scalars(self) -> set[int]:
        """The scalar arguments that decide either."""
        return {
            at
            for function, slices in self._slices.items()
            for at, argument in enumerate(function.body.args)
            if not argument.is_memref and argument in slices.addressing
        }

    def placed_by(self, loads: set[Op]) -> set[Op]:
        """The instructions whose address in GM comes from one of `loads`."""
        found = set()
        for function, slices in self._slices.items() if loads else ():
            for op in function.body.walk():
                views = [view for view, _ in accesses(op) if memory_of(view) == "GM"]
                if loads.intersection(_loads(slices.feeding(views, in_memory=True))):
                    found.add(op)
        return found

    def _need(self, load: Op) -> Need:
        need, pending = Need(), [load]
        while pending:
            op = pending.pop()
            if op in need.ops:
                continue
            need.ops.add(op)
            slices = self._slices[_function_of(self._calls.get(op, op))]
            pending += _loads(slices.feeding(op.operands, on_chip=True, in_memory=True))
            for read in self._reads[op]:
                writers = self._writers(read)
                pending += [write.op for write in writers]
                if (at := _position(read.buffer)) is not None:
                    need.arguments.add(at)
                    if all(write.launch == read.launch for write in writers):
                        need.inputs.add(at)
        need.ops |= {self._calls[op] for op in need.ops if op in self._calls}
        return need

    def _writers(self, read: _Access) -> list[_Access]:
        buffer, writes = read.buffer, self._writes[memory_of(read.buffer)]
        if (at := _position(buffer)) is not None:
            earlier = (write for write in writes if write.launch <= read.launch)
            return [w for w in earlier if _position(w.buffer) == at or not _is_known(w.buffer)]
        writes = [w for w in writes if w.launch == read.launch and _position(w.buffer) is None]
        if self._aliased or not all(_is_known(x.buffer) for x in (read, *writes)):
            return writes
        own = [write for write in writes if write.buffer is buffer and _reaches(write, read)]
        if any(write.order < read.order for write in own):
            return own
        # Another core fills it, or an earlier stage of a pipelined loop.
        return [write for write in writes if _place(write.buffer) == _place(buffer)]


def _loads(values: Iterable[Value]) -> Iterator[Op]:
    return filter(None, (loaded([value]) for value in values))


def _function_of(op: Op) -> Op:
    return next(outer for outer in op.ancestors() if outer.name == "func.func")


def _buffer_of(view: Value) -> Value:
    """The planned buffer or the argument that `view` is a part of."""
    while not view.defined_by(*_PLACED) and (op := view.defined_by(*VIEWS, "hivm.hir.bitcast")):
        view = op["src"]
    if (op := view.defined_by("memref.view")) and not _is_workspace(op["src"]):
        return _buffer_of(op["src"])
    return view


def _position(buffer: Value) -> int | None:
    is_argument = buffer.op is None and buffer.block.op.name == "func.func"
    return buffer.block.args.index(buffer) if is_argument else None


def _is_workspace(value: Value) -> bool:
    at = _position(value)
    return at is not None and abi.role_of(abi.argument_attrs(value.block.op)[at]) == "workspace"


def _is_known(buffer: Value) -> bool:
    """It is not, if a loop carries it or a branch chooses it."""
    return _position(buffer) is not None or buffer.defined_by(*_PLACED) is not None


def _place(buffer: Value) -> tuple[Any, ...]:
    """Equal for all the names of one buffer: its type, and the address of its first slot."""
    assert buffer.op
    address = expr_of(buffer.op["shift" if buffer.op.name == "memref.view" else "addresses"])
    return buffer.type, address.constant if isinstance(address, Expr) else address


def _reaches(write: _Access, read: _Access) -> bool:
    """A later write only does if a loop repeats both while the buffer lives."""
    loops = (op for op in read.op.ancestors() if op.name in LOOPS and not op.contains(read.buffer))
    return write.order < read.order or any(loop in write.op.ancestors() for loop in loops)


class _SteeredMachine(Machine):
    """Each instruction sees a binding with memory or one without."""

    def __init__(self, launch: Executable, binding: Binding, needed: set[Op]) -> None:
        super().__init__(launch, binding, Settings(Findings(False), forwarding=False))
        self._needed, self._bindings = needed, (replace(binding, memory=None), binding)

    def issue(self, core: Core, instruction: Instruction, operands: list[Any]) -> Any:
        self.binding = self._bindings[instruction.op in self._needed]
        return super().issue(core, instruction, operands)

    def depends_on_data(self, op: Op) -> None:
        self.binding = self._bindings[op in self._needed]  # threads issue no instructions
        super().depends_on_data(op)


@heavy
def steered_log(launch: Executable, binding: Binding, needed: set[Op]) -> list[Chunk]:
    chunks: list[Chunk] = []

    def keep(segment: Segment) -> bool:
        chunks.extend([segment.chunk] * segment.last)
        return False  # the chunk must hold on to its events

    _SteeredMachine(launch, binding, needed).run(keep)
    return chunks
