"""Placement (the vendor's InsertCVLoadStore): gives every tensor a memory.

Products are anchored in L0C with their operands in L1, and Vector work in UB. A load goes
straight to whichever memories need it. Where producer and user disagree, copies follow the
chip's paths, through a GM workspace if there is no direct one. Pins override all this.

    vexp (mmad ...)    =>    mmad in L0C; copy to GM; copy to UB; vexp
"""

from __future__ import annotations

from typing import Any

from ...diagnostics import warn
from ...errors import CompileError, Location, TileError, locate
from ...ir import tile
from ...ir.abi import SyncPolicy
from ...ir.attributes import UNIT
from ...ir.builders.hivm import HivmBuilder, is_zero, load_of, splat_value
from ...ir.core import Op, Value
from ...ir.effects import written_roots
from ...ir.index import is_multiple
from ...ir.ops import COPY, LOOPS, MATMULS, PIN, SCALES, memory_of
from ...ir.shapes import index_list, placement_of, root_of, shape_of
from ...ir.simplify import incoming_values, simplify
from ...ir.types import ADDRESS_SPACES, CUBE_MEMORIES
from ...target.chips import FRACTAL_ROWS, fractal_columns
from ...target.pipes import path_pipe
from ..analysis.liveness import TENSOR_VIEWS
from ..context import Context
from .fold_cube import accumulators

_MEMORIES = {space: memory for memory, space in ADDRESS_SPACES.items()}
_FEED = {"a": "L0A", "b": "L0B"}


def assign_memory_spaces(function: Op, context: Context) -> None:
    placer = _Placer(function, context)
    for op in function.body.walk():
        try:
            placer.place(op)
        except TileError as error:
            raise locate(error, op.loc) from None
    simplify(function)


def memory_space_of(value: Value, carried: dict[Value, str]) -> str | None:
    """A tensor's memory; `None` for a copy that has not been given a destination yet."""
    op = value.op
    if op is None or op.regions:
        return carried.get(value, "UB")
    if op.name in TENSOR_VIEWS:
        return memory_space_of(op["src"], carried)
    if op.name == "bufferization.to_tensor":
        return memory_of(op["src"])
    if op.name in MATMULS:
        return "L0C"
    empty = op if op.name == "tensor.empty" else op["dst"].defined_by("tensor.empty")
    memory: str | None = empty.attrs.get(tile.MEMORY) if empty else None
    return memory or (None if op.name == COPY else "UB")


