"""Keeps a running sum of products in L0C.

An accumulator starts from zeros or a product, and may pass through loops and branches. It is
updated in place, so each of its values must be dead once the next is made. A carried flag tells
the first product to overwrite instead of adding.

    %acc = zeros; for { %acc = vadd %acc, (mmad %a, %b) }
    =>  for (%fresh = true) { %acc = mmad %a, %b, %fresh outs(%acc); %fresh = false }
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...diagnostics import warn
from ...errors import Location
from ...ir import tile
from ...ir.builders.hivm import HivmBuilder, is_zero
from ...ir.core import Op, Value
from ...ir.index import upper
from ...ir.ops import COPY, LOOPS, MATMULS, PIN, memory_of
from ...ir.shapes import root_of, shape_of
from ...ir.simplify import incoming_values, simplify
from ...ir.sizes import is_formula
from ...ir.types import I1
from ..analysis.liveness import Liveness
from ..analysis.loops import always_runs, carry
from ..context import Context
from .fold_cube import accumulators
from .unswitch import length_of, unswitch


@dataclass
class _Web:
    """The values of one accumulator. A link is an op that takes one of them to make another."""

    values: list[Value] = field(default_factory=list)
    links: list[tuple[Value, Op]] = field(default_factory=list)
    starts: list[tuple[Value, Op]] = field(default_factory=list)


def accumulate(function: Op, context: Context) -> None:
    crowded = [loop for loop in function.find("scf.for") if _has_no_room(loop, context)]
    never_run = unswitch(function, crowded) if crowded else []
    pins = [pin for pin in function.find(PIN) if pin.case("memory_space") == "cc"]
    carried = [(pin.loc, value) for pin in pins for value in _carried_as(pin.result)]
    for pin in function.find(PIN):
        if (
            pin["copy"].defined_by(*MATMULS)
            and pin.case("memory_space") == "cc"
            and len(pin.attrs) == 1
        ):
            pin.replace_with(pin["copy"])  # a product is there anyway
    adds = function.find("hivm.hir.vadd") if function.find(*MATMULS) else []
    for op in reversed(adds):
        if op.parent and _addend(op):
            web = _web_of(op.result)
            if len(web.starts) == 1:
                _rewrite(function, web)
    for loop in reversed(never_run):  # only now, so that their zeros are made in L0C
        if loop.parent:
            loop.replace_with(*loop.group("inits"))
    simplify(function)
    kept = accumulators(function) if pins else set()
    for place, value in carried:
        if value.users and value not in kept:
            _warn_of_lost_pin(place, value)
    for pin in pins:
        if pin.parent and pin.result not in kept and is_zero(pin["copy"]):
            _warn_of_lost_pin(pin.loc, pin.result, only_if_changed=True)


def _carried_as(value: Value) -> Iterator[Value]:
    """The loop arguments and branch results that take `value`."""
    for user in value.users:
        op = user.block.op if user.name == "scf.yield" else user
        given = user.group("inits") if user.name in LOOPS else user.operands
        if op.name in (*LOOPS, "scf.if"):
            taken = op.blocks[-1].args[op.name == "scf.for" :] if op.name in LOOPS else op.results
            yield from (inner for outer, inner in zip(given, taken) if outer is value)


def _warn_of_lost_pin(place: Location, value: Value, only_if_changed: bool = False) -> None:
    on_vector = [user for user in value.users if user.name.startswith("hivm.hir.v")]
    culprit = next((user for user in on_vector if not _addend(user)), None)
    if culprit:
        why = "the second line works on it with the Vector unit, which cannot reach L0C"
    elif only_if_changed:
        return
    else:
        why = (
            "only a sum that starts once, and to which a `for` adds products in place, stays there"
        )
    warn(
        f"this pin to L0C is not kept: {why}. The tile lives in UB, and each product is copied "
        "there. Drop the pin, or pin only the product.",
        place,
        *([culprit.loc] if culprit else []),
    )


def _has_no_room(loop: Op, context: Context) -> bool:
    """Whether open sizes may leave this sum without terms, and L0 has no room for the product of
    zeros that must then come before it. Launches in which it has terms get code without that."""
    if always_runs(loop) or isinstance(length := length_of(loop), int) or not is_formula(length):
        return False
    addends = filter(None, map(_addend, loop.body.ops))
    products = [op for total, op in addends if total in loop.body.args]
    operands = [value for op in products for value in (op["a"], op["b"])]
    bits = [math.prod(map(upper, shape_of(value))) * value.element.bits for value in operands]
    return max(bits, default=0) > context.chip.capacity["L0A"] * 8 // 4


def _addend(op: Op) -> tuple[Value, Op] | None:
    """For `acc + a @ b`: `acc` and the product."""
    if op.name != "hivm.hir.vadd" or op.attrs.get("broadcast") or not op.results:
        return None
    for other, value in (op.group("src"), op.group("src")[::-1]):
        product = value.defined_by(*MATMULS)
        single = product and len(value.users) == 1 and product["dst"].defined_by("tensor.empty")
        if (
            single
            and product
            and product.block is op.block
            and other.is_tensor
            and other is not value
        ):
            return other, product
    return None


def _inputs(value: Value) -> list[tuple[Value, Op]]:
    op = value.op or value.block.op
    if op.name == "scf.for":
        init, last = incoming_values(value)
        return [(init, op), (last, op.body.terminator)]
    if op.name == "scf.if":
        return [(side, block.terminator) for side, block in zip(incoming_values(value), op.blocks)]
    if op.name == PIN and op.case("memory_space") == "cc":
        return [(op["copy"], op)]
    addend = _addend(op)
    return [(addend[0], op)] if addend else []


def _partner(value: Value) -> list[Value]:
    """A loop's result for its argument, and the other way round."""
    op = value.op or value.block.op
    if op.name != "scf.for":
        return []
    inside, after = op.body.args[1:], op.results
    return [inside[after.index(value)] if value.op else after[inside.index(value)]]


