"""AutoSubTiling: shares a mixed kernel's Vector work between the block's two Vector cores.

Needs placed tensors. Axes that ops tie together form a class. A class can be halved if nothing
reduces, scans or cuts along it; the pass applies when every tile that leaves UB has such an axis.
Tiles without one, such as a bias row, are computed by both cores.

    %s = copy %workspace : 64x128    =>    %s = copy %workspace[32 * core] : 32x128
"""

from __future__ import annotations

from collections import Counter

from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.attributes import UNIT
from ...ir.builders.base import Builder, static
from ...ir.builders.hivm import HivmBuilder
from ...ir.core import Op, Value
from ...ir.effects import accesses, uses_both_vector_cores
from ...ir.elementwise import of_hivm
from ...ir.index import (
    Expr,
    Index,
    Shape,
    constant_of,
    expr_of,
    leaves,
    lower,
    maximum,
    minimum,
    round_up,
    upper,
)
from ...ir.ops import COPY, MATMULS, RESHAPES, memory_of
from ...ir.shapes import placement_of, root_of, shape_of
from ...ir.simplify import incoming_values, simplify
from ...ir.types import I64, Tensor
from ...target.chips import FRACTAL_ROWS
from ..analysis.loops import loops_around
from ..context import Context
from .assign_memory_spaces import memory_space_of
from .fold_cube import accumulators

_SHORTEST = 8
_SAME_AXES = ("hivm.hir.vcast", "hivm.hir.vbrc", "hivm.hir.bitcast", "hivm.hir.varange")
_ONE_CORE = ("memref.alloc", "tensor.extract", "hivm.hir.debug", "hivm.hir.sync_block")

Axis = tuple[Value, int]


class _Classes:
    """Union-find over the axes of UB tensors."""

    def __init__(self) -> None:
        self.parent: dict[Axis, Axis] = {}
        self.fixed: list[Axis] = []  # axes that cannot be halved

    def of(self, value: Value, axis: int) -> Axis:
        found = value, axis
        while found in self.parent:
            found = self.parent[found]
        return found

    def tie(self, a: Value, b: Value, pairs: list[tuple[int, int]] | None = None) -> None:
        for x, y in pairs if pairs is not None else enumerate(range(a.shaped.rank)):
            if 1 not in (a.shaped.shape[x], b.shaped.shape[y]) and self.of(a, x) != self.of(b, y):
                self.parent[self.of(a, x)] = self.of(b, y)

    def fix(self, *values: Value) -> None:
        self.fixed += [(value, axis) for value in values for axis in range(value.shaped.rank)]


def subtile(function: Op, context: Context) -> None:
    if not (context.options.subtile and function.find(*MATMULS) and _is_shareable(function)):
        return
    ops = function.body.walk()
    tensors = [
        v
        for op in ops
        for v in (*op.results, *(a for b in op.blocks for a in b.args))
        if v.is_tensor
    ]
    carried = dict.fromkeys(accumulators(function), "L0C")
    carried |= {
        v: "L1"
        for v in tensors
        if any(memory_space_of(f, carried) == "L1" for f in incoming_values(v))
    }
    homes = {value: memory_space_of(value, carried) for value in tensors}
    in_ub = [value for value in tensors if homes[value] == "UB"]
    classes = _classes(ops, in_ub)
    borders: dict[Op, tuple[Value, str]] = {}  # the UB side of a copy, and the other's memory
    for op in function.find(COPY):
        sides = [op["src"], op.result if op.results else op["dst"]]
        memories = [homes.get(side) or memory_of(side) for side in sides]
        if memories == ["L1", "UB"]:  # that path serves one Vector core
            return
        if memories.count("UB") == 1:
            borders[op] = sides[memories[1] == "UB"], memories[memories[0] == "UB"]
            if len(op.group("src")) > 1 or shape_of(sides[0]) != shape_of(sides[1]):
                classes.fix(borders[op][0])
            if not op.results and tile.ATOMIC not in op.attrs:
                classes.fixed += [(op["src"], axis) for axis in _sliding_axes(op)]
            stored = op["src"].defined_by(COPY)
            if stored in borders and memories[0] == "GM":  # each core reads back its own half
                classes.tie(op.result, stored["src"])
    if halves := _choose(classes, in_ub, borders):
        _halve(function, ops, classes, halves, in_ub, borders)
        simplify(function)


