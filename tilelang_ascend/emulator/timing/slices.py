"""Which scalars of a function matter to its time, and whether data decides any of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ...ir import abi, tile
from ...ir.core import Op, Value
from ...ir.effects import is_pure
from ...ir.elementwise import of_hivm
from ...ir.ops import CROSS_CORE_OPS, FLAG_OPS, LOOPS, MATMULS, ForLoop
from ...ir.simplify import incoming_values

_ON_DATA = ("hivm.hir.v", "memref.load", "memref.store", "hivm.hir.debug", "vector.", "ave.")
IDLE = ("cf.assert", "annotation.mark")


def in_gm(value: Value) -> bool:
    return value.is_memref and value.memref.memory in (None, "GM")


class Slices:
    """`steering` decides what is issued, and on which shapes. `wanted` adds the addresses on the
    chip, and `addressing` adds those in GM."""

    def __init__(self, module: Op, function: Op) -> None:
        self._functions = {f.attrs["sym_name"]: f for f in abi.functions(module)}
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        self._offsets: dict[Value, list[Value]] = defaultdict(list)
        steering: list[Value] = []
        wanted: list[Value] = []
        for op in dict.fromkeys(self.reached_from(function)):
            self._link(op)
            steering += _steering(op)
            wanted += _wanted(op)
        self.steering = self.feeding(steering)
        self.wanted = self.feeding(steering + wanted, on_chip=True)
        self.addressing = self.feeding(self.wanted, on_chip=True, in_memory=True)

    def reached_from(self, op: Op) -> Iterator[Op]:
        """`op`, the ops inside it, and those of the functions that they call."""
        for inner in (op, *(found for block in op.blocks for found in block.walk())):
            yield inner
            if callee := self._callee(inner):
                yield from self.reached_from(callee)

    def _callee(self, op: Op) -> Op | None:
        return self._functions.get(op.attrs["callee"].name) if op.name == "func.call" else None

    def feeding(
        self,
        roots: Iterable[Value],
        on_chip: bool = False,
        in_memory: bool = False,
        stop: Sequence[Value] = (),
    ) -> dict[Value, None]:
        """`roots` and all that they are computed from, through the addresses asked for."""
        found: dict[Value, None] = {}
        pending = list(roots)
        while pending:
            value = pending.pop()
            if value not in found:
                found[value] = None
                pending += [] if value in stop else self._sources[value]
                if in_memory if in_gm(value) else on_chip:
                    pending += self._offsets[value]
        return found

    def _link(self, op: Op) -> None:
        def flow(targets: Iterable[Value], sources: Iterable[Value]) -> None:
            for target, source in zip(targets, sources):
                self._sources[target].append(source)

        if op.name in (*LOOPS, "scf.if"):
            for value in (*op.results, *(arg for block in op.blocks for arg in block.args)):
                self._sources[value] += incoming_values(value)
            if op.name == "scf.for":
                self._sources[op.body.args[0]] += ForLoop.of(op).bounds
        elif callee := self._callee(op):
            flow(callee.body.args, op.operands)
            flow(op.results, callee.body.terminator.operands)
        elif is_pure(op):
            rest = list(op.operands)
            for offset in _offsets(op):
                rest.remove(offset)
                self._offsets[op.result].append(offset)
            self._sources[op.result] += rest


def loaded(values: Iterable[Value]) -> Op | None:
    """An op that reads one of `values` from memory."""
    for value in values:
        op = value.op
        computes = op is None or is_pure(op) or op.name.startswith(("scf.", "func."))
        if not computes and not value.is_memref:
            return op
    return None


def _offsets(op: Op) -> tuple[Value, ...]:
    if op.name in ("memref.subview", "memref.reinterpret_cast"):
        return op.group("offsets")
    if op.name == "memref.view":
        return tuple(op.operands[1:2])
    return op.group("addresses") if op.name == "hivm.hir.pointer_cast" else ()


def _is_instruction(op: Op) -> bool:
    return not (is_pure(op) or op.name in IDLE or op.name.startswith(("scf.", "func.")))


def _steering(op: Op) -> list[Value]:
    if op.name in ("scf.for", "scf.if", "scf.condition"):
        return list(op.operands[: 3 if op.name == "scf.for" else 1])
    if not _is_instruction(op):
        return []
    found = [value for value in op.operands if value.is_memref]
    if op.name in MATMULS:
        return found + [op[side] for side in "mkn"]
    if op.name in (*FLAG_OPS, *CROSS_CORE_OPS):
        return list(op.operands)
    if tile.custom_op(op) is tile.COPY_WINDOW:
        window = tile.COPY_WINDOW.operands(op)
        return [*found, window["rows"], window["columns"]]
    return found


def _wanted(op: Op) -> list[Value]:
    if not _is_instruction(op) or op.name.startswith(_ON_DATA) or of_hivm(op):
        return []
    return [value for value in op.operands if value.is_memref or not value.element.is_float]
