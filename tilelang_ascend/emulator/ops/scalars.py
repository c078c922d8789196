"""Scalar arithmetic. Integers are Python ints or int64 arrays, and floats are NumPy values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir import numerics
from ...ir.core import Op
from ...ir.dialects.arith import CASTS, FLOAT_PREDICATES, INTEGER_PREDICATES
from ...ir.elementwise import ELEMENTWISE
from ...ir.index import constant_of
from ...ir.types import I1, INDEX, Scalar
from ...target.launch import SECOND_VECTOR
from ..machine.core import Core, blend
from ..machine.decoder import RULES, Decoder, Step, decodes
from .overflow import can_overflow, checking

Function = Callable[..., Any]


def from_array(array: Any) -> Any:
    """A NumPy result in the form that scalars are kept in."""
    if numerics.is_float(array.dtype):
        return array if array.ndim else array[()]
    if not array.ndim:
        return array.item()
    return array if array.dtype.kind == "b" else array.astype(np.int64)


def typed(value: Any, type_: Scalar) -> Any:
    return np.asarray(value).astype(type_.numpy, copy=False)


def _choose(condition: Any, left: Any, right: Any) -> Any:
    if type(condition) is np.ndarray:
        return blend(condition, left, right)
    return left if condition else right


def _smaller(a: Any, b: Any) -> Any:
    return min(a, b) if type(a) is int and type(b) is int else np.minimum(a, b)


def _larger(a: Any, b: Any) -> Any:
    return max(a, b) if type(a) is int and type(b) is int else np.maximum(a, b)


def _floor_divide(a: Any, b: Any) -> Any:
    return a // b if type(b) is not int or b else a * 0


def _remainder(a: Any, b: Any) -> Any:
    if type(a) is int and type(b) is int:
        return (a % abs(b) if a >= 0 else -(-a % abs(b))) if b else 0
    return np.fmod(a, b)


_ON_INTEGERS: dict[str, Function] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": _smaller,
    "arith.maxsi": _larger,
    "arith.remsi": _remainder,
    "arith.divsi": lambda a, b: _floor_divide(a - _remainder(a, b), b),
    "arith.floordivsi": _floor_divide,
    "arith.ceildivsi": lambda a, b: -_floor_divide(-a, b),
}
_ON_TRUTHS: dict[str, Function] = {"arith.andi": operator.and_, "arith.ori": operator.or_}
ON_ARRAYS: dict[str, Function] = {
    name: entry.compute
    for entry in ELEMENTWISE.values()
    for name in (entry.on_floats, entry.on_integers)
    if name and name not in ("arith.cmpi", "arith.cmpf")
}
ON_ARRAYS |= {
    "arith.negf": np.negative,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.floordivsi": np.floor_divide,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "math.roundeven": np.rint,
    **{f"math.{mode}": numerics.TO_WHOLE[mode] for mode in ("round", "floor", "ceil", "trunc")},
}
_UNSIGNED: dict[str, Function] = {
    "arith.divui": np.floor_divide,
    "arith.remui": np.remainder,
    "arith.ceildivui": lambda a, b: a // b + (a % b != 0),
    "arith.minui": np.minimum,
    "arith.maxui": np.maximum,
    "arith.shrui": np.right_shift,
}


def array_function(op: Op) -> Function:
    """What an `arith` or `math` op does to arrays of its operands' types."""
    name, result = op.name, op.result.element
    if name in ("arith.cmpi", "arith.cmpf"):
        return _comparison(op)
    if name == "arith.bitcast":
        return lambda x: x.view(result.numpy)
    if name in CASTS.split():
        unsigned = name in ("arith.extui", "arith.uitofp", "arith.index_castui")
        mode = "rint" if result.is_float else "trunc"
        if result is I1:
            return lambda x: x.astype(np.int64) & 1 != 0
        if op["src"].element is I1 and not unsigned:
            return lambda x: (-x.astype(np.int8)).astype(result.numpy)
        to = np.dtype(f"u{result.bits // 8}") if name == "arith.fptoui" else result.numpy
        return lambda x: numerics.convert(numerics.unsigned(x) if unsigned else x, to, mode).astype(
            result.numpy
        )
    if name in _UNSIGNED:
        return lambda *xs: np.asarray(_UNSIGNED[name](*map(numerics.unsigned, xs))).astype(
            result.numpy
        )
    function = ON_ARRAYS[name]
    return lambda *xs: np.asarray(function(*map(numerics.widened, xs))).astype(
        result.numpy, copy=False
    )


