"""Spells out the casts and the arithmetic that Huawei's compiler would give another meaning.

Left to itself it truncates and wraps where a cast should round and saturate, drops a narrowing cast
that a widening one follows, divides integers in float32, and computes on int8 in float16. Each
step that is left here is one that it keeps as it is.

    cast f32 -> i8 {rint}    =>    round {rint}; cast -> f16; cast -> i8, saturating
"""

from __future__ import annotations

from typing import Any

from ...ir.attributes import Enum
from ...ir.builders.approximations import APPROXIMATED, approximate
from ...ir.builders.decompose import bitcast, filler, uniform
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.elementwise import BY_HFUSION, MATH_FUNCTIONS
from ...ir.ops import HFUSION_ELEMENTWISE, STORES
from ...ir.shapes import shape_of
from ...ir.types import F16, F32, I1, I8, I16, I32, I64, Scalar
from ...target.chips import Chip

# Its own forms of these are as accurate as ours.
_LEFT_TO_THE_VENDOR = {"tanh", "erf", "rsqrt", "rec"}
_ON_ANY_BITS = ("and", "or", "xor", "not")
_VECTOR_ONLY = {f"math.{name}": name for name in MATH_FUNCTIONS if name != "sqrt"}
_VECTOR_ONLY |= {"math.powf": "pow", "math.ipowi": "powi", "arith.remf": "mod"}
_ROUNDINGS = {f"math.{mode}": mode for mode in ("round", "floor", "ceil", "trunc")}
_ROUNDINGS["math.roundeven"] = "rint"
_UNSIGNED = Enum("hfusion.type_fn", "cast_unsigned")


def exact_arithmetic(function: Op, chip: Chip) -> None:
    for op in function.find(*HFUSION_ELEMENTWISE):
        name = elementwise_name(op)
        if op.results and name and (found := _arithmetic(TensorBuilder.before(op), op, name, chip)):
            op.replace_with(found)
    for op in function.find("hfusion.cast"):
        if op.results:
            unsigned, mode = op.case("cast") == "cast_unsigned", op.case("round_mode", "rint")
            casts = _Casts(TensorBuilder.before(op), chip)
            op.replace_with(casts.cast(op["src"], op.result.element, mode, unsigned))
    for op in function.find("hfusion.cast"):
        if op.results and _may_be_folded_away(op):
            keep_apart(op.result)


def lift_scalar_functions(function: Op) -> None:
    """The scalar unit has no such instructions, so these work on a tile of one element."""
    for op in function.find(*_VECTOR_ONLY, *_ROUNDINGS):
        if op.block.op.name.startswith(("scf.", "func.")):
            b = TensorBuilder.before(op)
            wide = F32 if op.result.element.is_float else op.result.element
            tiles = [b.fill(b.cast(operand, wide), (1,)) for operand in op.operands]
            if op.name in _ROUNDINGS:
                found = b.round(tiles[0], _ROUNDINGS[op.name])
            else:
                found = b.apply(_VECTOR_ONLY[op.name], *tiles)
            op.replace_with(b.cast(b.extract(found, [0]), op.result.element))


def elementwise_name(op: Op) -> str:
    """Its name in the elementwise table; none for a cast."""
    if op.name == "hfusion.compare":
        return op.case("compare_fn")[1:]
    entry = BY_HFUSION.get(f"{op.name.partition('.')[0]}.{op.case('fun')}")
    return entry.name if entry else "select" * (op.name == "hfusion.select")


def tensor_operands(b: TensorBuilder, op: Op) -> list[Value]:
    return [x if x.is_tensor else b.fill(x, shape_of(op.result)) for x in op.group("src")]


def keep_apart(value: Value, users: list[Op] | None = None) -> None:
    """Put a Vector op that changes nothing between a tile and its users."""
    users = list(value.users) if users is None else users
    b = TensorBuilder.after(value.op) if value.op else TensorBuilder.at_start(value.block)
    if value.element.is_float and value.element.bits == 8:  # there is no arithmetic on these
        bits = bitcast(b, value, I8)
        same = bitcast(b, b.apply("or", bits, bits), value.element)
    else:
        same = b.apply("max" if value.element.is_float else "or", value, value)
    for user in users:
        user.replace_operand(value, same)


def _arithmetic(b: TensorBuilder, op: Op, name: str, chip: Chip) -> Value | None:
    element = op.group("src")[-1].element
    if element.is_float and element.bits == 8 and name in ("max", "min", *_LEFT_TO_THE_VENDOR):
        return b.cast(b.apply(name, *(b.cast(x, F32) for x in tensor_operands(b, op))), element)
    if element.is_float:
        ours = name in APPROXIMATED - _LEFT_TO_THE_VENDOR
        return approximate(b, name, *tensor_operands(b, op)) if ours else None
    if name == "shl" and chip.registers and not filler(op.group("src")[1]):
        return _shift_left(b, *tensor_operands(b, op))
    wide = element
    if name in ("div", "mod") and element is I32 and not chip.registers:
        wide = I64
    elif name == "powi" and element.bits < 32:
        wide = I32
    elif element is I8 and name not in (*_ON_ANY_BITS, "select") and not chip.registers:
        wide = I16
    if wide is element:
        return None
    result = b.apply(name, *(_widened(b, x, wide) for x in tensor_operands(b, op)))
    return b.cast(result, op.result.element)


