"""A guess at the UB that Huawei's planner needs for a kernel, without running that compiler.

Ours fits more: it flattens short rows, and grants a second buffer only where there is room. The
vendor's pads each row to 32 bytes, and doubles every buffer that a loop loads or stores.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass

from ...diagnostics import warn
from ...errors import Location
from ...ir.abi import SUB_BLOCKS
from ...ir.core import Op, Value
from ...ir.index import round_up
from ...ir.ops import LOOPS, RESHAPES, STORES
from ...ir.shapes import root_of
from ...target.chips import ROW_BYTES, Chip

_VIEWS = (*RESHAPES, "tensor.extract_slice", "bufferization.to_tensor", "memref.subview")
_FOLDED = ("tensor.empty", "arith.constant", "linalg.fill", "linalg.broadcast")
_PRODUCTS = ("linalg.matmul", "linalg.batch_matmul")


@dataclass
class _Buffer:
    op: Op
    size: int
    first: int
    last: int
    is_moved_in_loop: bool = False


def warn_of_likely_overflow(function: Op, chip: Chip, multibuffer: bool) -> None:
    capacity = chip.capacity["UB"]
    for doubled in (False, True)[: 1 + multibuffer]:
        needed, where = peak_bytes(function, doubled)
        if needed > capacity:
            outcome = "to fit UB only without multi-buffering" if doubled else "to overflow UB"
            warn(
                f"in Huawei's compiler this kernel is likely {outcome}: it needs about {needed:,} "
                f"bytes there, of {capacity:,}. `vendor_check` gives that compiler's own verdict.",
                where,
            )
            return


def peak_bytes(function: Op, doubled: bool) -> tuple[int, Location]:
    """With the line of the largest buffer at the peak."""
    buffers = _buffers(function)
    share = SUB_BLOCKS if function.find(*_PRODUCTS) else 1
    change: Counter[int] = Counter()
    for buffer in buffers:
        # Both slots of a doubled buffer are held throughout its loop.
        size = buffer.size * (1 + (doubled and buffer.is_moved_in_loop)) // share
        change[buffer.first] += size
        change[buffer.last + 1] -= size
    live = peak = moment = 0
    for time in sorted(change):
        live += change[time]
        peak, moment = max((peak, moment), (live, time))
    held = [buffer for buffer in buffers if buffer.first <= moment <= buffer.last]
    return peak, max(held, key=lambda buffer: buffer.size).op.loc if held else function.loc


def _buffers(function: Op) -> list[_Buffer]:
    ops = function.body.walk()
    times = {op: time for time, op in enumerate(ops)}
    owners: dict[Value, _Buffer] = {}

    def end_of(use: Op, value: Value) -> int:
        """A value from outside a loop lives until that loop has ended."""
        outer = use.ancestor_in(value.block) or use
        return times[outer.walk()[-1]]

    def uses(value: Value) -> list[tuple[Op, Value]]:
        views = [user.result for user in value.users if user.name in _VIEWS]
        own = [(user, value) for user in value.users if user in times and user.name not in _VIEWS]
        return own + [use for view in views for use in uses(view)]

    for op in ops:
        for value in op.results:
            if op.name in _VIEWS and op.operands[0] in owners:
                owners[value] = owners[op.operands[0]]
            elif (value.is_tensor or op.name == "memref.alloc") and op.name not in _VIEWS:
                used = uses(value)
                if _needs_no_ub(op, [user for user, _ in used]):
                    continue
                last = max(end_of(*use) for use in used)
                buffer = _Buffer(op, _padded_bytes(value), times[op], last)
                dying = [owners[x] for x in op.operands if x in owners and _in_place(op)]
                for old in dying:
                    if old.size == buffer.size and old.last <= times[op.walk()[-1]]:
                        old.last, buffer = last, old
                        break
                moves = op.name == "memref.alloc" or any(_stores(user) for user, _ in used)
                buffer.is_moved_in_loop |= moves and any(x.name in LOOPS for x in op.ancestors())
                owners[value] = buffer
    return list({id(buffer): buffer for buffer in owners.values()}.values())


def _stores(op: Op) -> bool:
    return op.name in STORES and not root_of(op["dst"]).defined_by("memref.alloc")


def _in_place(op: Op) -> bool:
    return op.name.startswith(("arith.", "math.", "scf.", "tensor.insert")) or "elemwise" in op.name


def _needs_no_ub(op: Op, users: list[Op]) -> bool:
    if op.name == "linalg.broadcast" and op.result.shaped.rank - 1 in op.attrs["dimensions"]:
        return not users  # an op can repeat rows of an operand, but not the elements of a row
    if op.name in _FOLDED:
        return op.name == "tensor.empty" or not any(map(_stores, users))
    if op.name in _PRODUCTS:
        return all(_stores(user) or user.name in (*_PRODUCTS, "scf.yield") for user in users)
    on_the_way = ("memref.copy", "linalg.fill", *_PRODUCTS)
    return not users or (op.name == "memref.alloc" and all(u.name in on_the_way for u in users))


def _padded_bytes(value: Value) -> int:
    *outer, last = [size or 1 for size in value.shaped.shape] or [1]
    row = max(last * value.element.bits // 8, 1)
    is_dense = last == 1 and not _is_transposed(value)
    return math.prod(outer) * (row if is_dense else round_up(row, ROW_BYTES))


def _is_transposed(value: Value) -> bool:
    while value.op and value.op.operands and _in_place(value.op):
        value = value.op.operands[0]
    return bool(value.defined_by("linalg.transpose"))
