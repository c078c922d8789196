"""Loops, which come to count in `index`; branches; affine ops; and calls, which are inlined."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from ...errors import CompileError
from ...ir import abi, tile
from ...ir.attributes import UNIT
from ...ir.core import Block, Op, Value
from ...ir.dialects.affine import bounds_of
from ...ir.dialects.scf import forall_bounds
from ...ir.index import Index, Shape, constant_of, maximum, minimum
from ...ir.types import Type
from .buffers import load, store
from .shapes import inserted
from .translator import Translator, rule

_DEEPEST_CALL = 32


def _ours(op: Op) -> dict[str, object]:
    return tile.own_attributes(op.attrs)


def _carried(t: Translator, values: Sequence[Value], declared: Sequence[Value]) -> list[Value]:
    """A memref that a region passes on keeps its declared layout, which every path fits."""

    def fitted(new: Value, old: Value) -> Value:
        if not new.is_memref:
            return new
        type_ = replace(old.memref, element=new.element, memory=new.memref.memory)
        return new if type_ == new.type else t.b.convert("memref.cast", new, type_)

    return [fitted(new, old) for new, old in zip(values, declared, strict=True)]


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def _yield(end: Op, values: Sequence[Value], wanted: Sequence[Value]) -> None:
    for value, other in zip(values, wanted, strict=True):
        if value.type != other.type:
            raise CompileError(f"this gives {value.type} on one path and {other.type} on another")
    end.set_group("values", values)


def _loop(
    t: Translator,
    op: Op,
    bounds: Sequence[Index],
    inits: Sequence[Value],
    body: Callable[[Value, list[Value]], list[Value]],
) -> list[Value]:
    if isinstance(bounds[2], int) and bounds[2] <= 0:
        raise CompileError(f"the step of {op.name} must be positive")
    loop = t.b.loop(bounds[0], bounds[1], bounds[2], inits)
    loop.attrs |= {tile.PARALLEL: UNIT} if op.name == "scf.forall" and t.is_whole else _ours(op)
    with t.inside(loop.body):
        _yield(loop.body.terminator, body(loop.body.args[0], loop.body.args[1:]), inits)
    return loop.results


def _counted(t: Translator, op: Op, bounds: Sequence[Index], inits: Sequence[Value]) -> list[Value]:
    def body(counter: Value, carried: list[Value]) -> list[Value]:
        counter = t.b.cast(counter, op.body.args[0].element)
        return _carried(t, t.block(op.body, [counter, *carried]), op.results)

    return _loop(t, op, bounds, _carried(t, t.all(inits), op.results), body)


@rule("scf.for")
def _for(t: Translator, op: Op) -> list[Value]:
    return _counted(t, op, t.indices(op.operands[:3]), op.group("inits"))


@rule("affine.for")
def _affine_for(t: Translator, op: Op) -> list[Value]:
    (low, lows), (high, highs) = bounds_of(op)
    start = functools.reduce(maximum, low.apply(list(t.indices(lows))))
    stop = functools.reduce(minimum, high.apply(list(t.indices(highs))))
    step = op.attrs["step"]
    return _counted(t, op, [start, stop, getattr(step, "value", step)], op.group("inits"))


@rule("scf.forall")
def _forall(t: Translator, op: Op) -> list[Value]:
    """Its iterations may run in any order, so they run in this one."""
    ranges = list(zip(*map(t.indices, forall_bounds(op))))

    def nest(counters: list[Value], shared: list[Value]) -> list[Value]:
        if len(counters) < len(ranges):
            return _loop(
                t, op, ranges[len(counters)], shared, lambda i, now: nest([*counters, i], now)
            )
        t.block(op.body, [*counters, *shared])
        outputs = dict(zip(op.body.args[len(ranges) :], shared))
        for insert in op.body.terminator.body.ops:
            with t.at(insert):
                outputs[insert["dst"]] = inserted(t, insert, outputs[insert["dst"]])
        return list(outputs.values())

    return nest([], t.all(op.group("inits")))


@rule("scf.if")
def _if(t: Translator, op: Op) -> list[Value]:
    condition = t[op["condition"]]
    known = constant_of(condition)
    if known is not None and not _ours(op):
        region = op.regions[0 if known else 1]
        return t.block(region[0], []) if region else []
    branch = t.b.branch(condition, otherwise=len(op.blocks) == 2)
    branch.attrs |= _ours(op)
    for old, new in zip(op.blocks, branch.blocks):
        with t.inside(new):
            values = _carried(t, t.block(old, []), op.results)
        branch.results = branch.results or [Value(value.type, branch) for value in values]
        _yield(new.terminator, values, branch.results)
    return branch.results


@rule("scf.while")
def _while(t: Translator, op: Op) -> list[Value]:
    inits = _carried(t, t.all(op.operands), op.operands)
    before = Block(_types(inits))
    loop = t.b.op("scf.while", (), _ours(op), [[before], []], inits=inits)
    with t.inside(before):
        going, *passed = t.block(op.body, before.args)
        passed = _carried(t, passed, op.results)
        t.b.op("scf.condition", condition=going, values=passed)
    after = Block(_types(passed))
    after.parent, loop.regions[1] = loop, [after]
    loop.results = [Value(value.type, loop) for value in passed]
    with t.inside(after):
        values = _carried(t, t.block(op.blocks[1], after.args), op.operands)
        _yield(t.b.op("scf.yield"), values, inits)
    return loop.results


@rule("scf.execute_region", "scope.scope")
def _scope(t: Translator, op: Op) -> list[Value]:
    if len(op.blocks) != 1:
        raise CompileError(f"{op.name} with several blocks is not supported")
    return t.block(op.body, [])


@rule("func.call")
def _call(t: Translator, op: Op) -> list[Value]:
    name = op.attrs["callee"].name
    found = [f for f in abi.functions(t.module) if f.attrs["sym_name"] == name]
    if not found:
        raise CompileError(f"`@{name}` has no body in this file, so the call cannot be compiled")
    if found[0] in t.calls or len(t.calls) > _DEEPEST_CALL:
        raise CompileError(f"`@{name}` is recursive, or calls nest more than {_DEEPEST_CALL} deep")
    t.calls.append(found[0])
    results = t.block(found[0].body, t.all(op.operands))
    t.calls.pop()
    return results


def _mapped(t: Translator, op: Op, group: str) -> Shape:
    map_ = op.attrs["map"]
    if len(op.group(group)) != map_.dims + map_.symbols:
        raise CompileError(f"the map of {op.name} takes {map_.dims + map_.symbols} operands")
    return tuple(map_.apply(list(t.indices(op.group(group)))))


@rule("affine.apply", "affine.min", "affine.max")
def _affine(t: Translator, op: Op) -> Value:
    pick = maximum if op.name == "affine.max" else minimum
    return t.b.index(functools.reduce(pick, _mapped(t, op, "values")))


@rule("affine.load")
def _affine_load(t: Translator, op: Op) -> Value:
    return load(t, op, _mapped(t, op, "indices"))


@rule("affine.store")
def _affine_store(t: Translator, op: Op) -> list[Value]:
    return store(t, op, _mapped(t, op, "indices"))


@rule("cf.assert")
def _assert(t: Translator, op: Op) -> list[Value] | None:
    holds = constant_of(t[op["condition"]])
    if holds is not None and not holds:
        raise CompileError(f"this assertion fails for these arguments: {op.attrs['msg']}")
    return [] if holds else None