def _shift_left(b: TensorBuilder, x: Value, count: Value) -> Value:
    """The 950's compiler shifts by a tile only to the right, which makes -(2 ** count)."""
    top = x.element.bits - 1
    power = b.apply("shr", b.like(-(2**top), x), b.apply("sub", b.like(top, x), count))
    shifted = b.apply("mul", b.apply("mul", x, power), b.like(-1, x))
    return b.apply("select", b.apply("gt", count, b.like(top, x)), b.like(0, x), shifted)


def _widened(b: TensorBuilder, value: Value, to: Scalar) -> Value:
    if scalar := filler(value):
        known = uniform(value)
        wide = b.cast(scalar, to) if known is None else b.constant(known, to)
        return b.fill(wide, shape_of(value))
    return b.cast(value, to)


def _may_be_folded_away(cast: Op) -> bool:
    """Whether it loses bits, and another cast may come to follow it. Only a round trip through
    float16 or bfloat16 is safe from that."""
    source, to = cast["src"].element, cast.result.element
    lossy = to.bits == 8 if to.is_float else source.is_float or source.bits > to.bits
    return lossy and _reaches_a_cast(cast.result)


def _reaches_a_cast(value: Value) -> bool:
    for user in value.users:
        if user.name == "hfusion.cast" or (value.element is I8 and user.name == "linalg.reduce"):
            return True
        moves = user.name not in (*HFUSION_ELEMENTWISE, *STORES, "linalg.matmul")
        if moves and any(result.is_tensor and _reaches_a_cast(result) for result in user.results):
            return True
    return False


class _Casts:
    def __init__(self, b: TensorBuilder, chip: Chip) -> None:
        self.b, self.chip = b, chip

    def step(self, value: Value, to: Scalar, mode: str = "rint", **more: Any) -> Value:
        attrs = {"round_mode": Enum("hfusion.round_mode", mode), **more}
        return self.b.into_new("hfusion.cast", [value], shape_of(value), to, attrs)

    def as_float32(self, value: Value, mode: str = "rint") -> Value:
        return value if value.element is F32 else self.step(value, F32, mode)

    def cast(self, value: Value, to: Scalar, mode: str, unsigned: bool) -> Value:
        source = value.element
        if source.is_float and to is I1:
            return self.b.cast(value, I1)
        if source.is_float and not to.is_float:
            return self._to_integer(value, to, mode)
        if source.is_float:
            return self._between_floats(value, to, mode)
        if source is I1:
            middle = self.step(value, F16 if to.bits < 32 else F32, cast=_UNSIGNED)
            return middle if middle.element is to else self.cast(middle, to, "rint", False)
        if unsigned and (to.is_float or to.bits > source.bits) and source is not I64:
            wide = self.cast(value, {I8: I16, I16: I32, I32: I64}[source], "rint", False)
            value = self.b.apply("and", wide, self.b.like(2**source.bits - 1, wide))
            return value if value.element is to else self.cast(value, to, mode, False)
        if to.is_float:
            return self._from_integer(value, to, mode)
        if source is I8 and to is I64:
            value = self.step(value, I32)
        if source is I64 and to.bits < 32 and self.chip.registers:
            value = self.step(value, I32, "truncwithoverflow")
        return self.step(value, to, "truncwithoverflow" if to.bits < source.bits else "rint")

    def _between_floats(self, value: Value, to: Scalar, mode: str) -> Value:
        if value.element is to:
            value, mode = self.step(self.as_float32(value), F32, mode), "rint"
        return self.as_float32(value) if to is F32 else self.step(self.as_float32(value), to, mode)

    def _from_integer(self, value: Value, to: Scalar, mode: str) -> Value:
        """Two roundings in one direction are one."""
        if value.element is I8:
            value = self.step(value, F16)
            return value if to is F16 else self._between_floats(value, to, mode)
        exact = value.element is I16 or (mode == "round" and to is not F32)
        value = self.as_float32(value, "rint" if exact else mode)
        return value if to is F32 else self.step(value, to, mode)

    def _to_integer(self, value: Value, to: Scalar, mode: str) -> Value:
        b = self.b
        if not self.chip.registers:  # the instructions saturate, unless it is asked to wrap
            if to is I8 and value.element is not F16:
                whole = self.as_float32(value)
                whole = whole if mode == "trunc" else self.step(whole, F32, mode)
                value, mode = self.step(whole, F16, "trunc"), "trunc"
            value = value if value.element is F16 and to is not I64 else self.as_float32(value)
            return self.step(value, to, mode, enable_overflow=False)
        value = self.as_float32(value)
        if to.bits >= 32:
            return self.step(value, to, mode, enable_saturate=True)
        limit = 2 ** (to.bits - 1)
        value = b.apply(
            "min", b.apply("max", value, b.like(-limit, value)), b.like(limit - 1, value)
        )
        whole = self.step(value, I32, mode, enable_saturate=True)
        return self.step(whole, to, "truncwithoverflow")
