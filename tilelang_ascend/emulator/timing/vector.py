"""The cycles of a Vector instruction, beyond its start."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...ir.core import Op
from ...ir.elementwise import of_hivm
from ...ir.registry import Registry
from ...ir.tile import COPY_WINDOW, HISTOGRAM
from ...target.chips import ROW_BYTES
from ...target.costs import REPEAT_BYTES, Costs
from ..machine.refs import Access, Matrix

_SORTED_RUN = 32  # published: elements that one repeat of the sort instruction orders
_MERGED_RUNS = 4  # published: runs that one merge instruction joins


class _Work(NamedTuple):
    """`whole` is the largest operand, and `simple` the cycles of an add on it."""

    costs: Costs
    op: Op
    whole: Access
    out: Access | Matrix
    bits: int
    repeats: int
    simple: float

    def along_rows(self, axes: Sequence[int]) -> bool:
        rank = len(self.whole.sizes)
        return any(axis % rank == rank - 1 for axis in axes)


COSTS: Registry[Callable[[_Work], float]] = Registry()  # by op, or by the name of a custom op


def vector_cycles(costs: Costs, op: Op, ins: list[Access | Matrix], out: Access | Matrix) -> float:
    operands = [x.parts[0] for x in (*ins, out) if x.count]
    bits = max(8, *(x.element.bits for x in operands))
    whole = max(operands, key=lambda x: x.count)
    repeats = _repeats(whole, [x for x in operands if x.sizes == whole.sizes], bits)
    work = _Work(costs, op, whole, out, bits, repeats, repeats * costs.cycles_per_repeat)
    if entry := of_hivm(op):
        plain, slow = entry.cost
        per_repeat = REPEAT_BYTES * 8 / bits / costs.slow_elements_per_cycle
        return plain * work.simple + slow * repeats * max(per_repeat, 1)
    return COSTS[op.attrs["name"] if op.name == "hivm.hir.custom" else op.name](work)


@COSTS.register(*(f"hivm.hir.{name}" for name in ("vcast", "vbrc", "vtranspose", "varange")))
@COSTS.register("hivm.hir.copy", "hivm.hir.load", "func.call", COPY_WINDOW.name)
def _one_pass(work: _Work) -> float:
    return work.simple


@COSTS.register("hivm.hir.vreduce")
def _reduce(work: _Work) -> float:
    folds = work.out.count if work.along_rows(work.op.attrs["reduce_dims"]) else 0
    return work.simple + folds * (work.costs.reduce_cycles - 1)


@COSTS.register("hivm.hir.vcumsum", "hivm.hir.vcumprod")
def _scan(work: _Work) -> float:
    along_rows = work.along_rows(work.op.attrs["cum_dims"])
    return work.simple * (math.log2(work.whole.sizes[-1] + 1) if along_rows else 1)


@COSTS.register("hivm.hir.vgather")
def _gather(work: _Work) -> float:
    return work.out.count / work.costs.gathered_per_cycle


@COSTS.register("hivm.hir.vflip")
def _flip(work: _Work) -> float:
    """Whole rows are copied, and the elements of a row are gathered."""
    return _gather(work) if work.along_rows([work.op.attrs["flip_axis"]]) else work.simple


@COSTS.register("hivm.hir.vsort")
def _sort(work: _Work) -> float:
    """One pass sorts short runs, and each further one merges them."""
    runs = max(work.whole.sizes[work.op.attrs["sort_axis"]] / _SORTED_RUN, 1)
    passes = 1 + math.ceil(math.log(runs, _MERGED_RUNS))
    return passes * work.whole.count / work.costs.sorted_per_cycle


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
