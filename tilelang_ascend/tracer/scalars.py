"""Python's numbers at run time: each operator gives Python's answer, or fails where Python would.

`arithmetic.py` has NumPy's meaning, which holds once any operand is a tile or a NumPy scalar.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..errors import CompileError
from ..ir.elementwise import COMPARISONS
from ..ir.index import lower, upper
from ..ir.numerics import is_float
from ..lang import dtypes
from . import arithmetic
from .coercion import (
    as_condition,
    as_index,
    as_tile,
    fail_unless,
    is_number,
    kind_of,
    require_exact,
    to_dtype,
)
from .functions import TABLE
from .outside import native
from .values import ACTIVE, Array, Int, NeedsConstant, Quotient, Tile, Traced, TypedInt, integer

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_DIVISIONS = ("truediv", "floordiv", "mod")
_BITS = 63  # of a run-time int, without its sign
_TOO_LARGE = "does not fit the 64 bits that an int has at run time"


def is_python_number(value: Any) -> bool:
    return (isinstance(value, Traced) or is_number(value)) and isinstance(kind_of(value), type)


def _is_python_int(value: Any) -> bool:
    return is_python_number(value) and kind_of(value) is not float


def as_bool(value: Any) -> Any:
    """`bool(value)`."""
    condition = as_condition(value)
    return condition if isinstance(condition, bool) else Tile(condition, dtypes.bool_, weak=True)


def as_float(value: Any) -> Any:
    """`float(value)`."""
    if not isinstance(value, Traced):
        return float(value)
    return Tile(to_dtype(one_element(value), dtypes.float32), dtypes.float32, weak=True)


def as_int(value: Any, rounding: str = "trunc") -> Any:
    """`int(value)`; or with another rounding, `round`, `math.floor` or `math.ceil`."""
    if isinstance(value, Quotient) and rounding != "rint":
        a, b = value.of
        if rounding != "trunc" or (lower(a) >= 0 and lower(b) >= 0):
            return integer(-(-a // b) if rounding == "ceil" else a // b)
        size = abs(integer(a)) // abs(integer(b))
        return size - 2 * size * ((integer(a) < 0) != (integer(b) < 0))
    if isinstance(value, Array) and value.dtype.kind not in "iub":
        value = as_float(value)
        fail_unless(abs(value) < 2.0**_BITS, f"this float is NaN or infinite, or {_TOO_LARGE}")
        value = Tile(to_dtype(value, dtypes.int64, rounding), dtypes.int64)
    return integer(as_index(value))


def as_number(value: Array) -> Any:
    """`value.item()`."""
    if is_float(value.dtype):
        return as_float(value)
    return as_bool(value) if value.dtype == dtypes.bool_ else as_int(value)


def one_element(value: Any) -> Any:
    if isinstance(value, Array) and value.ndim and all(size == 1 for size in value.dims):
        return value[(0,) * value.ndim]
    if isinstance(value, Array) and value.ndim:
        raise CompileError("Python needs one number here, not a tile; use the tile.* function")
    return value


def all_of(tests: Iterable[Any]) -> Any:
    return _combined(tests, operator.and_, True)


def any_of(tests: Iterable[Any]) -> Any:
    return _combined(tests, operator.or_, False)


def _combined(tests: Iterable[Any], combine: Callable[..., Any], neutral: bool) -> Any:
    unknown = []
    for test in map(as_bool, tests):
        if test is (not neutral):
            return test
        unknown += [] if test is neutral else [test]
    return functools.reduce(combine, unknown) if unknown else neutral


def operate(name: str, *operands: Any) -> Any:
    """One of Python's operators, of which some operand is traced."""
    if not all(isinstance(x, Traced) or is_number(x) for x in operands) or name == "matmul":
        return arithmetic.operate(name, *operands)
    if name in COMPARISONS:
        result = _compare(name, *operands)
        return as_bool(result) if all(map(is_python_number, operands)) else result
    if all(map(_is_python_int, operands)):
        return _on_ints(name, *operands)
    if all(map(is_python_number, operands)):
        return _on_floats(name, *operands)
    if name == "pow" and dtypes.promote(*map(kind_of, operands)).kind in "iu":
        _require_natural(operands[1])
    if name in ("floordiv", "mod") and _divides_a_scalar(*operands):
        result = arithmetic.operate(name, integer(as_index(operands[0])), operands[1])
        return Tile(to_dtype(TypedInt(as_index(result)), operands[0].dtype), operands[0].dtype)
    if name in ("pos", "abs") and isinstance(operands[0], Array):  # never the very same tile
        return arithmetic.operate(name, operands[0]).copy()
    return _typed(arithmetic.operate(name, *operands))


def _divides_a_scalar(a: Any, b: Any) -> bool:
    """By a positive constant. That cannot wrap, so it is done on indices, which have bounds."""
    is_scalar = isinstance(a, Tile) and not a.held.is_tensor and a.dtype.kind == "i"
    return is_scalar and type(b) is int and 0 < b <= _limits(a)[1]