def _is_shareable(function: Op) -> bool:
    """Whether the two cores could not get in each other's way."""
    policy = SyncPolicy.of(function)
    by_hand = policy.manual or policy.manual_cross
    if (
        by_hand
        or uses_both_vector_cores(function)
        or function.find(*_ONE_CORE, "hivm.hir.set_flag")
    ):
        return False
    found = [
        (root_of(v), w, tile.ATOMIC in op.attrs) for op in function.walk() for v, w in accesses(op)
    ]
    uses = Counter(root for root, _, atomic in found if not atomic)
    return all(uses[root] == (not atomic) for root, writes, atomic in found if writes)


def _sliding_axes(store: Op) -> list[int]:
    """Those along which a loop moves a store by less than its size, into the other core's half."""
    loops = [loop for loop in loops_around(store.block) if tile.BLOCK_LOOP not in loop.attrs]
    steps = {op.body.args[0]: constant_of(op["step"]) or 1 for op in loops if op.name == "scf.for"}
    place, shape = placement_of(store["dst"]), shape_of(store["dst"])
    moves = [
        abs(factor) * (steps.get(atom, 1) if isinstance(atom, Value) else 1)
        for atom, factor in (place.offset.terms if isinstance(place.offset, Expr) else ())
        if loops and any(map(loops[-1].contains, leaves(Expr(((atom, 1),)))))
    ]
    return [
        axis
        for axis, (size, stride) in enumerate(zip(shape, place.strides))
        if any(lower(stride) <= move < upper(size) * upper(stride) for move in moves)
    ]


def _classes(ops: list[Op], in_ub: list[Value]) -> _Classes:
    classes, known = _Classes(), set(in_ub)
    for value in in_ub:
        for source in incoming_values(value):
            classes.tie(value, source)
    for op in ops:
        if op.regions or not op.results or op.result not in known:
            continue
        sources = [source for source in op.group("src") + op.group("indices") if source in known]
        for result, init in zip(op.results, op.group("dst")):
            classes.tie(result, init)
        along = op.attrs.get("reduce_dims") or op.attrs.get("cum_dims") or ()
        along = along or [op.attrs[key] for key in ("sort_axis", "flip_axis") if key in op.attrs]
        classes.fixed += [(sources[0], axis) for axis in along]
        if op.name == "hivm.hir.vtranspose":
            classes.tie(op.result, sources[0], list(enumerate(op.attrs["permutation"])))
        elif op.name == "hivm.hir.vgather":
            last = op.result.shaped.rank - 1
            classes.fixed += [(value, last) for value in (op.result, *sources)]
            for source in sources:
                classes.tie(op.result, source, [(axis, axis) for axis in range(last)])
        elif op.name in RESHAPES:
            _tie_reshape(classes, op.result, sources[0])
        elif of_hivm(op) or along or op.name in (*_SAME_AXES, COPY, "tensor.empty"):
            for result, source in ((r, s) for r in op.results for s in sources):
                classes.tie(result, source)
        else:
            classes.fix(*op.results, *sources)
    return classes


def _tie_reshape(classes: _Classes, result: Value, source: Value) -> None:
    new, old = ([(a, s) for a, s in enumerate(shape_of(v)) if s != 1] for v in (result, source))
    if [size for _, size in new] == [size for _, size in old]:
        classes.tie(result, source, [(x, y) for (x, _), (y, _) in zip(new, old)])
    else:
        classes.fix(result, source)


