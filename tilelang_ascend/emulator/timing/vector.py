"""The cycles of a Vector op, beyond its start.

Many ops are library routines: chains of instructions, each of which waits for the one before.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...ir.core import Op
from ...ir.elementwise import of_hivm
from ...ir.registry import Registry
from ...ir.tile import COPY_PACKED, COPY_WINDOW, HISTOGRAM
from ...target.chips import ROW_BYTES, SORTED_RUN
from ...target.costs import REPEAT_BYTES, Costs
from ..machine.refs import Access, Matrix

_MERGED_RUNS = 4  # published: runs that one merge instruction joins
_PAIR_BYTES = 8  # published: a key and its position, as the sort instructions keep them
_KNOWN = {f"hivm.hir.{name}" for name in ("vcast", "vbrc", "vreduce", "vgather", "copy", "load")}


class _Work(NamedTuple):
    """`whole` is the largest operand, and `simple` the cycles of an add on it."""

    costs: Costs
    op: Op
    whole: Access
    out: Access | Matrix
    bits: int
    repeats: int
    simple: float

    @property
    def link(self) -> float:
        """What one more instruction in a chain costs, apart from its repeats."""
        return self.costs.vector_start + self.costs.vector_latency

    def along_rows(self, axes: Sequence[int]) -> bool:
        rank = len(self.whole.sizes)
        return any(axis % rank == rank - 1 for axis in axes)


COSTS: Registry[Callable[[_Work], float]] = Registry()  # by op, or by the name of a custom op


def vector_cycles(costs: Costs, op: Op, ins: list[Access | Matrix], out: Access | Matrix) -> float:
    operands = [x.parts[0] for x in (*ins, out) if x.count]
    if not operands:  # as where the last tile leaves one vector core no rows
        return 0.0
    bits = max(8, *(x.element.bits for x in operands))
    whole = max(operands, key=lambda x: x.count)
    repeats = _repeats(whole, [x for x in operands if x.sizes == whole.sizes], bits)
    work = _Work(costs, op, whole, out, bits, repeats, repeats * costs.cycles_per_repeat)
    if entry := of_hivm(op):
        tiles = sum(x.count == whole.count and 0 not in x.strides for x in operands[:-1])
        return _elementwise(work, *entry.cost, min(tiles, len(set(op.group("src")))))
    return COSTS[_name(op)](work)


def is_guessed(op: Op) -> bool:
    """Whether we do not know which instructions stand for `op`."""
    entry = of_hivm(op)
    return sum(entry.cost) > 1 if entry else _name(op) not in _KNOWN


def _name(op: Op) -> str:
    return str(op.attrs["name"] if op.name == "hivm.hir.custom" else op.name)


def _elementwise(work: _Work, plain: int, slow: int, tiles: int) -> float:
    costs = work.costs
    each_plain = costs.two_source_cycles if tiles > 1 else costs.cycles_per_repeat
    each_slow = max(REPEAT_BYTES * 8 / work.bits / costs.slow_elements_per_cycle, 1)
    # A column is first spread to a 32-byte block for each row.
    spreads = work.along_rows(work.op.attrs.get("broadcast", ()))
    links = plain + slow - 1 + spreads
    return work.repeats * (plain * each_plain + slow * each_slow) + links * work.link


@COSTS.register("hivm.hir.vbrc")
def _broadcast(work: _Work) -> float:
    return work.simple + work.along_rows(work.op.attrs.get("broadcast_dims", ())) * work.link


@COSTS.register(*(f"hivm.hir.{name}" for name in ("vcast", "vtranspose", "varange")))
@COSTS.register("hivm.hir.copy", "hivm.hir.load", "func.call", COPY_WINDOW.name, COPY_PACKED.name)
def _one_pass(work: _Work) -> float:
    return work.simple


@COSTS.register("hivm.hir.vreduce")
def _reduce(work: _Work) -> float:
    """As Ascend C's routines do it: halves are combined until one row or one repeat is left."""
    costs, results = work.costs, max(work.out.count, 1)
    if not work.along_rows(work.op.attrs["reduce_dims"]):
        halvings = math.ceil(math.log2(max(work.whole.count / results, 2)))
        return work.repeats * costs.two_source_cycles + (halvings - 1) * work.link
    width = work.repeats / results  # of a row, in repeats
    if width <= 1:
        return results * costs.reduce_cycles
    # A copy comes first. The last repeat is folded by two passes that each reduce 32-byte blocks.
    passes = results * (2 + ROW_BYTES / REPEAT_BYTES) * costs.cycles_per_repeat
    combined = (work.repeats - results) * costs.two_source_cycles
    return passes + combined + (math.ceil(math.log2(width)) + 2) * work.link


