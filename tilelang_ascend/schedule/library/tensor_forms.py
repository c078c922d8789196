"""Rewrites tile arithmetic into what the library's routines, or the 950's registers, compute.

vcmp lt %a, %b : i32    =>    vcmp ne (vmax %a, %b), %a
vcast i8 -> i32         =>    vcast i8 -> f16; vcast f16 -> i32
"""

from __future__ import annotations

from ...ir.builders.approximations import APPROXIMATED, approximate
from ...ir.builders.hfusion import TensorBuilder
from ...ir.builders.hivm import HivmBuilder
from ...ir.core import Op, Value
from ...ir.elementwise import COMPARISONS, of_hivm
from ...ir.index import expr_of
from ...ir.ops import HFUSION_ELEMENTWISE, RESHAPES
from ...ir.shapes import shape_of
from ...ir.simplify import simplify
from ...ir.types import F16, F32, I1, I8, I16, I32, I64, Scalar
from ..context import Context
from ..hfusion.exact_arithmetic import elementwise_name, lift_scalar_functions, tensor_operands
from ..hfusion.sort_by_keys import sort_by_keys

# The library widens these only through a float, which holds them exactly.
_WIDENED_THROUGH = {(I8, I16): F16, (I8, I32): F16, (I16, I32): F32}
# An order between integers, as an equality with their maximum or minimum.
_AS_EQUALITY = {"lt": ("ne", "max"), "ge": ("eq", "max"), "gt": ("ne", "min"), "le": ("eq", "min")}


def expand_functions(function: Op, context: Context) -> None:
    """On HFusion: no function is left that has no instruction, and no mask is rearranged."""
    if context.chip.registers:
        sort_by_keys(function)
    lift_scalar_functions(function)
    for op in function.find(*HFUSION_ELEMENTWISE):
        name, b = elementwise_name(op), TensorBuilder.before(op)
        if op.results and name in APPROXIMATED and op.result.element.is_float:
            op.replace_with(approximate(b, name, *tensor_operands(b, op)))
    for op in function.body.walk():
        if _moves_bits(op):
            _move_as_numbers(op)
    simplify(function)


def _moves_bits(op: Op) -> bool:
    """A mask has a bit for each element, and the routines address whole bytes."""
    moves = ("tensor.extract", "tensor.extract_slice", "tensor.insert_slice", "linalg.broadcast")
    if op.name not in (*moves, *RESHAPES) or op.result.element is not I1:
        return False
    sizes = [[n for n in shape_of(v) if n != 1] for v in (op["src"], op.result) if v.is_tensor]
    return op.name not in RESHAPES or sizes[0] != sizes[1]


def _move_as_numbers(op: Op) -> None:
    b = TensorBuilder.before(op)
    numbers = {
        value: b.empty(shape_of(value), F16)
        if value.defined_by("tensor.empty")
        else b.cast(value, F16)
        for value in op.operands
        if value.is_tensor
    }
    if op.name == "tensor.extract":
        wide = b.cast(numbers[op["src"]], F32)
        op.replace_with(b.cast(b.extract(wide, [*map(expr_of, op.group("indices"))]), I1))
        return
    moved = b.insert(op.clone(numbers)).result
    moved.type = b.empty(shape_of(op.result), F16).type
    op.replace_with(b.cast(moved, I1))


def library_forms(function: Op, context: Context) -> None:
    """On tensors, after `legalize`. The 950's registers need none of this."""
    for op in () if context.chip.registers else function.body.walk():
        if op.results and (found := _rewritten(HivmBuilder.before(op), op)):
            op.replace_with(found)
    simplify(function)


def _rewritten(b: HivmBuilder, op: Op) -> Value | None:
    if op.name == "hivm.hir.vcast":
        return _cast(b, op["src"], op.result.element)
    entry = of_hivm(op)
    if entry is None or op.group("src")[-1].element.is_float:
        return None
    x = op["src"]
    if entry.name in COMPARISONS:
        return _compare(b, entry.name, x, op.group("src")[1])
    if entry.hivm == "vabs":
        return _with(b, "max", x, _with(b, "mul", x, b.constant(-1, x.element)))
    return _with(b, "max", x, b.constant(0, x.element)) if entry.name == "relu" else None


def _with(b: HivmBuilder, name: str, x: Value, y: Value) -> Value:
    """A scalar `y` stays a scalar operand."""
    result = b.apply(name, x, y)
    assert result.op
    result.op.set_group("src", [x, y])
    return result


def _cast(b: HivmBuilder, value: Value, to: Scalar) -> Value | None:
    source = value.element
    if middle := _WIDENED_THROUGH.get((source, to)):
        return b.vcast(b.vcast(value, middle), to)
    if to is I8 and source in (I16, I32):  # the wrapping routine works on blocks of 32 x 32
        count = b.constant(source.bits - 8, source)
        low = _with(b, "shr", _with(b, "shl", value, count), count)
        return b.vcast(b.vcast(low if source is I16 else b.vcast(low, I16), F16), I8)
    return None


def _compare(b: HivmBuilder, name: str, x: Value, y: Value) -> Value | None:
    """Of integers, the routines compare only int32, and only for equality."""
    if x.element is I16:
        return _with(b, name, *(b.vcast(v, F32) if v.is_tensor else b.cast(v, F32) for v in (x, y)))
    if name in _AS_EQUALITY:
        name, extreme = _AS_EQUALITY[name]
        y = _with(b, extreme, x, y)
    elif x.element is I32:
        return None
    if x.element is I64:
        x, y = b.vcast(_with(b, "sub", x, y), F32), b.constant(0, F32)
    return _with(b, name, x, y)
