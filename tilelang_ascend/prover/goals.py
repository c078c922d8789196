"""What must hold of a launch: bounds, the absence of races, and exact index arithmetic."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..errors import AccessError, CheckError, RaceError, SyncError
from ..ir.core import Op
from ..ir.ops import CROSS_CORE_OPS
from ..ir.parameters import Parameter
from ..target.launch import SECOND_VECTOR, VECTOR, Launch
from .digits import coordinates, radices
from .execution import Execution, Place, Run
from .footprints import Touch
from .solver import Question, Solver, renamed
from .terms import (
    FALSE,
    Atom,
    Check,
    Claim,
    Num,
    Path,
    all_of,
    any_of,
    at_most,
    behind,
    equal,
    within,
)
from .views import Limit

_TWO = ("a", "b")


@dataclass(frozen=True)
class Goal:
    """It fails if `question` has a model, whose numbers fill in `fault`. If `shortcut` has none,
    that is enough. `doubt` is a reason for which any model may be spurious."""

    error: type[CheckError]
    ops: tuple[Op, ...]
    fault: str
    question: Question
    shortcut: Question | None = None
    doubt: str = ""
    visible: bool = True  # whether a run that fails it must show that


@dataclass(eq=False)
class _Access:
    """One element of a touch in GM, at `address` units into its argument."""

    place: Place
    touch: Touch
    inside: Claim
    address: Num
    digits: list[Num] | None = None  # if they are proved to be in range


def _differ(a: Num, b: Num) -> Claim:
    return ~_same(a, b)


def _same(a: Num, b: Num) -> Claim:
    """That `a` in one block equals `b` in the other."""
    (low, high), (least, most) = a.interval, b.interval
    if high < least or most < low:
        return FALSE
    left, right = (renamed(Claim(x.text, x.atoms), block) for x, block in zip((a, b), _TWO))
    return Claim(f"(= {left.text} {right.text})", a.atoms | b.atoms)


@dataclass
class Goals:
    """`lengths` has the bits of each argument, by its position."""

    launch: Launch
    barrier: Op | None  # one that waits for all blocks
    execution: Execution
    run: Run
    lengths: dict[int, Num]
    solver: Solver
    _needed: dict[tuple[Check, Path], None] = field(default_factory=dict)

    def all(self) -> Iterator[Goal]:
        in_gm: dict[Parameter, list[_Access]] = {}
        for place, limit, error in self.run.demands:
            yield from self._limit(place, place.path, limit, error)
        for place, touch in self.run.touches:
            yield from self._bounds(place, touch, in_gm)
        for parameter, accesses in in_gm.items():
            yield from self._within(parameter, accesses)
            yield from self._races(parameter, accesses)
        if barrier := self.barrier:
            blocks, most = self.execution.blocks, self.launch.resident
            fault = f"deadlock: this barrier waits for all {{}} blocks, but {most} run at a time"
            question = Question([~at_most(blocks, most)], shown=[Claim(blocks.text, blocks.atoms)])
            yield Goal(SyncError, (barrier,), fault, question)
        yield from self._arithmetic()

    def _limit(
        self, place: Place, path: Path, limit: Limit, error: type[CheckError] = AccessError
    ) -> Iterator[Goal]:
        self._need(limit.claim.checks, path)
        if not limit.claim.is_true:
            shown = [Claim(number.text, number.atoms) for number in limit.numbers]
            question = Question([*path, ~limit.claim], shown=shown)
            visible = "overflow" not in limit.fault
            yield Goal(error, (place.op,), limit.fault, question, visible=visible)

    def _bounds(
        self, place: Place, touch: Touch, in_gm: dict[Parameter, list[_Access]]
    ) -> Iterator[Goal]:
        view, terms = touch.view, self.execution.terms
        path = (*place.path, all_of(~equal(size, 0) for size in view.sizes))
        signs = [
            Limit(at_most(0, size), "a size of {} is negative", (size,)) for size in view.sizes
        ]
        for limit in (*view.limits, *signs):
            yield from self._limit(place, path, limit)
        offset, inside = view.offset, list[Claim]()
        for size, stride in zip(view.sizes, view.strides):
            if size.constant != 1:
                at = Num.of(terms.variable(0, max(size.interval[1] - 1, 0)))
                offset, inside = offset + at * stride, [*inside, at_most(at + 1, size)]
        path = (*place.path, all_of(inside))
        first = offset * view.bits
        self._need(first.checks | view.base.checks, path)
        if isinstance(view.space, str) or view.length is not self.lengths[view.space.position]:
            fault = f"out of bounds: this touches element {{}}, which is outside {view.owner}"
            fits = within(first, 0, view.length - view.bits + 1)
            yield from self._limit(place, path, Limit(fits, fault, (offset,)))
        if isinstance(view.space, str):
            room = self.launch.chip.capacity.get(view.space, 0) * 8
            fault = f"out of bounds: this touches bit {{}} of {view.space}, which has {room:,}"
            fits = within(view.base + first, 0, room - view.bits + 1)
            yield from self._limit(place, path, Limit(fits, fault, (view.base + first,)))
        else:
            access = _Access(place, touch, all_of(inside), view.base + first)
            in_gm.setdefault(view.space, []).append(access)

    def _within(self, parameter: Parameter, accesses: list[_Access]) -> Iterator[Goal]:
        """Counts addresses in the widest unit that all of them allow, and then checks each."""
        length, terms = self.lengths[parameter.position], self.execution.terms
        numbers = [length, *(access.address for access in accesses)]
        widths = [access.touch.view.bits for access in accesses]
        unit = math.gcd(*widths, *(n for number in numbers for n in number.terms.values()))
        length = terms.divide(length, Num.of(unit))[0]
        for access, width in zip(accesses, widths):
            access.address = terms.divide(access.address, Num.of(unit))[0]
            if width > unit:
                access.address += Num.of(terms.variable(0, width // unit - 1))
        sizes = frozenset(atom for size in self.execution.sizes.values() for atom in size.atoms)
        chain = radices(length, [access.address for access in accesses], sizes)
        for access in accesses:
            path = (*access.place.path, access.inside)
            if chain and (split := coordinates(access.address, length, chain)):
                ranges = all_of(within(position, 0, extent) for position, extent in split)
                if self.solver.is_impossible(Question([*path, ~ranges]), summaries=True):
                    access.digits = [position for position, _ in split] if unit >= 8 else None
                    continue
            what = "element" if unit == parameter.element.bits else f"{unit}-bit word"
            fault = f"out of bounds: this touches {what} {{}} of {access.touch.view.owner}, "
            numbers_ = (access.address, length)
            limit = Limit(within(access.address, 0, length), fault + "which has {}", numbers_)
            yield from self._limit(access.place, path, limit)
        for access in accesses if unit < 8 else ():  # a transfer writes whole bytes
            access.address = terms.divide(access.address * unit, Num.of(8))[0]

    def _races(self, parameter: Parameter, accesses: list[_Access]) -> Iterator[Goal]:
        for a, b in itertools.combinations_with_replacement(accesses, 2):
            commute = a.touch.atomic and a.touch.atomic == b.touch.atomic
            if (a.touch.writes or b.touch.writes) and not commute and not _parted(a.place, b.place):
                yield from self._race(parameter, a, b)

    def _race(self, parameter: Parameter, a: _Access, b: _Access) -> Iterator[Goal]:
        run, places = self.run, (a.place, b.place)
        both = [
            renamed(claim, block)
            for access, block in zip((a, b), _TWO)
            for claim in (*access.place.path, access.inside)
        ]
        pairs = zip(a.digits, b.digits) if a.digits and b.digits else [(a.address, b.address)]
        meet = all_of(_same(*pair) for pair in pairs)
        apart = _differ(run.block, run.block)
        # Each core has its own workspace, which its logical blocks use in turn.
        if a.place.turn and b.place.turn and parameter.role != "workspace":
            apart |= _differ(a.place.turn, b.place.turn)
        verbs = " and ".join("writes" if x.touch.writes else "reads" for x in (a, b))
        verbs = "write" if a.touch.writes and b.touch.writes else verbs
        where = f"position {{}} of {a.touch.view.owner}"
        shown = [renamed(Claim(a.address.text, a.address.atoms), "a")]
        ops = tuple(dict.fromkeys(place.op for place in places))
        doubt = "a barrier may stand between the two" if self.barrier else ""
        fault = f"race: two blocks {verbs} {where}" if verbs == "write" else None
        fault = fault or f"race: one block reads {where}, and another writes it"
        question = Question([*both, meet, apart], _TWO, shown)
        shortcut = self._by_ids(a, b, question, apart)
        yield Goal(RaceError, ops, fault, question, shortcut, doubt, visible=False)
        if SECOND_VECTOR in self.launch.functions and parameter.role != "workspace":
            flags = any(
                function.find(*CROSS_CORE_OPS) for function in self.launch.functions.values()
            )
            if a.place.core == b.place.core == VECTOR and (verbs == "write" or not flags):
                cores = _differ(run.sub_block, run.sub_block)
                fault = f"race: both Vector cores of a block touch {where}, and one writes it"
                question = Question([*both, meet, ~apart, cores], _TWO, shown)
                doubt = "a flag may order the two Vector cores" if flags else ""
                shortcut = self._by_ids(a, b, question, apart)
                yield Goal(RaceError, ops, fault, question, shortcut, doubt, visible=False)

    def _by_ids(self, a: _Access, b: _Access, question: Question, apart: Claim) -> Question | None:
        """The question with a lemma: that blocks differ just where their grid positions do."""
        common = itertools.takewhile(lambda x: x[0] == x[1], zip(a.place.path, b.place.path))
        outer = [claim for claim, _ in common if not any(map(_is_id, behind(claim.atoms)))]
        noted = [behind(x.address.atoms | all_of(x.place.path).atoms, True) for x in (a, b)]
        ids = [atom for atom in noted[0] if _is_id(atom) and atom in noted[1]]
        if not ids:
            return None
        reached = [renamed(claim, block) for block in _TWO for claim in outer]
        moved = any_of(_differ(Num.of(atom), Num.of(atom)) for atom in ids)
        lemmas = [
            ~before | after
            for before, after in ((apart, moved), (~apart, ~moved))
            if self.solver.is_impossible(Question([*reached, before, ~after], _TWO), False)
        ]
        return Question(question.claims, _TWO, hints=lemmas)

    def _need(self, checks: frozenset[Check], path: Path) -> None:
        """Arithmetic has to be exact wherever it places an access, or decides that one is made."""
        uses = [(checks, path), *((claim.checks, path[:at]) for at, claim in enumerate(path))]
        for used, where in uses:
            for check in used:
                if (check, where) not in self._needed:
                    self._needed[check, where] = None
                    for earlier in check.earlier:
                        self._need(*earlier)

    def _arithmetic(self) -> Iterator[Goal]:
        uses: dict[Check, list[Path]] = {}
        for check, path in self._needed:
            uses.setdefault(check, []).append(path)
        for check in sorted(uses, key=lambda check: (check.op.loc.line, check.claim.text)):
            if not check.claim.is_true:
                used = any_of(sorted(map(all_of, _shortest(uses[check])), key=lambda x: x.text))
                question = Question([*check.path, used, ~check.claim])
                yield Goal(AccessError, (check.op,), check.fault, question, visible=False)


def _is_id(atom: Atom) -> bool:
    """Whether `atom` may be a block's position in the grid. No proof rests on that being so."""
    return atom.summary is not None and atom.is_local


def _shortest(paths: Sequence[Path]) -> list[Path]:
    """Without those that only go on from another."""
    known = set(paths)
    return [path for path in paths if not any(path[:at] in known for at in range(len(path)))]


def _parted(a: Place, b: Place) -> bool:
    """Whether no run reaches both places, or a barrier over all blocks lies between them."""
    excluded = {(~claim).text for claim in a.path if not any(x.is_local for x in claim.atoms)}
    if any(claim.text in excluded for claim in b.path):
        return True
    kinds = ["ALL"] + [("ALL_CUBE", "ALL_VECTOR")[a.core]] * (a.core == b.core)
    return any(a.barriers.count(kind) != b.barriers.count(kind) for kind in kinds)