def _comparison(op: Op) -> Function:
    if op.name == "arith.cmpi":
        name = INTEGER_PREDICATES[op.attrs["predicate"]]
        compare = getattr(operator, name[-2:])
        return (
            (lambda a, b: compare(numerics.unsigned(a), numerics.unsigned(b)))
            if name[0] == "u"
            else compare
        )
    name = FLOAT_PREDICATES[op.attrs["predicate"]]
    always = name in ("true", "ord")
    ordered = getattr(operator, name[1:], lambda a, b: np.full(np.shape(a == b), always))
    return lambda a, b: np.where((a != a) | (b != b), name[0] in "ut", ordered(a, b))


def _function(op: Op) -> Function:
    type_, sources = op.result.type, [value.type for value in op.operands]
    if op.name == "arith.select":
        return _choose
    if not all(isinstance(found, Scalar) for found in (type_, *sources)):
        raise CompileError(f"the emulator only runs {op.name} on scalars here")
    element = op.result.element
    if op.name == "arith.cmpi" and INTEGER_PREDICATES[op.attrs["predicate"]][0] != "u":
        return _comparison(op)
    plain_cast = (
        op.name in ("arith.index_cast", "arith.extsi", "arith.trunci") and I1 not in sources
    )
    if element is not I1 and (plain_cast or op.name in _ON_INTEGERS):
        function = _ON_INTEGERS.get(op.name, lambda x: x)
        return function if element is INDEX else _wrapping(function, element.bits)
    general, elements = array_function(op), [value.element for value in op.operands]

    def on_arrays(*xs: Any) -> Any:
        return from_array(np.asarray(general(*map(typed, xs, elements))))

    if element is I1 and (logic := _ON_TRUTHS.get(op.name)):
        return lambda a, b: logic(a, b) if type(a) is type(b) is bool else on_arrays(a, b)
    return on_arrays


def _wrapping(function: Function, bits: int) -> Function:
    half, mask = 1 << bits - 1, (1 << bits) - 1

    def wrapped(*operands: Any) -> Any:
        value = function(*operands)
        return value if bits == 64 and type(value) is not int else (value + half & mask) - half

    return wrapped


def applying(decoder: Decoder, op: Op, function: Function) -> Step:
    """A step that stores `function` of the op's operands as its result."""
    result, slots = decoder.slot(op.result), [decoder.slot(value) for value in op.operands]
    if len(slots) == 2:
        left, right = slots

        def binary(core: Core) -> None:
            values = core.values
            values[result] = function(values[left], values[right])

        return binary
    if len(slots) == 1:
        (source,) = slots

        def unary(core: Core) -> None:
            core.values[result] = function(core.values[source])

        return unary

    def step(core: Core) -> None:
        values = core.values
        values[result] = function(*[values[slot] for slot in slots])

    return step


def _arithmetic(decoder: Decoder, op: Op) -> Step:
    return (checking if can_overflow(op) else applying)(decoder, op, _function(op))


RULES.update(
    dict.fromkeys(
        [*ON_ARRAYS, *_UNSIGNED, *CASTS.split(), "arith.cmpi", "arith.cmpf"],
        _arithmetic,
    )
)


@decodes("arith.constant")
def _constant(decoder: Decoder, op: Op) -> None:
    value, type_ = constant_of(op.result), op.result.element
    if value is None:
        raise CompileError("the emulator only runs scalar constants here")
    if not type_.is_float and type_.bits > 1:
        value = _wrapping(int, type_.bits)(value)
    elif type_ is I1:
        value = bool(value)
    decoder.initial[decoder.slot(op.result)] = type_.numpy.type(value) if type_.is_float else value


@decodes("affine.apply", "affine.min", "affine.max")
def _affine(decoder: Decoder, op: Op) -> Step:
    pick, mapping = _larger if op.name == "affine.max" else _smaller, op.attrs["map"]
    return applying(decoder, op, lambda *xs: functools.reduce(pick, mapping.apply(list(xs))))


_IDENTITIES: dict[str, Callable[[Core], Any]] = {
    "hivm.hir.get_block_idx": lambda core: core.machine.block_numbers(core.everyone),
    "hivm.hir.get_block_num": lambda core: core.machine.launch.blocks,
    "hivm.hir.get_sub_block_idx": lambda core: int(core.index == SECOND_VECTOR),
    "hivm.hir.get_sub_block_num": lambda core: 1 + (SECOND_VECTOR in core.machine.chunk.cores),
}


@decodes(*_IDENTITIES)
def _identity(decoder: Decoder, op: Op) -> Step:
    result, find = decoder.slot(op.result), _IDENTITIES[op.name]

    def step(core: Core) -> None:
        core.values[result] = find(core)

    return step
