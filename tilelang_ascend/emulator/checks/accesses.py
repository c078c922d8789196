"""The accesses of a log as a table, with a column of numbers for each."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ...ir.numerics import Array
from ..machine.forms import STAGED, Form, Pattern
from ..machine.log import Event, Instruction
from ..machine.refs import Space, memory_name
from .footprints import expand

SPACE_SHIFT = 40  # an address holds the number of its memory above the byte
# The rows of a table. BLOCK is the block as launched, and TURN counts the logical blocks that it
# loops over. EVENT is the position in the launch's log, and CLOCK a row of an array of clocks.
START, PATTERN, KIND, INSTRUCTION, TURN, UNIT, IN_ORDER, EVENT, BLOCK, TIME, CLOCK = range(11)
ROWS = CLOCK + 1

_T = TypeVar("_T", bound=Hashable)


class Numbering(Generic[_T]):
    def __init__(self) -> None:
        self.items: list[_T] = []
        self._numbers: dict[_T, int] = {}

    def __call__(self, item: _T) -> int:
        number = self._numbers.setdefault(item, len(self.items))
        if number == len(self.items):
            self.items.append(item)
        return number


class Listed(NamedTuple):
    """Accesses before a lane is chosen. Lane `l` adds `shifts[line[i], l]` to access `i`'s start,
    and under a mask `shapes[line[i], l]` to its pattern. `present` says which lanes run the event
    of each line, and `owner` has an access of each."""

    table: Array
    line: Array
    shifts: Array
    shapes: Array
    present: Array
    owner: Array


class Catalogue:
    """Numbers what the tables of one launch refer to. Only `watched` arguments are listed."""

    def __init__(self, names: Mapping[int, str], watched: set[int]) -> None:
        self.names, self.watched = names, watched
        self.spaces, self.patterns = Numbering[Space](), Numbering[Pattern]()
        self.instructions = Numbering[Instruction]()
        self._forms: dict[Form, list[tuple[int, ...]]] = {}
        self._shorter: dict[tuple[int, int], dict[int, int]] = {}

    def base(self, space: Space) -> int:
        return self.spaces(space) << SPACE_SHIFT

    def among(self, starts: Array, spaces: Sequence[Space]) -> Array:
        """Whether each address is in one of `spaces`."""
        chosen = np.array([space in spaces for space in self.spaces.items], np.bool_)
        return np.asarray(chosen[starts + (1 << SPACE_SHIFT - 1) >> SPACE_SHIFT])

    def describe(self, low: int, high: int) -> str:
        """The bytes from the address `low`, up to `high`."""
        number, first = divmod(low, 1 << SPACE_SHIFT)
        space = self.spaces.items[number]
        owner = f"`{self.names[space]}`" if isinstance(space, int) else memory_name(space)
        return f"bytes {first:,} to {first + high - low - 1:,} of {owner}"

    def listed(self, events: Sequence[Event], lanes: int) -> Listed:
        """`EVENT` holds positions in `events`. Units, blocks and clocks are left to the caller."""
        rows: list[tuple[int, ...]] = []
        owners, moving, masked = [0], [], []
        for number, event in enumerate(events):
            if event.form is None:
                continue
            if (parts := self._forms.get(event.form)) is None:
                parts = self._forms[event.form] = self._parts(event.form, event.instruction)
            for start, pattern, kind, instruction, free, operand in parts:
                line, shift = 0, event.starts[free] if free >= 0 else 0
                if type(shift) is np.ndarray:
                    moving.append((line := len(owners), event.lanes.ids, shift))
                else:
                    start += shift
                if event.tails and (axis := event.tails.axes[operand]) is not None:
                    shapes = self._shortened(pattern, axis, event.tails.lengths)
                    masked.append((line := len(owners), event.lanes.ids, shapes))
                if line:
                    owners.append(len(rows))
                rows.append((start, pattern, kind, instruction, event.turn, number, line))
        found = np.array(rows, np.int64).reshape(-1, 7).T
        table = np.zeros((ROWS, len(rows)), np.int64)
        table[[START, PATTERN, KIND, INSTRUCTION, TURN, EVENT]] = found[:6]
        shifts, shapes_by_lane = np.zeros((2, len(owners), lanes), np.int64)
        present = np.zeros(shifts.shape, np.bool_)
        for entries, target in ((moving, shifts), (masked, shapes_by_lane)):
            if entries:
                lines, ids, values = zip(*entries)
                places = np.repeat(lines, list(map(len, ids))), np.concatenate(ids)
                target[places], present[places] = np.concatenate(values), True
        return Listed(table, found[6], shifts, shapes_by_lane, present, np.array(owners))

    def _shortened(self, pattern: int, axis: int, lengths: list[int]) -> list[int]:
        """What to add to the number of a pattern, for each length along `axis`."""
        known = self._shorter.setdefault((pattern, axis), {})
        sizes, *rest = self.patterns.items[pattern]
        for length in set(lengths).difference(known):
            shorter: Any = (*sizes[:axis], length, *sizes[axis + 1 :]), *rest
            known[length] = self.patterns(shorter) - pattern
        return [known[length] for length in lengths]

    def forget_forms(self) -> None:
        """A long launch may make ever new ones."""
        self._forms.clear()

    def _parts(self, form: Form, instruction: Instruction) -> list[tuple[int, ...]]:
        found: list[tuple[int, ...]] = []
        free = -1
        for part in form.parts:
            free += part.start is None
            if part.kind != STAGED and (type(part.space) is str or part.space in self.watched):
                start, pattern = (
                    self.base(part.space) + (part.start or 0),
                    self.patterns(part.pattern),
                )
                which = free if part.start is None else -1
                found.append(
                    (start, pattern, part.kind, self.instructions(instruction), which, part.operand)
                )
        return found


def in_log_order(table: Array, events: int, order: Array) -> tuple[Array, Array]:
    """For a log whose event `i` is number `order[i]` of the `events` that `table` lists: the
    position in the log of each access, and its column in `table`."""
    counts = np.bincount(table[EVENT], minlength=events)
    return expand((np.cumsum(counts) - counts)[order], counts[order])