class _Placer:
    def __init__(self, function: Op, context: Context) -> None:
        self.chip = context.chip
        self.manual = SyncPolicy.of(function).manual
        self.written = written_roots(function.walk())
        self.both_cores = any(tile.EACH_VECTOR_CORE in op.attrs for op in function.walk())
        self.carried = dict.fromkeys(accumulators(function), "L0C")
        self.transposes: dict[Value, Value] = {}  # with their operands before those moved to UB
        self.in_l1: dict[Value, Location] = {}  # what was pinned there, and on which line
        self.copies: dict[tuple[Value, str], list[Value]] = {}

    def home(self, value: Value) -> str | None:
        return memory_space_of(value, self.carried)

    def place(self, op: Op) -> None:
        if op.name == "hivm.hir.vtranspose" and op.results:
            self.transposes[op.result] = op["src"]
        if op.name == PIN:
            self._pin(op)
        elif op.name in MATMULS:
            for side, feed in _FEED.items():
                wanted = feed if self.home(op[side]) in _FEED.values() else "L1"
                op.set_group(side, [self.obtain(op[side], wanted, op)])
            for scale in filter(op.group, SCALES):
                op.set_group(scale, [self.obtain(op[scale], "L1", op)])
        elif op.name == COPY:
            self._store(op) if not op.results else None
        elif op.name.startswith("scf."):
            self._control_flow(op)
        elif op.name not in TENSOR_VIEWS:
            empties = [value for value in op.group("dst") if value.defined_by("tensor.empty")]
            op.set_operands(
                [
                    self.obtain(v, "UB", op) if v.is_tensor and v not in empties else v
                    for v in op.operands
                ]
            )
            group = {"memref.load": "src", "memref.store": "dst"}.get(op.name)
            if group and memory_of(op[group]) in CUBE_MEMORIES:
                raise CompileError("single elements can only be read and written in UB and GM")

    def _control_flow(self, op: Op) -> None:
        if op.name in ("scf.for", "scf.if"):
            self._keep_operands_in_l1(op)
        owner = op if op.regions else op.block.op
        group = "inits" if op.regions else "values"
        if op.name != "scf.if":
            pairs = zip(op.group(group), owner.results)
            op.set_group(
                group, [self._handed_on(v, result, op) if v.is_tensor else v for v, result in pairs]
            )

    def _handed_on(self, value: Value, result: Value, at: Op) -> Value:
        memory = self.carried.get(result, "UB")
        if memory != "L1":
            if value in self.in_l1:
                warn(
                    "this pin to L1 is not kept: the tile passes through a loop or branch where it "
                    f"is not only loaded and multiplied, so it moves to {memory}. Pin it where it "
                    "is multiplied.",
                    self.in_l1[value],
                )
            return self.obtain(value, memory, at)
        # L1 cannot be copied to L1, so the tile is brought in here, where its buffer is free.
        pin = value.defined_by(COPY)
        assert pin
        pin.move_before(at)
        return self.obtain(value, "L1", at)

    def _keep_operands_in_l1(self, op: Op) -> None:
        """A carried value that is only ever loaded and multiplied needs no trip through UB."""
        for position, result in enumerate(op.results):
            values = [result, *op.body.args[position + 1 : position + 2]]
            users = [(value, user) for value in values for user in value.users]
            if not result.is_tensor or not all(
                u.name in MATMULS and v is not u["dst"] for v, u in users
            ):
                continue
            sources = incoming_values(result)
            blocks = [op.block, op.body] if op.name == "scf.for" else op.blocks
            if all(self._is_movable_load(v) and v.block is at for v, at in zip(sources, blocks)):
                self.carried |= dict.fromkeys(values, "L1")

    def _is_movable_load(self, value: Value) -> bool:
        pin = value.defined_by(PIN)
        if pin and (pin.case("memory_space") != "cbuf" or len(pin.attrs) > 1):
            return False
        load = load_of(pin["copy"] if pin else value)
        stable = load and root_of(load["src"]) not in self.written and not self.manual
        return bool(stable and load and len(value.users) == 1 and _has_rows(load["src"]))

    def _store(self, op: Op) -> None:
        source, target = op["src"], memory_of(op["dst"])
        if source.is_memref:
            path_pipe(self.chip, memory_of(source), target)
            return
        home = (not source.defined_by(*TENSOR_VIEWS) and self.home(source)) or "UB"
        if (
            home == "L0C"
            and target == "GM"
            and not (_has_rows(op["dst"]) and tile.ATOMIC not in op.attrs)
        ):
            if source.element is not op["dst"].element or len(
                op.attrs.keys() - {tile.CORE, tile.ATOMIC}
            ):
                source = self._finished_on_the_way(op)
            home = "UB"
        direct = (home, target) in self.chip.paths and (target == "GM" or home == "L0C")
        op.set_group(
            "src", [self.obtain(source, home if direct else "UB" if target == "GM" else target, op)]
        )

    def _finished_on_the_way(self, store: Op) -> Value:
        """The cast or ReLU that was folded into `store`, as a copy of its own."""
        attrs, store.attrs = store.attrs, {}
        source, element = store["src"], store["dst"].element
        return HivmBuilder.before(store).into_new(COPY, [source], shape_of(source), element, attrs)

    def _pin(self, op: Op) -> None:
        memory, source = _MEMORIES[op.case("memory_space")], op["copy"]
        if memory in CUBE_MEMORIES and source.shaped.rank != 2:
            raise CompileError(
                f"{memory} holds matrices, but this tile has {source.shaped.rank} axes"
            )
        fed = source.element in self.chip.matmul_types | self.chip.scaled_types
        if memory in ("L1", *_FEED.values()) and not fed:
            raise CompileError(f"{memory} feeds the Cube, which cannot take {source.element.numpy}")
        if memory == "GM" and load_of(source):
            op.replace_with(source)
            return
        value = self.obtain(source, memory, op)
        wishes = {key: op.attrs[key] for key in (tile.BUFFERS, tile.ADDRESS) if key in op.attrs}
        if wishes:
            empty = _own_empty(value)
            if empty is None and memory == "UB":
                empty = _own_empty(value := HivmBuilder.before(op).move(value, "UB"))
            if empty is None:
                raise CompileError(
                    f"this tile already has its buffer in {memory}; pin it where it starts"
                )
            empty.attrs |= wishes | {tile.PINNED: UNIT}
        if memory == "L1":
            self.in_l1[value] = op.loc
        op.replace_with(value)

    def obtain(self, value: Value, memory: str, user: Op) -> Value:
        """`value` in `memory`, for `user`."""
        view = value.defined_by(*TENSOR_VIEWS)
        if self.home(value) == memory and not (
            view and memory != "UB" and not _is_window(view, memory)
        ):
            return value
        known = self.copies.setdefault((value, memory), [])
        found = next((copy for copy in known if _dominates(copy, user)), None)
        if found is None:
            known.append(found := self._bring(value, memory, _outside_loops(user, value)))
        return found

    def _bring(self, value: Value, memory: str, at: Op) -> Value:
        op, b, home = value.op, HivmBuilder.before(at), self.home(value)
        b.loc = op.loc if op else b.loc
        if op and op.name in TENSOR_VIEWS and home != "UB":
            stays = (
                memory in CUBE_MEMORIES and home in (None, "L1", memory) and _is_window(op, memory)
            )
            base = "L1" if stays and home != memory else "UB"
            cut = b.insert(op.clone({op["src"]: self.obtain(op["src"], base, at)})).result
            return self.obtain(cut, memory, at)
        if memory == "L0C":
            if is_zero(value):
                zeros = b.zero_product(value)
                self.place(zeros.owner)  # type: ignore[arg-type]
                return zeros
            raise CompileError(
                "only the result of `@`, or zeros to add such results to, can be in L0C"
            )
        if memory == "L1" and (scalar := splat_value(value)):
            init = b.empty(shape_of(value), value.element, {tile.MEMORY: "L1"})
            return b.op("hivm.hir.vbrc", [init.type], src=scalar, dst=init).result
        if memory in _FEED.values() and home not in _FEED.values():
            staged = self.obtain(self.transposes.get(value, value), "L1", at)
            return b.move(
                staged, memory, {tile.TRANSPOSE: UNIT} if value in self.transposes else {}
            )
        if op and home is None:
            return self._direct_copy(op, memory, at)
        assert home
        if self._has_path(value, home, memory):
            early = op and not op.regions and (memory == "GM" or home == "L0C")
            return (HivmBuilder.after(op) if op and early and at.block is op.block else b).move(
                value, memory
            )
        middle = next(
            (m for m in ("GM", "UB") if m not in (home, memory) and (home, m) in self.chip.paths),
            None,
        )
        if middle is None and home == "L1" and op and op.name == COPY:  # back to where it came from
            if op["src"].is_memref or op["src"].element is not value.element:
                return self._direct_copy(op, memory, at)
            return self.obtain(op["src"], memory, at)
        if middle is None and home == "L1":
            raise CompileError("this tile is in L1, from where it cannot reach both Vector cores")
        if middle is None:
            raise CompileError(
                f"this tile is in {home}, which only feeds the "
                f"{'left' if home == 'L0A' else 'right'} "
                f"side of `@`, but it is needed in {memory}. Pin it to L1 instead."
            )
        return self.obtain(self.obtain(value, middle, at), memory, at)

    def _has_path(self, value: Value, source: str, target: str) -> bool:
        if self.both_cores and "UB" in (source, target) and {source, target} & {"L1", "L0C"}:
            return False  # these paths serve one Vector core, and each needs the whole tile
        # Fixpipe writes L1 in 16-bit fractals only.
        return (source, target) in self.chip.paths and not (
            (source, target) == ("L0C", "L1") and value.element.bits != 16
        )

    def _direct_copy(self, op: Op, memory: str, at: Op) -> Value:
        """Give a load, or a fixpipe that converts, its destination."""
        source, value = op["src"], op.result
        if source.is_memref:
            direct = memory == "UB" or (memory == "L1" and _has_rows(source))
            movable = root_of(source) not in self.written and not self.manual
        else:
            direct, movable = memory != "UB" and self._has_path(value, "L0C", memory), False
        if not direct:
            return self.obtain(
                self.obtain(value, "UB" if source.is_memref else "GM", at), memory, at
            )
        b = HivmBuilder.before(at if movable and at.block is not op.block else op)
        b.loc, attrs = op.loc, dict[str, Any](op.attrs)
        init = b.empty(shape_of(value), value.element, {tile.MEMORY: memory})
        return b.op(COPY, [init.type], attrs, src=op.group("src"), dst=init).result


