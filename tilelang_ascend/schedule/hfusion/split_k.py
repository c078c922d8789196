"""Divides a function's long loop between several blocks, where it has too few to fill the chip.

The function becomes two launches. In the first, each block runs a share of the loop and stores
what it carries. The second combines those tiles in order, and does what followed the loop.

    for k { acc += ... }; store acc    =>    for k in share { acc += ... }; store acc to part[share]
                                             for share { acc += part[share] }; store acc
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...diagnostics import remark
from ...errors import CompileError
from ...ir import abi, tile
from ...ir.abi import SyncPolicy
from ...ir.attributes import UNIT
from ...ir.builders.hfusion import TensorBuilder, lowest_of
from ...ir.core import Op, Value
from ...ir.effects import accesses, has_effect
from ...ir.index import Index, ceil_div, expr_of, maximum, minimum
from ...ir.shapes import largest, root_of, shape_of
from ...ir.simplify import simplify
from ...ir.types import I32, MemRef, row_major
from ..analysis.loops import trip_counts
from ..analysis.recurrences import NotAssociative, Recurrence, recurrences
from ..analysis.tasks import clone_from, iterations


def main_loop(function: Op) -> Op:
    """The longest loop that carries tiles. Raises `NotAssociative` unless it can be divided."""
    loops = [op for op in function.body.ops if op.name == "scf.for" and op.results]
    if not loops or SyncPolicy.of(function) != SyncPolicy() or tile.WHOLE in function.attrs:
        raise NotAssociative("it is not a grid whose blocks each add up tiles in a loop")
    if not all(isinstance(extent, int) for extent in function.attrs[tile.GRID]):
        raise NotAssociative("its grid depends on open sizes")
    loop = max(loops, key=lambda op: trip_counts(op)[1])
    for outer in function.body.ops[: function.body.ops.index(loop) + 1]:
        if any(map(_leaves_a_trace, outer.walk())):
            raise NotAssociative("it writes memory, prints or synchronises before its loop ends")
    if any(
        user.name != "cf.assert"
        for size in abi.KernelSignature(function).grid_sizes
        for user in size.users
    ):
        raise NotAssociative("it asks for the size of its grid")
    recurrences(loop)
    return loop


def _leaves_a_trace(op: Op) -> bool:
    written = [root_of(view).op for view, writes in accesses(op) if writes]
    staging = all(alloc and tile.BY_HAND not in alloc.attrs for alloc in written)
    return has_effect(op) and op.name != "cf.assert" and not (written and staging)


def split_k(function: Op, shares: int) -> None:
    """Puts the first launch before `function` in its module, and makes `function` the second."""
    if not function.find("scf.for"):
        remark("`split_k` has no loop to divide in this launch", function.loc)
        return
    try:
        loop = main_loop(function)
    except NotAssociative as why:
        raise CompileError(f"`split_k` cannot divide this kernel: {why}", function.loc) from None
    blocks = math.prod(function.attrs[tile.GRID])
    for result in loop.results:
        size = blocks * shares * math.prod(largest(shape_of(result)))
        attrs = {tile.NAME: "partial results", tile.SHAPE: (size,), tile.STRIDES: (1,)}
        for each in abi.functions(
            function.block.op
        ):  # the launches of a module take the same arguments
            type_ = MemRef((None,), result.element)
            abi.KernelSignature(each).add_argument(type_, attrs | {tile.SCRATCH: UNIT})
    first = TensorBuilder.before(function).insert(function.clone())
    first.attrs["sym_name"] += "_shares"
    _run_a_share(first, main_loop(first), shares)
    _combine(function, loop, shares)
    for each in (first, function):
        simplify(each)


def _places(b: TensorBuilder, function: Op, tiles: Sequence[Value], number: Index) -> list[Value]:
    """Where the share with this number among all blocks' shares keeps each of its `tiles`."""
    arguments, found = abi.KernelSignature(function).arguments[-len(tiles) :], []
    for argument, value in zip(arguments, tiles):
        most = largest(shape_of(value))
        start = number * math.prod(most)
        found.append(b.reinterpret(argument, start, shape_of(value), row_major(most)))
    return found


def _block_number(function: Op, grid: Sequence[int]) -> Index:
    ids = abi.KernelSignature(function).block_ids
    return sum(expr_of(at) * step for at, step, n in zip(ids, row_major(grid), grid) if n > 1)


def _run_a_share(function: Op, loop: Op, shares: int) -> None:
    ops, (rows, *others) = function.body.ops, function.attrs[tile.GRID]
    for op in reversed(ops[ops.index(loop) + 1 : -1]):
        op.erase()
    function.attrs[tile.GRID] = grid = (rows * shares, *others)
    block, b = abi.KernelSignature(function).block_ids[0], TensorBuilder.at_start(function.body)
    users, share = list(block.users), expr_of(block) // rows
    row = b.op("arith.index_cast", [I32], {tile.BELOW: rows}, src=b.index(expr_of(block) % rows))
    for user in users:
        user.replace_operand(block, row.result)
    b, count, inits = TensorBuilder.before(loop), maximum(iterations(loop), 0), []
    for init, how in zip(loop.group("inits"), recurrences(loop)):
        inits.append(b.like(0, init) if how.combiner == "add" else init)
    for how in recurrences(loop):
        # A share may see only masked scores, which the whole loop never starts with.
        if how.peak is not None and how.shift in loop.body.terminator.operands:
            inits[how.peak] = _finite(b, loop.group("inits")[how.peak])
    start, step, each = expr_of(loop["start"]), expr_of(loop["step"]), ceil_div(count, shares)
    stop = minimum(start + (share + 1) * each * step, expr_of(loop["stop"]))
    loop.set_group("inits", inits)
    loop.set_group("start", [b.index(start + share * each * step)])
    loop.set_group("stop", [b.index(stop)])
    b = TensorBuilder.after(loop)
    for value, place in zip(
        loop.results, _places(b, function, loop.results, _block_number(function, grid))
    ):
        b.write(value, place)


def _finite(b: TensorBuilder, peak: Value) -> Value:
    return b.with_number("max", peak, lowest_of(peak.element))


def _combine(function: Op, loop: Op, shares: int) -> None:
    b, grid, ways = TensorBuilder.before(loop), function.attrs[tile.GRID], recurrences(loop)
    merging = b.loop(0, shares, 1, loop.group("inits"))
    share, *totals = merging.body.args
    with b.inside(merging.body):
        number = expr_of(share) * math.prod(grid) + _block_number(function, grid)
        parts = [b.read(place) for place in _places(b, function, totals, number)]
        merged = []
        for how, total, part in zip(ways, totals, parts):
            if how.peak is not None:
                peaks = totals[how.peak], parts[how.peak]
                shift = _finite(b, b.apply("max", *peaks))
                total, part = (
                    b.apply("mul", value, _decay(b, loop, how, peak, shift))
                    for value, peak in zip((total, part), peaks)
                )
            merged.append(b.apply(how.combiner, total, part))
    merging.body.terminator.set_group("values", merged)
    loop.replace_with(*merging.results)


def _decay(b: TensorBuilder, loop: Op, how: Recurrence, peak: Value, shift: Value) -> Value:
    """The loop's own formula for its decay, from `peak` to `shift`."""
    assert how.decay and how.decay.op and how.shift and how.peak is not None
    mapping = {loop.body.args[1 + how.peak]: peak, how.shift: b.reshape(shift, shape_of(how.shift))}
    clone_from(b, how.decay.op, loop, mapping)
    return mapping[how.decay]