def _require_natural(exponent: Any) -> None:
    if isinstance(exponent, Array) and exponent.dtype.kind != "i":
        return
    least = exponent.min() if isinstance(exponent, Array) and exponent.ndim else exponent
    fail_unless(least >= 0, "integers cannot be raised to a negative power; convert them to float")


def _compare(name: str, a: Any, b: Any) -> Any:
    """Integers are compared exactly with a Python number, even one outside their type."""
    for test, whole, number in ((name, a, b), (_MIRRORED[name], b, a)):
        kind = kind_of(whole)
        if kind is float or dtypes.promote(kind).kind not in "iub":
            continue
        if isinstance(whole, Traced) and type(number) in (int, float):
            return _compare_with_constant(test, whole, number)
        if isinstance(number, Int) and not isinstance(kind, type) and not isinstance(whole, Int):
            return _compare_with_int(test, whole, number)
    if _is_python_int(a) and _is_python_int(b):
        a, b = integer(as_index(a)), integer(as_index(b))
    return arithmetic.operate(name, a, b)


def _limits(whole: Any) -> tuple[int, int]:
    dtype = dtypes.int64 if isinstance(whole, Int) else dtypes.promote(kind_of(whole))
    return (0, 1) if dtype == dtypes.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _compare_with_constant(name: str, whole: Any, number: int | float) -> Any:
    least, most = _limits(whole)
    if least <= number <= most and (name not in ("eq", "ne") or number == int(number)):
        nearest = math.ceil(number) if name in ("lt", "ge") else math.floor(number)
        return arithmetic.operate(name, whole, nearest)
    answer = bool(getattr(operator, name)(least, number))  # the same for every integer
    return TABLE["full"](whole.shape, answer, dtypes.bool_) if isinstance(whole, Array) else answer


def _compare_with_int(name: str, whole: Any, number: Int) -> Any:
    least, most = _limits(whole)
    if least <= lower(number.index) and upper(number.index) <= most:
        return arithmetic.operate(name, whole, number)
    if not getattr(whole, "ndim", 0):
        answer = arithmetic.operate(name, integer(as_index(whole)), number)
        return TABLE["astype"](answer, dtypes.bool_)
    if whole.dtype.itemsize >= 4:  # `number` is checked to fit: widening would cost far more
        return arithmetic.operate(name, whole, number)
    near = arithmetic.operate("min", arithmetic.operate("max", number, least - 1), most + 1)
    wider = dtypes.int16 if whole.dtype.itemsize == 1 else dtypes.int32
    return arithmetic.operate(name, whole.astype(wider), near)


def _on_ints(name: str, *operands: Any) -> Any:
    if name in ("and", "or", "xor") and all(kind_of(x) is bool for x in operands):
        return as_bool(arithmetic.operate(name, *operands))
    ints: list[Any] = [integer(as_index(x)) for x in operands]
    if name in _DIVISIONS:
        fail_unless(ints[1] != 0, "division by zero")
    if name == "truediv":
        return Quotient(arithmetic.operate(name, *ints).value, *map(as_index, ints))
    if any(type(x) is int and not -(2**_BITS) <= x < 2**_BITS for x in ints):
        raise NeedsConstant(f"a number here {_TOO_LARGE}")
    if name in ("lshift", "rshift"):
        return _shift(name, *ints)
    return _int_power(*ints) if name == "pow" else arithmetic.operate(name, *ints)


def _shift(name: str, value: Any, count: Any) -> Any:
    fail_unless(count >= 0, "a shift count cannot be negative")
    if name == "rshift":
        return arithmetic.operate(name, value, arithmetic.operate("min", count, _BITS))
    fail_unless(count < _BITS, f"this shift {_TOO_LARGE}")
    return value * (arithmetic.operate(name, 1, count) if isinstance(count, Int) else 1 << count)


def _int_power(base: Any, exponent: Any) -> Any:
    """An int for a natural exponent, and a float for a negative one."""
    if upper(as_index(exponent)) < 0:
        return _on_floats("pow", as_float(base), exponent)
    if type(exponent) is int and exponent <= _BITS:
        return math.prod([base] * exponent)
    message = "an int to a negative power is a float, but this one must be an int. "
    message += "Make the base a float, as in `2.0 ** -i`."
    can_unroll = any(region.kind == "unrollable" for region in ACTIVE.get().regions)
    if can_unroll and -math.inf < lower(as_index(exponent)) < 0:
        raise NeedsConstant(message)
    fail_unless(exponent >= 0, message)
    if type(base) is int and abs(base) > 1:
        fail_unless(exponent <= math.log(2**_BITS - 2**20, abs(base)), f"this power {_TOO_LARGE}")
    elif type(base) is not int:
        size = arithmetic.operate("pow", as_float(abs(base)), exponent)
        fail_unless(size < 0.99 * 2**_BITS, f"this power {_TOO_LARGE}")
    return arithmetic.operate("pow", base, exponent)


