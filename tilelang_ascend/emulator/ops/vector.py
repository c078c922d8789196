"""The Vector unit's instructions, and the scalar unit's loads, stores and prints."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...errors import CheckError, CompileError
from ...ir import numerics, tile
from ...ir.core import Op, Value
from ...ir.elementwise import COMPARISONS, ELEMENTWISE, of_hivm
from ...ir.numerics import Array
from ...ir.registry import Registry
from ...ir.types import Scalar
from ..machine.core import Core
from ..machine.decoder import RULES, Decoder, Rule, Step, decodes
from ..machine.log import Instruction
from ..machine.refs import Ref, access_of
from .scalars import from_array, typed
from .views import element_of

CUSTOM: Registry[Rule] = Registry()  # `hivm.hir.custom` ops by name
_ON_ANY_BITS = ("and", "or", "xor", "not")


def issuing(decoder: Decoder, instruction: Instruction, operands: Sequence[Value]) -> Step:
    slots = [decoder.slot(value) for value in operands]
    if not decoder.marks:
        return lambda core: core.issue(instruction, [core.values[slot] for slot in slots])
    scalars = [slot for slot, value in zip(slots, operands) if not value.is_memref]

    def step(core: Core) -> None:
        core.machine.scalar_marks = [core.values[slot + 1] for slot in scalars]
        core.issue(instruction, [core.values[slot] for slot in slots])

    return step


def per_lane(value: Any, element: Scalar, rank: int) -> Any:
    """A scalar operand, shaped to broadcast against a tile with its lanes in front."""
    array = typed(value, element)
    return array.reshape(-1, *[1] * rank) if array.ndim else array


def vector_instruction(decoder: Decoder, op: Op, compute: Callable[..., Any], **facts: Any) -> Step:
    """For an op that maps its `src` operands to its `dst` operands, which may also use `temp`."""
    sources, outputs = op.group("src") + op.group("indices"), op.group("dst")
    elements, rank = [source.element for source in sources], outputs[0].shaped.rank
    order = op.attrs.get("transpose")

    def bind(*values: Any) -> tuple[list[Any], list[Any]]:
        ins = [
            access_of(v) if type(v) is Ref else per_lane(v, e, rank)
            for v, e in zip(values, elements)
        ]
        if order:
            ins = [
                _transposed(found, order) if type(v) is Ref else found
                for v, found in zip(values, ins)
            ]
        return ins, [access_of(ref) for ref in values[len(elements) :]]

    facts.setdefault("pipe", "V")
    if tile.UNALIGNED in op.attrs:
        facts["alignment"] = "any"
    instruction = Instruction(op, bind=bind, compute=compute, **facts)
    return issuing(decoder, instruction, [*sources, *outputs, *op.group("temp")])


def _transposed(access: Any, order: Sequence[int]) -> Any:
    sizes, strides = (
        tuple(values[axis] for axis in order) for values in (access.sizes, access.strides)
    )
    return access._replace(sizes=sizes, strides=strides)


def _lacking(decoder: Decoder, op: Op, element: Scalar) -> str:
    if element in decoder.chip.arithmetic_types or element.bits == 1 or element.has_sign:
        return ""
    return f"{decoder.chip.name} has no {element.numpy} vector arithmetic; cast to a wider type"


def _elementwise(decoder: Decoder, op: Op) -> Step:
    entry, element = of_hivm(op), op.group("src")[-1].element
    assert entry
    function, name = entry.compute, entry.name
    if name in _ON_ANY_BITS:
        raw = np.dtype(f"u{element.bits // 8}") if element.is_float else element.numpy
        return vector_instruction(
            decoder, op, lambda *xs: function(*(x.view(raw) for x in xs)).view(element.numpy)
        )
    if name == "select":
        return vector_instruction(decoder, op, function, propagate=_propagate_selected)
    signed = op.attrs.get("is_signed", op.attrs.get("isSigned", True))
    prepare = numerics.widened if signed else numerics.unsigned
    native = (
        isinstance(function, np.ufunc) and signed and not numerics.is_narrow_float(element.numpy)
    )
    moves_only = name in ("max", "min", *COMPARISONS) and decoder.chip.register_bytes
    return vector_instruction(
        decoder,
        op,
        lambda *xs: function(*map(prepare, xs)),
        wide=function if signed else None,
        into=function if native and name not in COMPARISONS else None,
        alignment="rows" if op.attrs.get("broadcast") else "merged",
        fault="" if moves_only else _lacking(decoder, op, element),
    )


def _propagate_selected(marks: list[Any], data: list[Any]) -> Any:
    return np.maximum(marks[0], np.where(data[0], marks[1], marks[2]))


RULES.update({f"hivm.hir.{e.hivm}": _elementwise for e in ELEMENTWISE.values() if e.hivm})
CUSTOM.update({e.name: _elementwise for e in ELEMENTWISE.values() if not e.hivm})


@decodes("hivm.hir.custom")
def _custom(decoder: Decoder, op: Op) -> Any:
    if op.attrs["name"] not in CUSTOM:
        raise CompileError(f"the emulator cannot run the custom op {op.attrs['name']!r}")
    return CUSTOM[op.attrs["name"]](decoder, op)


@decodes("hivm.hir.vcast")
def _cast(decoder: Decoder, op: Op) -> Step:
    source, to, mode = op["src"].element, op["dst"].element, op.case("round_mode", "rint")
    unsigned = op.case("cast") == "cast_unsigned"
    dtype = (
        np.dtype(f"u{to.bits // 8}")
        if unsigned and source.is_float and not to.is_float
        else to.numpy
    )

    def compute(x: Array) -> Any:
        if source is to and to.is_float:
            return numerics.TO_WHOLE[mode](numerics.widened(x))
        return numerics.convert(numerics.unsigned(x) if unsigned else x, dtype, mode)

    missing = [t for t in (source, to) if t.is_float and t not in decoder.chip.types]
    fault = f"{decoder.chip.name} has no {missing[0].numpy} type" if missing else ""
    plain = to.is_float and source is not to and not unsigned and mode == "rint" and to.bits > 8
    into = (lambda x, out: np.copyto(out, x, "unsafe")) if plain else None
    wide = (lambda x: x) if plain and source.is_float else None
    return vector_instruction(decoder, op, compute, into=into, wide=wide, fault=fault)


@decodes("hivm.hir.vbrc")
def _broadcast(decoder: Decoder, op: Op) -> Step:
    pipe = "MTE2" if op["dst"].memref.memory == "L1" else "V"
    return vector_instruction(decoder, op, lambda x: x, pipe=pipe)


def moving(decoder: Decoder, op: Op, function: Callable[[Array], Array]) -> Step:
    """For an op that only rearranges elements."""
    return vector_instruction(decoder, op, function, propagate=lambda marks, _: function(marks[0]))


@decodes("hivm.hir.vtranspose")
def _transpose(decoder: Decoder, op: Op) -> Step:
    order = (0, *(axis + 1 for axis in op.attrs["permutation"]))
    return moving(decoder, op, lambda x: x.transpose(order))


_REDUCERS: dict[str, Any] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
_REDUCERS |= {"any": np.bitwise_or, "ori": np.bitwise_or, "xori": np.bitwise_xor}
_REDUCERS |= {"all": np.bitwise_and, "andi": np.bitwise_and}


@decodes("hivm.hir.vreduce")
def _reduce(decoder: Decoder, op: Op) -> Step:
    kind, axes = op.case("arith"), tuple(axis + 1 for axis in op.attrs["reduce_dims"])
    prepare = numerics.unsigned if op.attrs.get("unsigned_src") else numerics.widened
    function, last = _REDUCERS[kind.partition("_")[0]], kind.endswith("right")
    last = last or op.attrs.get("tie_break_left") is False

    def reduce(x: Array) -> Any:
        x = np.ascontiguousarray(prepare(x))  # NumPy's order of summation depends on strides
        start = {}
        if function in (np.maximum, np.minimum):  # NumPy knows no identity for these
            start["initial"] = numerics.extreme(x.dtype, function is np.minimum)
        return function.reduce(x, axes, x.dtype, keepdims=True, **start)

    def with_index(x: Array, indices: Array | None = None) -> Any:
        ordered = np.flip(prepare(x), axes) if last else prepare(x)
        if not x.shape[axes[0]]:
            return reduce(x), 0
        at = (np.argmin if function is np.minimum else np.argmax)(ordered, axes[0], keepdims=True)
        at = x.shape[axes[0]] - 1 - at if last else at
        return np.take_along_axis(x, at, axes[0]), at if indices is None else np.take_along_axis(
            indices, at, axes[0]
        )

    return vector_instruction(
        decoder,
        op,
        with_index if op.group("dst")[1:] else reduce,
        wide=None if op.group("dst")[1:] else reduce,
        propagate=lambda marks, _: marks[0].max(axes, keepdims=True, initial=0),
        alignment="rows",
        fault=_lacking(decoder, op, op["src"].element),
    )


@decodes("hivm.hir.vcumsum", "hivm.hir.vcumprod")
def _scan(decoder: Decoder, op: Op) -> Step:
    axis = op.attrs["cum_dims"][0] + 1
    backwards = (axis,) if op.attrs.get("reverse") else ()

    def scan(function: Any, x: Array) -> Any:
        return np.flip(function.accumulate(np.flip(x, backwards), axis, x.dtype), backwards)

    function = np.add if op.name == "hivm.hir.vcumsum" else np.multiply
    return vector_instruction(
        decoder,
        op,
        lambda x: scan(function, x),
        propagate=lambda marks, _: scan(np.maximum, marks[0]),
    )


@decodes("hivm.hir.varange")
def _arange(decoder: Decoder, op: Op) -> Step:
    rank, numbers = op["dst"].shaped.rank, op.group("offset") + op.group("strides")

    def bind(target: Ref, *values: Any) -> tuple[list[Any], list[Any]]:
        offset = values[:-rank]
        total = per_lane(offset[0] if offset else 0, numbers[0].element, rank)
        axes: Any = np.indices(target.sizes, sparse=True)
        for positions, stride in zip(axes, values[-rank:]):
            total = total + positions * per_lane(stride, numbers[0].element, rank)
        return [total], [access_of(target)]

    return issuing(decoder, Instruction(op, "V", bind, lambda x: x), [op["dst"], *numbers])


@decodes("memref.load")
def _load(decoder: Decoder, op: Op) -> Step:
    source, result = decoder.slot(op["src"]), decoder.slot(op.result)
    indices = [decoder.slot(index) for index in op.group("indices")]
    instruction = Instruction(
        op, "S", lambda ref: ((access_of(ref),), ()), lambda x: x.copy(), alignment="any"
    )

    def load(core: Core, ref: Ref) -> tuple[Array, Any]:
        found = core.machine.issue(core, instruction, [core.own(ref)])
        found = np.zeros(core.lanes.count, ref.element.numpy) if found is None else found
        return found, core.widen(core.machine.loaded_marks) if decoder.marks else 0

    def load_bits(core: Core, ref: Ref) -> tuple[Array, Any]:
        """One access serves only the lanes that want the same bit of their bytes."""
        bits, marks = np.zeros(core.everyone.count, np.bool_), np.zeros(core.everyone.count, int)
        for _ in core.agreeing([ref.offset % 8]):
            found, own = load(core, ref)
            bits |= core.widen(np.broadcast_to(found, core.lanes.count))
            marks += own
        return core.own(bits), marks

    def step(core: Core) -> None:
        values = core.values
        core.machine.depends_on_data(op)
        ref = element_of(values[source], [values[slot] for slot in indices])
        scattered = ref.element.bits == 1 and type(ref.offset) is np.ndarray
        found, marks = (load_bits if scattered else load)(core, ref)
        values[result] = from_array(found[0, ...] if len(found) == 1 else core.widen(found))
        if decoder.marks:
            values[result + 1] = marks

    return step


@decodes("memref.store")
def _store(decoder: Decoder, op: Op) -> Step:
    target, value, element = decoder.slot(op["dst"]), decoder.slot(op["value"]), op["value"].element
    indices = [decoder.slot(index) for index in op.group("indices")]
    instruction = Instruction(
        op,
        "S",
        lambda x, ref: ((per_lane(x, element, 0),), (access_of(ref),)),
        lambda x: x,
        alignment="any",
    )

    def step(core: Core) -> None:
        values = core.values
        core.machine.scalar_marks = [values[value + 1]] if decoder.marks else []
        core.issue(
            instruction, [values[value], element_of(values[target], [values[s] for s in indices])]
        )

    return step


@decodes("hivm.hir.debug")
def _debug(decoder: Decoder, op: Op) -> Any:
    if op.attrs.get("debugtype") == "assert":
        return _assert(decoder, op)
    if op.attrs.get("debugtype", "print") != "print":
        raise CompileError(f"the emulator cannot run a debug op of type {op.attrs['debugtype']!r}")
    element = op["src"].element

    def bind(value: Any) -> tuple[list[Any], list[Any]]:
        return [access_of(value) if type(value) is Ref else typed(value, element)], []

    return issuing(
        decoder, Instruction(op, "S", bind, lambda x: x, alignment="any", kind="print"), [op["src"]]
    )


def _assert(decoder: Decoder, op: Op) -> Step:
    """A failed assertion stops a device too, so it is raised whatever the checks are set to."""

    def compute(holds: Array) -> Any:
        if not holds.all():
            raise CheckError(f"device assertion failed: {op.attrs['prefix']}", op.loc)
        return ()

    def bind(holds: Any) -> tuple[list[Any], list[Any]]:
        return [access_of(holds) if type(holds) is Ref else np.asarray(holds)], []

    return issuing(decoder, Instruction(op, "S", bind, compute, alignment="any"), [op["src"]])