def _has_rows(view: Value) -> bool:
    """The Cube's transfers need each row of a GM matrix to be contiguous."""
    return placement_of(view).strides[-1] == 1 or shape_of(view)[-1] == 1


def _is_window(view: Op, memory: str) -> bool:
    """Whether `view` cuts a matrix along the edges of its fractals."""
    if view.name != "tensor.extract_slice" or view.attrs["static_strides"] != (1, 1):
        return False
    row, column = index_list(view, "offsets")
    columns = fractal_columns(memory, view.result.element)
    return is_multiple(row, FRACTAL_ROWS) and is_multiple(column, columns)


def _own_empty(value: Value) -> Op | None:
    op = value.op
    if op is None or op.name == "tensor.empty":
        return op
    empty = op["dst"].defined_by("tensor.empty") if op.group("dst") else None
    return empty if empty and len(empty.result.users) == 1 else None


def _dominates(value: Value, user: Op) -> bool:
    top, ops = user.ancestor_in(value.block), value.block.ops
    return top is not None and value.op is not None and ops.index(value.op) < ops.index(top)


def _outside_loops(user: Op, value: Value) -> Op:
    """The latest place to copy `value` for `user` without doing so in every iteration."""
    at = user
    for op in user.ancestors():
        if op is value.block.op:
            break
        at = op if op.name in LOOPS or tile.EACH_VECTOR_CORE in op.attrs else at
    return at