def _on_floats(name: str, *operands: Any) -> Any:
    if name in _DIVISIONS:
        fail_unless(operands[1] != 0, "division by zero")
    if name == "pow":
        base, exponent = operands
        fail_unless(_unless(exponent >= 0, lambda: base != 0), "zero has no negative power")
        if kind_of(exponent) is float:
            is_whole = exponent == exponent // 1
            negative = _unless(is_whole, lambda: (base < 0) ^ True)
            fail_unless(negative, "a negative number to a fractional power is complex")
    return arithmetic.operate(name, *operands)


def _unless(test: Any, otherwise: Callable[[], Any]) -> Any:
    return test is True or any_of([test, otherwise()])


def _typed(value: Any) -> Any:
    if isinstance(value, Tile) and value.weak:
        return Tile(value.value, value.dtype)
    return TypedInt(as_index(value)) if type(value) in (Int, int) else value


def _of_numpy(function: Callable[..., Any], ints_too: bool, *args: Any) -> Any:
    """NumPy's functions give NumPy's scalars, which do not adapt to a tile as Python's do."""
    if ints_too and all(kind_of(x) is bool for x in args):
        args = tuple(map(as_tile, args))
    result = function(*args)
    return _typed(result) if ints_too or isinstance(result, Tile) else result


def extreme(name: str, a: Any, b: Any) -> Any:
    """Python's `max` or `min`: the first, unless the second beats it. So NaN never does."""
    if any(isinstance(x, Array) and any(size != 1 for size in x.dims) for x in (a, b)):
        raise CompileError(f"Python's {name} compares numbers; for tiles, use tile.{name}imum")
    if not isinstance(a, Traced) and not isinstance(b, Traced):
        return max(a, b) if name == "max" else min(a, b)
    if all(map(_is_python_int, (a, b))) and int in (kind_of(a), kind_of(b)):
        return arithmetic.operate(name, integer(as_index(a)), integer(as_index(b)))
    if all(dtypes.promote(kind_of(x)).kind in "iu" for x in (a, b)):
        return _typed(arithmetic.operate(name, a, b))
    beats = b > a if name == "max" else b < a
    if isinstance(beats, bool):
        return b if beats else a
    for x in (a, b):
        require_exact(x, dtypes.promote(kind_of(a), kind_of(b)))
    chosen = arithmetic.where(beats, b, a)
    return as_bool(chosen) if kind_of(a) is bool is kind_of(b) else chosen


def identical(a: Any, b: Any) -> Any:
    """`a is b`."""
    if a is b or not (isinstance(a, Traced) or isinstance(b, Traced)):
        return a is b
    a, b = (a, b) if isinstance(a, Traced) else (b, a)
    if not (isinstance(b, Traced) or is_number(b)):
        return False
    if kind_of(a) is bool or kind_of(b) is bool:  # there is only one `True`
        return kind_of(a) is kind_of(b) and a == b
    if not any(getattr(x, "ndim", 0) for x in (a, b)):
        raise NeedsConstant("`is` cannot compare numbers at run time; use `==`")
    if isinstance(a, Tile) and isinstance(b, Tile):
        if a.storage in b.storage.maybe:
            raise NeedsConstant("whether these are one tile is only known at run time")
        return a.storage is b.storage
    return False


def equal(a: Any, b: Any) -> Any:
    """`a == b`, where either may be a tuple or list of run-time values."""
    if isinstance(a, tuple | list) or isinstance(b, tuple | list):
        if isinstance(a, Array) or isinstance(b, Array):
            raise CompileError("a tile cannot be compared with a tuple or a list")
        alike = any(isinstance(a, kind) and isinstance(b, kind) for kind in (tuple, list))
        return alike and len(a) == len(b) and all_of(x is y or equal(x, y) for x, y in zip(a, b))
    return native.natively(operator.eq, a, b)


def contains(items: Any, item: Any) -> Any:
    """`item in items`, where either holds a run-time value."""
    if isinstance(items, Array):
        return as_bool((items == item).any())
    if isinstance(items, range) and _is_python_int(item):
        ordered = items if items.step > 0 else items[::-1]
        on_a_step = ordered.step == 1 or (item - ordered.start) % ordered.step == 0
        return all_of([item >= ordered.start, item < ordered.stop, on_a_step])
    if isinstance(items, str | bytes):
        raise CompileError("a number cannot be `in` a string")
    return any_of(item is other or equal(item, other) for other in native.as_is(items))


# What replaces the tracer's table entries in a kernel whose numbers are Python's.
TABLE_FOR_PYTHON: dict[str, Callable[..., Any]] = {
    **{
        name: functools.partial(_of_numpy, function, name in ("abs", "maximum", "minimum"))
        for name, function in TABLE.items()
    },
    "operator": operate,
}