@COSTS.register("hivm.hir.vcumsum", "hivm.hir.vcumprod")
def _scan(work: _Work) -> float:
    along_rows = work.along_rows(work.op.attrs["cum_dims"])
    steps = math.log2(work.whole.sizes[-1] + 1) if along_rows else 1
    return steps * work.simple + (steps - 1) * work.link


@COSTS.register("hivm.hir.vgather")
def _gather(work: _Work) -> float:
    return work.out.count / work.costs.gathered_per_cycle


@COSTS.register("hivm.hir.vflip")
def _flip(work: _Work) -> float:
    """Whole rows are copied, and the elements of a row are gathered."""
    return _gather(work) if work.along_rows([work.op.attrs["flip_axis"]]) else work.simple


@COSTS.register("hivm.hir.vsort")
def _sort(work: _Work) -> float:
    """As the vendor's routine does it, a row at a time. It pads the row to whole runs, sorts those
    into pairs of key and position, merges them, and picks the pairs apart again. The hardware only
    sorts downwards, so an ascending sort negates the keys before and after."""
    costs, length = work.costs, work.whole.sizes[work.op.attrs["sort_axis"]]
    runs = -(-length // SORTED_RUN)
    passes = 1 + math.ceil(math.log(runs, _MERGED_RUNS))
    picks, negations = len(work.op.group("dst")), 0 if work.op.attrs["descending"] else 2
    each = costs.cycles_per_repeat * SORTED_RUN * runs / REPEAT_BYTES  # for each byte of an element
    cycles = passes * runs * SORTED_RUN / costs.sorted_per_cycle
    cycles += each * (picks * _PAIR_BYTES + negations * work.op["src"].element.bits / 8)
    padding = -length % SORTED_RUN * costs.scalar_access  # the scalar unit writes it
    rows = work.whole.count // length
    return float(rows * (cycles + padding + (passes + picks + negations) * work.link))


@COSTS.register(HISTOGRAM.name)
def _histogram(work: _Work) -> float:
    """A scalar loop: it loads each value, and loads and stores its bin."""
    return 3 * work.whole.count * work.costs.scalar_access


def runs_of(access: Access) -> tuple[int, int]:
    """The bytes of each contiguous run, and from one run to the next (0 if there is one run)."""
    run, bits = 1, access.element.bits
    for stride, size in sorted(zip(map(abs, access.strides), access.sizes)):
        if size > 1 and stride > run:
            return -(-run * bits // 8), stride * bits // 8
        run *= size if stride else 1
    return -(-run * bits // 8), 0


def _repeats(whole: Access, alike: list[Access], bits: int) -> int:
    """Rows that do not follow on from each other fill a repeat by blocks of 32 bytes."""
    run = min(runs_of(x)[0] * 8 // x.element.bits for x in alike)
    run = min(max(run, whole.sizes[-1] if whole.sizes else 1), whole.count)
    blocks = -(-whole.count // run) * -(-run * bits // (8 * ROW_BYTES))
    return -(-blocks * ROW_BYTES // REPEAT_BYTES)
