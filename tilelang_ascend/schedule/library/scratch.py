"""Gives each Vector op the scratch buffer that its routine expects, so that we plan it too.

Only Huawei's compiler knows the sizes. It is shown each distinct op alone, in a small function.

    vreduce %x -> %y    =>    %t = alloc; vreduce %x -> %y temp_buffer(%t)
"""

from __future__ import annotations

import math

from ...ir import abi, tile
from ...ir.builders.base import Builder
from ...ir.core import Block, Op, Value
from ...ir.index import Index, expr_of, upper
from ...ir.mlir import parse, print_mlir
from ...ir.ops import memory_of
from ...ir.shapes import largest, placement_of, shape_of
from ...ir.simplify import simplify
from ...ir.types import INDEX, Function, MemRef
from ...target import toolchain
from ...target.chips import ROW_BYTES, Chip
from ..context import Context
from ..memory.bufferize import allocate

_OWN_NAME = "alone"
# It gives these no scratch for some types, though their routines always take one.
_ALWAYS_TAKE_ONE = ("hivm.hir.vshl", "hivm.hir.vshr", "hivm.hir.vsel")
_LONG_ROW_BYTES = 512  # beyond this, a reduction of floats needs the more, the longer its rows


def add_scratch(function: Op, context: Context) -> None:
    alike: dict[str, tuple[Op, list[Op]]] = {}
    for op in function.body.walk():
        if op.name.startswith("hivm.hir.v") and memory_of(op["dst"]) == "UB":
            if op.group("temp"):  # a sort's is planned by our own guess of its size
                op.set_group("temp", [])
            alone = _alone(op, context.chip)
            alike.setdefault(print_mlir(alone), (alone, []))[1].append(op)
    if not alike:
        return
    for number, (alone, _) in enumerate(alike.values()):
        alone.attrs["sym_name"] = f"{_OWN_NAME}{number}"
    module = abi.new_module(function.loc, [alone for alone, _ in alike.values()])
    steps = [toolchain.naming(context.chip), toolchain.UNIT_STRIDES, "--hivm-alloc-extra-buffer"]
    answer = parse(toolchain.optimise(print_mlir(module), context.chip, steps))
    for answered, (_, ops) in zip(abi.functions(answer), alike.values(), strict=True):
        wanted = [temp.memref for op in answered.walk() for temp in _scratch_of(op)]
        if ops[0].name in _ALWAYS_TAKE_ONE:
            wanted = wanted or [MemRef((1,), ops[0]["dst"].element)]
        for op in ops:
            if wanted:
                op.set_group("temp", [_buffer(op, wanted[0])])
            elif not context.chip.registers and _reduces_ragged_rows(op):
                # Short rows need none, and it passes an empty one itself only for a fixed shape.
                like_tile = MemRef(largest(shape_of(op["src"])), op["src"].element)
                op.set_group("temp", [_buffer(op, like_tile)])
    simplify(function)


def _reduces_ragged_rows(op: Op) -> bool:
    if op.name != "hivm.hir.vreduce" or op.case("arith") not in ("sum", "max", "min"):
        return False
    return shape_of(op["dst"])[-1] == 1 and None in op["src"].memref.shape[-2:]


def _scratch_of(op: Op) -> tuple[Value, ...]:
    return op.group("temp") if op.name.startswith("hivm.hir.v") else ()


def _buffer(op: Op, wanted: MemRef) -> Value:
    count = max(math.prod(size or 0 for size in wanted.shape), 1)
    return allocate(Builder.before(op), (count,), wanted.element, "UB")


def _may_need_more_when_short(op: Op) -> bool:
    if op.name == "hivm.hir.vbrc":
        return largest(shape_of(op["dst"]))[-1] * op["dst"].element.bits <= 8 * ROW_BYTES
    if op.name != "hivm.hir.vreduce":
        return False
    length, element = shape_of(op["src"])[-1], op["src"].element
    long = element.is_float and upper(length) * element.bits > 8 * _LONG_ROW_BYTES
    return not isinstance(length, int) and not (long and op.case("arith") in ("sum", "max", "min"))


def _alone(op: Op, chip: Chip) -> Op:
    """Most ops need most scratch at their largest, so they are shown at that."""
    stays_open = not chip.registers and _may_need_more_when_short(op)
    body, stand_ins = Block(), {}
    b = Builder(body, op.loc)
    for value in dict.fromkeys(op.operands):
        if not value.is_memref:
            stand_ins[value] = body.add_arg(value.type)
            continue
        shape, most = shape_of(value), largest(shape_of(value))
        strides = [int(upper(stride)) for stride in placement_of(value).strides]
        sizes: list[Index] = [
            expr_of(body.add_arg(INDEX)) if stays_open and not isinstance(size, int) else bound
            for size, bound in zip(shape, most)
        ]
        span = max(max(size * stride for size, stride in zip(most, strides)), 1)
        stand_ins[value] = b.reinterpret(b.alloc((span,), value.element, "UB"), 0, sizes, strides)
    shown = b.insert(op.clone(stand_ins))
    shown.attrs = {name: value for name, value in op.attrs.items() if name not in tile.ATTRIBUTES}
    body.append(Op("func.return", op.loc, [[]]))
    type_ = Function(tuple(argument.type for argument in body.args))
    attrs = {"sym_name": _OWN_NAME, "function_type": type_}
    return Op("func.func", op.loc, attrs=attrs, regions=[[body]])
