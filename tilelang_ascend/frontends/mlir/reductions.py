"""Finds the reductions that the Vector and Cube units have in the body of a structured op.

%y = arith.addf %acc, (arith.mulf %a, %b)       a sum, and here a product of matrices
%y = arith.select (%x > %acc), %x, %acc         a maximum, perhaps with its position
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ...ir.builders.decompose import uniform, unless_nan
from ...ir.builders.hfusion import identity_of
from ...ir.core import Block, Op, Value
from ...ir.dialects.arith import FLOAT_PREDICATES, INTEGER_PREDICATES
from ...ir.types import I1
from .arithmetic import ON_TRUTH, function_named
from .iteration import Field, Space

Run = Callable[[Sequence[Op], dict[Value, Field]], None]

_COMBINERS = {
    f"arith.{name}": function_named(name).removesuffix("num")
    for name in [
        "addf",
        "addi",
        "subf",
        "subi",
        "mulf",
        "muli",
        "maximumf",
        "minimumf",
        "maxnumf",
        "minnumf",
        "maxsi",
        "minsi",
        "andi",
        "ori",
        "xori",
    ]
}


def dependents(body: Block, values: Sequence[Value]) -> list[Op]:
    """The ops of `body`, short of its terminator, that `values` flow into."""
    reached, found = set(values), []
    for op in body.ops[:-1]:
        if op.results and reached.intersection(op.operands):
            reached.update(op.results)
            found.append(op)
    return found


def with_initial(space: Space, total: Field, initial: Field, combiner: str) -> Field:
    unset = initial.value.defined_by("tensor.empty")
    if combiner != "sub" and (
        unset or uniform(initial.value) == identity_of(combiner, total.value.element)
    ):
        return total
    return space.compute(combiner, initial, total)


def reduce_at_once(
    space: Space, body: Block, inputs: int, fields: dict[Value, Field], summed: list[int], run: Run
) -> list[Field] | None:
    """The body's results over all of `summed`; `None` if it must be run step by step.

    `fields` holds the accumulators' first values, and all that does not depend on them.
    """
    accumulators, ends = body.args[inputs:], body.terminator.operands
    terms = [_term(end, accumulator, fields) for end, accumulator in zip(ends, accumulators)]
    if all(terms):
        return [
            _combine(space, end, fields[accumulator], term, fields, summed)
            for end, accumulator, term in zip(ends, accumulators, terms)
            if term
        ]
    return _select(space, body, accumulators, fields, summed, run)


def _term(end: Value, accumulator: Value, fields: dict[Value, Field]) -> Value | None:
    """`x`, if `end` is `accumulator + x` or the like."""
    op = end.defined_by(*_COMBINERS)
    if not op or list(accumulator.users) != [op]:
        return None
    left, right = op.operands
    if left is not accumulator and _COMBINERS[op.name] == "sub":
        return None
    other = right if left is accumulator else left
    return other if other in fields and not _is_accumulator(other, end.block) else None


def _is_accumulator(value: Value, body: Block) -> bool:
    return value in body.args[-len(body.terminator.operands) :]


def _combine(
    space: Space,
    end: Value,
    initial: Field,
    term: Value,
    fields: dict[Value, Field],
    summed: list[int],
) -> Field:
    assert end.op
    combiner, field = _COMBINERS[end.op.name], fields[term]
    if end.type is I1:
        combiner = ON_TRUTH.get(combiner, combiner)
    inner = "add" if combiner == "sub" else combiner
    if end.op.name.endswith("numf"):
        field = _without_nan(space, field, combiner)
    product = term.defined_by("arith.mulf", "arith.muli")
    if inner == "add" and product and product.block is end.block:
        sides = [x.defined_by("arith.extf", "arith.extsi") for x in product.operands]
        narrow = [
            s["src"] if s and s["src"] in fields else x for s, x in zip(sides, product.operands)
        ]
        total = space.contract(fields[narrow[0]], fields[narrow[1]], summed, field.value.element)
    else:
        total = space.reduce(field, inner, summed)
    if end.op.name.endswith("numf") and uniform(initial.value) != identity_of(inner, end.element):
        return space.compute(f"{combiner}num", initial, total)
    return with_initial(space, total, initial, combiner)


def _without_nan(space: Space, field: Field, combiner: str) -> Field:
    value = field.value
    if not value.element.is_float:
        return field
    neutral = space.b.like(identity_of(combiner, value.element), value)
    return Field(unless_nan(space.b, value, neutral), field.axes)


def _compare(op: Op, left: float, right: float) -> bool:
    name: str = (FLOAT_PREDICATES if op.name == "arith.cmpf" else INTEGER_PREDICATES)[
        op.attrs["predicate"]
    ]
    if math.isnan(left + right):
        return name[0] == "u"
    return name == "ord" or (name != "uno" and bool(getattr(operator, name[-2:])(left, right)))


def _extreme(pick: Callable[..., float], keeps_nan: bool) -> Callable[..., float]:
    def choose(op: Op, *pair: float) -> float:
        numbers = [number for number in pair if not math.isnan(number)]
        return math.nan if keeps_nan and len(numbers) < 2 else pick(numbers, default=math.nan)

    return choose


# These only order their operands, so a few trials show what a body made of them does.
ORDERING: dict[str, Callable[..., Any]] = {
    "arith.cmpf": _compare,
    "arith.cmpi": _compare,
    "arith.select": lambda op, test, left, right: left if test else right,
    "arith.andi": lambda op, left, right: left and right,
    "arith.ori": lambda op, left, right: left or right,
    **{f"arith.max{kind}": _extreme(max, kind == "imumf") for kind in ("imumf", "numf", "si")},
    **{f"arith.min{kind}": _extreme(min, kind == "imumf") for kind in ("imumf", "numf", "si")},
}


def only_orders(op: Op) -> bool:
    if op.name.startswith("arith.cmp"):
        floats = op.name == "arith.cmpf"
        return op.attrs["predicate"] in (range(1, 15) if floats else range(6))
    return op.name in ORDERING and (
        op.result.type is I1 or op.name not in ("arith.andi", "arith.ori")
    )


def _partner(accumulator: Value, ops: Sequence[Op], fields: dict[Value, Field]) -> Value | None:
    """The one new value that `accumulator` is compared with or replaced by."""
    met = {x for op in ops if accumulator in op.operands for x in op.operands[-2:]}
    met.discard(accumulator)
    found = met.pop() if len(met) == 1 else None
    return (
        found
        if found in fields and found and not _is_accumulator(found, accumulator.block)
        else None
    )


def _select(
    space: Space,
    body: Block,
    accumulators: Sequence[Value],
    fields: dict[Value, Field],
    summed: list[int],
    run: Run,
) -> list[Field] | None:
    """A maximum or minimum written with comparisons, with or without its position."""
    ops, ends = dependents(body, accumulators), body.terminator.operands
    news = [new for acc in accumulators if (new := _partner(acc, ops, fields))]
    if len(news) != len(accumulators) or len({*news}) != len(news) or len(news) > 2:
        return None
    everything = dependents(body, [*accumulators, *news])
    wanted = {x for op in ops for x in op.operands} | {*ends}
    for op in reversed(everything):
        wanted |= {*op.operands} if op.result in wanted else set()
    ops = [op for op in everything if op.result in wanted]
    pairs = [{*pair} for pair in zip(accumulators, news)]
    for op in ops:
        paired = op.operands[-1].type is I1 or any({*op.operands[-2:]} <= pair for pair in pairs)
        if not (only_orders(op) and paired):
            return None
    if not wanted <= {*accumulators, *news, *(op.result for op in ops)}:
        return None

    for key in range(len(news)):

        def trial(new: float, position: float, key: int = key) -> list[float]:
            """The best value and its position after a step from 1 at position 1."""
            known: dict[Value, Any] = dict.fromkeys(accumulators, 1)
            known |= dict.fromkeys(news, position) | {news[key]: new}
            for op in ops:
                known[op.result] = ORDERING[op.name](op, *(known[x] for x in op.operands))
            return [known[end] for end in (ends[key], *ends[:key], *ends[key + 1 :])]

        for combiner, better, worse in (("max", 2, 0), ("min", 0, 2)):
            if all(
                trial(better, at) == [better, at][: len(news)] and {*trial(worse, at)} == {1}
                for at in (0, 2)
            ):
                values = fields[news[key]]
                if not math.isnan(trial(math.nan, 2)[0]):
                    values = _without_nan(space, values, combiner)
                found = {news[key]: space.reduce(values, combiner, summed)}
                for other in {*news} - {news[key]}:
                    ties = (trial(1, 0)[1], trial(1, 2)[1])
                    counts = len(summed) == 1 and _is_position(other, summed[0])
                    first = {(0, 1): True, (1, 2): False}.get(ties)  # type: ignore[arg-type]
                    first = ties == (1, 1) if first is None and counts else first
                    if first is None:
                        return None
                    found[other] = position_of(
                        space, values, found[news[key]], fields[other], summed, first
                    )
                final = fields | found
                run(ops, final)
                unset = all(fields[acc].value.defined_by("tensor.empty") for acc in accumulators)
                return [final[value] for value in (news if unset else ends)]
    return None


def _is_position(value: Value, axis: int) -> bool:
    while op := value.defined_by("arith.index_cast", "arith.index_castui"):
        value = op["src"]
    return bool((op := value.defined_by("linalg.index")) and op.attrs["dim"] == axis)


def position_of(
    space: Space, values: Field, best: Field, positions: Field, summed: list[int], first: bool
) -> Field:
    """The least or greatest of `positions` at which `values` holds `best`."""
    hit = space.compute("eq", values, best)
    if values.value.element.is_float:
        hit = space.compute("or", hit, space.compute("isnan", values))
    combiner, element = "min" if first else "max", positions.value.element
    never = Field(space.b.constant(identity_of(combiner, element), element))
    return space.reduce(space.compute("select", hit, positions, never), combiner, summed)
