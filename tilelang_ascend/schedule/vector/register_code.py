"""Writes a nest as loops over registers, with a predicate for the last register of a row."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ...ir.attributes import AffineMap, Dense, Enum
from ...ir.builders.base import Builder
from ...ir.builders.hfusion import identity_of
from ...ir.core import Block, Op, Value
from ...ir.dialects.arith import FLOAT_PREDICATES, INTEGER_PREDICATES
from ...ir.elementwise import COMPARISONS, ELEMENTWISE, of_hivm
from ...ir.index import is_multiple, upper
from ...ir.shapes import shape_of
from ...ir.types import I1, INDEX, Scalar, Vector
from .nests import COMBINERS, Nest, Operand, Step

_WHOLE_NUMBERS = {"rint": "math.roundeven", "truncwithoverflow": "math.trunc"}
_FLOAT_KINDS = {"max": "maximumf", "min": "minimumf"}
_INTEGER_KINDS = {"max": "maxsi", "min": "minsi"}


def register_code(nest: Nest, lanes: int, outside: Builder) -> Block:
    """The sizes that the loops run to are computed by `outside`."""
    while _rows_run_on(nest, lanes):
        nest = _merge_last_axes(nest, outside)
    return _Writer(nest, lanes, outside).body


def _rows_run_on(nest: Nest, lanes: int) -> bool:
    """Whether short rows lie end to end in every operand, so that one register can take several."""
    shape = nest.shape
    if len(shape) < 2 or nest.reduced is not None or is_multiple(shape[-1], lanes):
        return False
    return not any(step.op.name == "hivm.hir.varange" for step in nest.steps) and all(
        operand.place[3] == 0 and operand.strides[-2] == operand.strides[-1] * shape[-1]
        for step in nest.steps
        for operand in (*step.reads, step.target)
    )


def _merge_last_axes(nest: Nest, b: Builder) -> Nest:
    shape = (*nest.shape[:-2], nest.shape[-2] * nest.shape[-1])
    done: dict[Any, Operand] = {}

    def merged(operand: Any) -> Any:
        if isinstance(operand, Operand) and operand.key not in done:
            strides = (*operand.strides[:-2], operand.strides[-1])
            sizes = [size if stride != 0 else 1 for size, stride in zip(shape, strides)]
            view = b.reinterpret(operand.view, 0, sizes, [s if s != 0 else 1 for s in strides])
            axes = tuple(axis if stride != 0 else None for axis, stride in enumerate(strides))
            done[operand.key] = Operand(view, axes, strides, operand.place)
        return done[operand.key] if isinstance(operand, Operand) else operand

    return Nest(
        [
            replace(s, shape=shape, sources=list(map(merged, s.sources)), target=merged(s.target))
            for s in nest.steps
        ]
    )


class _Writer:
    """`levels[n]` builds inside `n` loops, before the next; `depth` gives each axis's level."""

    def __init__(self, nest: Nest, lanes: int, outside: Builder) -> None:
        self.body, self.lanes, self.last = Block(), lanes, len(nest.shape) - 1
        self.top = self.b = Builder(self.body, outside.loc)
        self.levels = [self.top]
        self.constants: dict[Any, Value] = {}
        self.held: dict[Any, Value] = {}
        self.counters: dict[int, Value] = {}
        self.depth: dict[int, int] = {}
        self.mask: Value | None = None
        self.reducing: Op | None = None  # the loop that carries the accumulators
        self.sums = [step for step in nest.steps if step.reduced is not None]
        for axis in sorted(range(self.last + 1), key=lambda axis: axis == nest.reduced):
            self._open(axis, nest, outside)
        self.b = self.levels[-1]
        for step in nest.steps:
            self.b.loc = step.op.loc
            self._run(step)

    def _open(self, axis: int, nest: Nest, outside: Builder) -> None:
        b, size, columns = self.levels[-1], nest.shape[axis], axis == self.last
        left = stop = outside.index(size)
        if columns and upper(size) <= self.lanes:
            self.counters[axis] = self._constant(0)
        else:
            inits = [self._identity(step) for step in self.sums if axis == nest.reduced]
            body = Block([INDEX, *(value.type for value in inits)])
            body.append(Op("scf.yield", b.loc, [body.args[1:]]))
            start, step = self._constant(0), self._constant(self.lanes if columns else 1)
            bounds = {"start": start, "stop": stop, "step": step, "inits": inits}
            loop = b.op("scf.for", [v.type for v in inits], None, [[body]], **bounds)  # type: ignore[arg-type]
            self.reducing = loop if inits else None
            b.next_op, b = loop, Builder(body, b.loc, body.terminator)
            self.levels.append(b)
            self.counters[axis] = body.args[0]
            if columns and not is_multiple(size, self.lanes):
                left = b.binary("arith.subi", stop, body.args[0])
        self.depth[axis] = len(self.levels) - 1
        always_full = size == self.lanes or (upper(size) > self.lanes and left is stop)
        if columns and not always_full:
            self.mask = b.op("vector.create_mask", [self._type(I1)], sizes=left).result

    def _type(self, element: Scalar) -> Vector:
        return Vector((self.lanes,), element)

    def _constant(self, number: Any, element: Scalar = INDEX) -> Value:
        if (number, element) not in self.constants:
            self.constants[number, element] = self.top.constant(number, element)
        return self.constants[number, element]

    def _splat(self, scalar: Value) -> Value:
        if scalar not in self.held:
            type_ = self._type(scalar.element)
            self.held[scalar] = self.top.convert("vector.broadcast", scalar, type_)
        return self.held[scalar]

    def _filled(self, number: Any, element: Scalar) -> Value:
        return self._splat(self._constant(number, element))

    def _identity(self, step: Step) -> Value:
        element = step.target.view.element
        return self._filled(identity_of(COMBINERS[step.op.case("arith")], element), element)

    def _access(self, operand: Operand, along: Any) -> tuple[dict[str, Any], list[Value]]:
        rank, attrs = len(operand.axes), dict[str, Any](in_bounds=[True])
        if along != ("d", rank - 1):
            attrs["permutation_map"] = AffineMap(rank, 0, (along,))
        zero = self._constant(0)
        return attrs, [zero if axis is None else self.counters[axis] for axis in operand.axes]

    def _read(self, source: Operand | Value) -> Value:
        if isinstance(source, Value):
            return self._splat(source)
        if source.key not in self.held:
            across, element = self.last in source.axes, source.view.element
            attrs, at = self._access(source, ("d", source.axes.index(self.last)) if across else 0)
            level = max((self.depth[axis] for axis in source.axes if axis is not None), default=0)
            self.held[source.key] = (
                self.levels[level]
                .op(
                    "vector.transfer_read",
                    [self._type(element)],
                    attrs,
                    src=source.view,
                    indices=at,
                    padding=self._constant(0, element),
                    mask=[self.mask] if across and self.mask else [],
                )
                .result
            )
        return self.held[source.key]

    def _write(self, b: Builder, value: Value, step: Step) -> None:
        target, mask = step.target, self.mask
        if not step.stored:
            self.held[target.key] = value
            return
        across = self.last in target.axes
        if not across:
            if "first" not in self.held:
                attrs = {"mask_dim_sizes": [1]}
                self.held["first"] = self.top.op(
                    "vector.constant_mask", [self._type(I1)], attrs
                ).result
            mask = self.held["first"]
        along = target.axes.index(self.last) if across else len(target.axes) - 1
        more, at = self._access(target, ("d", along))
        groups = {"value": value, "dst": target.view, "indices": at, "mask": [mask] if mask else []}
        b.op("vector.transfer_write", (), more, (), **groups)  # type: ignore[arg-type]
        self.held[target.key] = value

    def _run(self, step: Step) -> None:
        op, element = step.op, step.target.view.element
        if op.name == "hivm.hir.varange":
            self._write(self.b, self._arange(step), step)
            return
        sources = [self._read(source) for source in step.sources]
        if step.reduced is not None:
            self._reduce(step, sources[0])
        elif entry := of_hivm(op):
            self._write(self.b, self._apply(entry.name, *sources), step)
        elif op.name == "hivm.hir.vcast":
            self._write(self.b, self._cast(op, sources[0], element), step)
        else:
            self._write(self.b, sources[0], step)

    def _reduce(self, step: Step, value: Value) -> None:
        b, name, element = self.b, COMBINERS[step.op.case("arith")], value.element
        if step.reduced == self.last and self.mask:
            value = b.choose(self.mask, value, self._identity(step))
        if loop := self.reducing:
            at, end = self.sums.index(step), loop.body.terminator
            yielded = list(end.operands)
            yielded[at] = self._apply(name, loop.body.args[1 + at], value)
            end.set_group("values", yielded)
            b, value = Builder.after(loop), loop.results[at]
        if step.reduced == self.last:
            kind = (_FLOAT_KINDS if element.is_float else _INTEGER_KINDS).get(name, name)
            total = b.op(
                "vector.reduction", [element], {"kind": Enum("vector.kind", kind)}, src=value
            )
            value = b.convert("vector.broadcast", total.result, value.type)
        self._write(b, value, step)

    def _apply(self, name: str, *sources: Value) -> Value:
        b, element = self.b, sources[-1].element
        if name in ("not", "relu"):
            other = self._filled(-1 if name == "not" else 0, element)
            return self._apply("xor" if name == "not" else "max", sources[0], other)
        if name == "rec":
            return self._apply("div", self._filled(1, element), sources[0])
        entry = ELEMENTWISE["absi" if name == "abs" and not element.is_float else name]
        spelled = entry.on_floats if element.is_float else entry.on_integers
        assert spelled, name
        attrs = {}
        if name in COMPARISONS and element.is_float:
            attrs["predicate"] = FLOAT_PREDICATES.index("une" if name == "ne" else f"o{name}")
        elif name in COMPARISONS:
            attrs["predicate"] = INTEGER_PREDICATES.index(
                name if name in ("eq", "ne") else f"s{name}"
            )
        type_ = self._type(I1 if attrs else element)
        return b.insert(Op(spelled, b.loc, [[source] for source in sources], [type_], attrs)).result

    def _cast(self, op: Op, value: Value, to: Scalar) -> Value:
        source, mode = value.element, op.case("round_mode", "rint")
        sign = "ui" if source is I1 or op.case("cast") == "cast_unsigned" else "si"
        attrs = {"round_mode": Enum("hfusion.round_mode", mode)}
        if source is to:
            name, attrs = _WHOLE_NUMBERS.get(mode, f"math.{mode}"), {}
        elif source.is_float and to.is_float:
            name = "arith.extf" if to.bits > source.bits else "arith.truncf"
        elif source.is_float or to.is_float:
            name = f"arith.fpto{sign}" if source.is_float else f"arith.{sign}tofp"
        else:
            name, attrs = f"arith.ext{sign}" if to.bits > source.bits else "arith.trunci", {}
        return self.b.op(name, [self._type(to)], attrs, src=value).result

    def _arange(self, step: Step) -> Value:
        """The offset, plus each axis's position times its stride."""
        b, op, element = self.b, step.op, step.target.view.element
        type_ = self._type(element)

        def spread(number: Value) -> Value:
            if number.type is not element:
                number = b.convert("arith.index_cast", number, element)
            return b.convert("vector.broadcast", number, type_)

        total = spread(op["offset"]) if op.group("offset") else self._filled(0, element)
        for axis, stride, size in zip(step.target.axes, op.group("strides"), shape_of(op["dst"])):
            if axis is not None and size != 1:
                position = spread(self.counters[axis])
                if axis == self.last:
                    steps = Dense(f"dense<{list(range(self.lanes))}>", type_)
                    lanes = self.top.op("arith.constant", [type_], {"value": steps}).result
                    position = self._apply("add", position, lanes)
                total = self._apply("add", total, self._apply("mul", position, spread(stride)))
        return total