def _choose(
    classes: _Classes, in_ub: list[Value], borders: dict[Op, tuple[Value, str]]
) -> dict[Axis, int]:
    """The classes to halve, each with the first core's share; none if the work cannot be shared."""
    axes = {v: [classes.of(v, axis) for axis in range(v.shaped.rank)] for v in in_ub}
    barred = {classes.of(*axis) for axis in classes.fixed}
    barred |= {found for own in axes.values() for found in own if own.count(found) > 1}
    on_chip = [value for value, memory in borders.values() if memory != "GM"]
    barred |= {found for value in on_chip for found in axes[value][1:]}  # those paths split by rows
    halves: dict[Axis, int] = {}
    for value in [v for op, (v, _) in borders.items() if v is op["src"]] + on_chip:
        if not halves.keys() & axes[value]:
            usable = [
                c
                for c, s in zip(axes[value], shape_of(value))
                if upper(s) >= _SHORTEST and c not in barred
            ]
            if not usable:
                return {}
            most = max(
                upper(s)
                for v, own in axes.items()
                for c, s in zip(own, shape_of(v))
                if c == usable[0]
            )
            halves[usable[0]] = round_up(-(-int(most) // 2), FRACTAL_ROWS if on_chip else 1)
            barred |= {found for own in axes.values() if usable[0] in own for found in own}
    return halves


def _share(size: Index, half: int, core: Index) -> Index:
    return maximum(minimum(size - core * half, half), 0)


def _core(b: Builder) -> Index:
    return expr_of(b.op("hivm.hir.get_sub_block_idx", [I64]).result)


def _part(b: Builder, whole: Value, axis: int, half: int, core: Index) -> Value:
    sizes = list(shape_of(whole))
    sizes[axis] = _share(sizes[axis], half, core)
    return b.subview(whole, [core * half if at == axis else 0 for at in range(len(sizes))], sizes)


def _halve(
    function: Op,
    ops: list[Op],
    classes: _Classes,
    halves: dict[Axis, int],
    in_ub: list[Value],
    borders: dict[Op, tuple[Value, str]],
) -> None:
    core = _core(Builder.at_start(function.body))
    function.attrs[tile.BOTH_VECTOR_CORES] = UNIT
    cuts = {
        v: (a, halves[c])
        for v in in_ub
        for a in range(v.shaped.rank)
        if (c := classes.of(v, a)) in halves
    }
    shapes: dict[Value, Shape] = {}
    for value, (axis, half) in cuts.items():
        old = shape_of(value)
        shapes[value] = (*old[:axis], _share(old[axis], half, core), *old[axis + 1 :])
    for value, shape in shapes.items():
        value.type = Tensor(static(shape), value.element)
    for op in ops:
        b = HivmBuilder.before(op)
        if op in borders and borders[op][0] in cuts:
            if op["src"].is_memref:
                op.set_group("src", [_part(b, op["src"], *cuts[borders[op][0]], core)])
            else:
                op.attrs[tile.HALVED] = cuts[borders[op][0]]
        elif op.results and op.result in cuts:
            _resize(b, op, shapes[op.result], *cuts[op.result], core)


def _resize(b: HivmBuilder, op: Op, shape: Shape, axis: int, half: int, core: Index) -> None:
    if op.name == "tensor.empty":
        op.set_group("sizes", b.dynamic(shape))
    elif op.name in RESHAPES:
        op.replace_with(b.reshape(op["src"], shape))
    elif op.name == "hivm.hir.varange":
        start = sum(map(expr_of, op.group("offset")))
        op.set_group("offset", [b.index(start + core * half * expr_of(op.group("strides")[axis]))])


def route_halves(function: Op, context: Context) -> None:
    """After bufferization, points each halved copy at its core's part of the other side."""
    copies = [op for op in function.find(COPY) if tile.HALVED in op.attrs]
    for op in copies:
        (axis, half), b = op.attrs.pop(tile.HALVED), Builder.before(op)
        if memory_of(op["src"]) == "L0C":
            _send_to_both(b, op, half)
        else:
            side = "dst" if memory_of(op["src"]) == "UB" else "src"
            op.set_group(side, [_part(b, op[side], axis, half, _core(b))])
    if copies:
        simplify(function)


def _send_to_both(b: Builder, op: Op, half: int) -> None:
    """The Cube writes both UBs: at once if the halves are equal, and otherwise in turn."""
    source, buffer = op["src"], root_of(op["dst"])
    rows, columns = shape_of(source)
    if rows == 2 * half:
        b.op(
            COPY,
            (),
            op.attrs | {tile.DUAL: UNIT},
            src=source,
            dst=b.corner(buffer, (half, columns)),
        )
    else:
        for core in range(2):
            part = _part(b, source, 0, half, core)
            b.op(
                COPY,
                (),
                op.attrs | {tile.SUB_BLOCK: core},
                src=part,
                dst=b.corner(buffer, shape_of(part)),
            )
    op.erase()
