"""The lanes that a mask leaves on, as a range on each free axis and a few scalar conditions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext, suppress

from ....ir import abi
from ....ir.core import Op, Value
from ....ir.dialects.arith import INTEGER_PREDICATES
from ....ir.index import Index, lower, maximum, minimum, upper
from .control import sources_of
from .lanes import Irregular, Lanes, Linear, Place
from .offsets import MOVES
from .parsing import uniform_number

_OPPOSITES = {"slt": "sge", "sle": "sgt", "sgt": "sle", "sge": "slt", "eq": "ne", "ne": "eq"}


class Window:
    """Unless it is `exact`, it leaves out irregular terms, and so may hold lanes that are off."""

    def __init__(self, lanes: Lanes, mask: Value, exact: bool = True) -> None:
        self._lanes = lanes
        self._firsts: dict[int, list[Index]] = {a: [] for at in lanes.place for a in at.axes}
        self._ends: dict[int, list[Index]] = {axis: [] for axis in self._firsts}
        self.conditions: list[Value] = []
        for term, at, wanted in self._terms(mask, lanes.place, True):
            with nullcontext() if exact else suppress(Irregular):
                self._require(term, at, wanted)

    def ranges(self) -> tuple[list[Index], list[Index]]:
        """The first lane and the number of lanes, on each axis of the access."""
        firsts: list[Index] = [at.start for at in self._lanes.place]
        counts: list[Index] = [1] * len(firsts)
        for axis in self._firsts:
            first: Index = 0
            end: Index = (size := self._lanes.sizes[axis])
            for bound in self._firsts[axis]:
                first = self._within(maximum(first, bound), size)
            for bound in self._ends[axis]:
                end = self._within(minimum(end, bound), size)
            firsts[axis], counts[axis] = first, self._within(end - first, size)
        return firsts, counts

    def _within(self, index: Index, size: int) -> Index:
        """Clamped, as one value that states its bounds: a buffer's size depends on them."""
        clamped = index if lower(index) >= 0 else maximum(index, 0)
        clamped = clamped if upper(index) <= size else minimum(clamped, size)
        return clamped if isinstance(clamped, int) else self._lanes.b.below(clamped, size + 1)

    def _terms(self, mask: Value, at: Place, wanted: bool) -> Iterator[tuple[Value, Place, bool]]:
        """Values that must all be as `wanted`."""
        op = mask.op if mask.is_tensor else None
        if uniform_number(mask) == wanted:
            return
        if op and op.name in MOVES:
            try:
                source = self._lanes.source_place(op, at)
            except Irregular:  # a reshape that joins axes: the mask is then one term
                yield mask, at, wanted
            else:
                yield from self._terms(op.operands[0], source, wanted)
        elif op and op.name == ("arith.andi" if wanted else "arith.ori"):
            for side in op.operands:
                yield from self._terms(side, at, wanted)
        elif op and op.name == "arith.xori" and uniform_number(op["right"]) is True:
            yield from self._terms(op["left"], at, not wanted)
        elif op and op.name == "arith.select" and wanted and uniform_number(op["right"]) is False:
            for side in (op["condition"], op["left"]):
                yield from self._terms(side, at, wanted)
        else:
            yield mask, at, wanted

    def _require(self, term: Value, at: Place, wanted: bool) -> None:
        lanes, b = self._lanes, self._lanes.b
        try:
            truth = lanes.scalar(term, at)
            self.conditions.append(truth if wanted else b.apply("not", truth))
            return
        except Irregular as error:
            irregular = error
        if comparison := term.defined_by("arith.cmpi"):
            assumed = len(lanes.assumed)
            try:
                gaps = self._gaps(comparison, at, wanted)
            except Irregular:
                gaps, lanes.assumed = None, lanes.assumed[:assumed]
            if gaps is not None:
                for gap in gaps:
                    self._bound(gap)
                return
        if not lanes.speculate:
            raise irregular
        lanes.assume_all(term if wanted else b.apply("not", term))

    def _gaps(self, op: Op, at: Place, wanted: bool) -> list[Linear] | None:
        """The comparison, as forms that must not be negative."""
        predicate = INTEGER_PREDICATES[op.attrs["predicate"]]
        if predicate not in _OPPOSITES or op["left"].element.bits < 32:
            return None
        predicate = predicate if wanted else _OPPOSITES[predicate]
        if predicate == "sge" and uniform_number(op["right"]) == 0 and _counts_up(op["left"]):
            return []  # a window that starts at the tile's corner can go straight to the Cube
        gap = self._lanes.linear(op["left"], at) - self._lanes.linear(op["right"], at)
        return {
            "sge": [gap],
            "sgt": [gap - Linear(1)],
            "sle": [gap * -1],
            "slt": [gap * -1 - Linear(1)],
            "eq": [gap, gap * -1],
        }.get(predicate)

    def _bound(self, gap: Linear) -> None:
        if not gap.strides:
            self.conditions.append(self._lanes.b.compare("sge", gap.start, 0))
        elif len(gap.strides) > 1 or not isinstance(stride := gap.strides[0][1], int):
            self._lanes.assume_not_negative(gap, gap.axes)
        elif stride > 0:
            self._firsts[gap.axes[0]].append(-(gap.start // stride))
        else:
            self._ends[gap.axes[0]].append(gap.start // -stride + 1)


def _counts_up(value: Value, seen: set[Value] | None = None) -> bool:
    """Whether `value` is made of ids, counters and constants, and so cannot be negative.

    As on a device, offsets are taken not to wrap, and what divides one to be positive.
    """
    seen = set() if seen is None else seen
    sources = [source for source in sources_of(value) if source not in seen]
    seen.update(sources)
    return all(_source_counts_up(source, seen) for source in sources)


def _source_counts_up(value: Value, seen: set[Value]) -> bool:
    op = value.op
    if op is None:
        around = value.block.op
        if around.name == "scf.for":
            return _counts_up(around["start"], seen)
        signature = abi.KernelSignature(around)
        return value in (*signature.block_ids, *signature.grid_sizes)
    if (known := uniform_number(value)) is not None:
        return known >= 0
    kind = op.name.removeprefix("arith.")
    if kind in ("addi", "muli", "minsi", "extsi", "trunci") or op.name in MOVES:
        return all(_counts_up(x, seen) for x in op.operands)
    if kind in ("divsi", "remsi", "shrsi"):
        return _counts_up(op["left"], seen)
    if kind == "maxsi":
        return any(_counts_up(x, set(seen)) for x in op.operands)
    if kind == "select":
        return all(_counts_up(x, seen) for x in op.operands[1:])
    return op.name == "tt.make_range"