def _web_of(seed: Value) -> _Web:
    web = _Web([seed])
    for value in web.values:
        web.values += [other for other in _partner(value) if other not in web.values]
        for link in _inputs(value):
            if link not in web.links + web.starts:
                follows = bool(_inputs(link[0]))
                (web.links if follows else web.starts).append(link)
                web.values += [link[0]] if follows and link[0] not in web.values else []
    return web


def _rewrite(function: Op, web: _Web) -> None:
    ((start, first),), liveness = web.starts, Liveness(function)
    if not all(
        liveness.dies_at(*link) and link[1].operands.count(link[0]) == 1 for link in web.links
    ):
        return
    read = [v for v in web.values if any((v, user) not in web.links for user in v.users)]
    b, fresh = HivmBuilder.before(first), is_zero(start)
    if not fresh and not _can_add_into(start, first, web, liveness):
        # Any other start is added afterwards, if nothing looks at the partial sums.
        only_the_total = first.name == "scf.for" and [value.op for value in read] == [first]
        if not only_the_total or start.defined_by(PIN):
            return
        users = list(read[0].users)
        total = HivmBuilder.after(first).apply("add", start, read[0])
        for user in users:
            user.replace_operand(read[0], total)
        fresh = True
    if fresh:
        seen_empty = any(_may_be_fresh(value, web, set()) for value in read)
        empty = b.empty(shape_of(start), start.element, {tile.MEMORY: "L0C"})
        new = b.zero_product(start) if seen_empty else empty
        _replace_start(web, new)
        start, fresh = new, not seen_empty
    flags = {start: b.constant(fresh, I1)}
    adds = [(op, addend) for value in web.values if (op := value.op) and (addend := _addend(op))]
    for _, (acc, product) in adds:
        product.set_group("init", [_flag(acc, flags) if fresh else flags[start]])
    for op, (_, product) in adds:
        product.move_before(op)
        product.set_group("dst", [v for v in op.group("src") if v is not product.result])
        op.replace_with(product.result)


def _replace_start(web: _Web, new: Value) -> None:
    """Only in the web's own position: the same zeros may start other values too."""
    ((old, op),) = web.starts
    if op.name not in ("scf.for", "scf.yield"):
        op.replace_operand(old, new)
        return
    owner, group = (op, "inits") if op.name == "scf.for" else (op.block.op, "values")
    pairs = zip(op.group(group), owner.results)
    op.set_group(group, [new if v is old and result in web.values else v for v, result in pairs])


def _can_add_into(start: Value, first: Op, web: _Web, liveness: Liveness) -> bool:
    if start.defined_by(*MATMULS):
        return liveness.dies_at(start, first)
    buffer = start.defined_by("bufferization.to_tensor")
    users = list(web.values[0].users)
    written_back = len(users) == 1 and users[0].name == COPY and not users[0].results
    return bool(
        buffer
        and memory_of(buffer["src"]) == "L0C"
        and written_back
        and root_of(users[0]["dst"]) is root_of(buffer["src"])
    )


def _may_be_fresh(value: Value, web: _Web, seen: set[Value]) -> bool:
    if value not in web.values:
        return True
    if value in seen or (value.op and _addend(value.op)):
        return False
    inputs = [source for source, _ in _inputs(value)]
    if value.op and value.op.name == "scf.for" and always_runs(value.op):
        inputs = inputs[1:]
    return any(_may_be_fresh(source, web, seen | {value}) for source in inputs)


def _flag(value: Value, flags: dict[Value, Value]) -> Value:
    """An i1 that is true while nothing has been added to `value`."""
    if value not in flags:
        op, inputs = value.op or value.block.op, [source for source, _ in _inputs(value)]
        if op.name == "scf.for":
            inside, after = (value, *_partner(value))[:: -1 if value.op else 1]
            init = _flag(inputs[0], flags)
            if value not in flags:
                flags[inside], flags[after] = carry(op, init)
                position = len(op.results) - 1
                last, end = _flag(inputs[1], flags), op.body.terminator
                end.set_group(
                    "values", [last if at == position else v for at, v in enumerate(end.operands)]
                )
        elif op.name == "scf.if":
            sides = [_flag(side, flags) for side in inputs]
            if value not in flags:
                for block, side in zip(op.blocks, sides):
                    block.terminator.set_group("values", [*block.terminator.operands, side])
                flags[value] = op.add_result(I1)
        elif op.name == PIN:
            flags[value] = _flag(inputs[0], flags)
        else:
            flags[value] = HivmBuilder.before(op).constant(False, I1)
    return flags[value]
