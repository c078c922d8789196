"""`T.tile.*`: the destination comes first, and operands are flat runs of elements."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ....errors import CompileError
from ....ir.index import Index, maximum, minimum, product
from ....ir.numerics import is_float
from ....lang import dtypes
from ....tracer import by_hand, functions
from ....tracer.arithmetic import operate, where
from ....tracer.values import Tile, builder, integer
from .. import buffers, two_cores
from ..buffers import Region, converted, index, is_array, read, region, scalar, write
from ..elementwise import BINARY, UNARY, saturated, shift_right, take
from ..state import Table, current
from . import ascendc_blocks
from .ascendc_blocks import bits, flat

_ROUNDING = {"NONE": None, "RINT": "rint", "FLOOR": "floor", "CEIL": "ceil", "ROUND": "round"}
_ROUNDING |= {"TRUNC": "trunc", "ODD": "odd"}


def _operand(given: Any, count: Index, dtype: Any) -> Any:
    if is_array(given):
        return read(flat(given, count))
    value = scalar(given)
    return (
        value if type(value) is float and is_float(dtype) else Tile(converted(value, dtype), dtype)
    )


def _map(function: Callable[..., Any], dst: Any, *sources: Any, count: Any = None) -> None:
    target = flat(dst, None if count is None else index(count))
    two_cores.require(all(region(x).count == target.count for x in sources if is_array(x)))
    arrays = [region(source).store.element for source in sources if is_array(source)]
    dtype = (arrays or [target.store.element])[0]
    write(target, function(*(_operand(source, target.count, dtype) for source in sources)))


def _binary(function: Callable[..., Any], dst: Any, src0: Any, src1: Any) -> None:
    counts = [region(x).count for x in (dst, src0, src1) if isinstance(x, Region) and is_array(x)]
    counts += [region(x).count for x in (dst, src0) if is_array(x)]
    known = sorted({count for count in counts if isinstance(count, int)})
    if len(known) > 1:
        raise CompileError(f"T.tile operands must have the same size, not {known}")
    _before_element(src1)
    _map(function, dst, src0, src1)


def _before_element(operand: Any) -> None:
    """Ascend C's back end drains the core before it reads a scalar operand from a buffer."""
    settings = current().settings
    is_element = isinstance(operand, Region) and operand.is_element
    if is_element and settings.back_end == "ascendc" and settings.sync.manual:
        with by_hand.scope("vector"):
            by_hand.barrier("ALL")


def _counted(function: Callable[..., Any], *args: Any, count: Any = None) -> None:
    """The last argument is the number of elements."""
    operands, count = (args[:-1], args[-1]) if count is None else (args, count)
    _map(function, *operands, count=count)


def clamp(out: Any, buffer: Any, min_scalar: Any, max_scalar: Any, count: Any = None) -> None:
    def between(x: Any, low: Any, high: Any) -> Any:
        return BINARY["min"](BINARY["max"](x, low), high)

    _map(between, out, buffer, min_scalar, max_scalar, count=count)


def fill(buffer: Any, value: Any) -> None:
    """A buffer given as the value stands for its first element."""
    target = region(buffer)
    value = value[(0,) * len(value.dims)] if isinstance(value, buffers.Store) else value
    write(flat(target) if target.store.memory == "UB" else target, scalar(value))


def cast(dst: Any, src: Any, mode: str, count: Any) -> None:
    if mode.removeprefix("CAST_") not in _ROUNDING:
        raise CompileError(f"the mode of a cast is CAST_ and one of {', '.join(_ROUNDING)}")
    size = index(count) // (2 if region(dst).store.halved else 1)
    target, rounding = flat(dst, size), _ROUNDING[mode.removeprefix("CAST_")]
    tile = read(flat(src, target.count))
    if tile.dtype == target.store.element and is_float(tile.dtype) and rounding:
        write(target, functions.to_whole(rounding, tile))
    else:
        rounding = rounding or (None if is_float(target.store.element) else "rint")
        write(target, saturated(tile, target.store.dtype), rounding)


def compare(dst: Any, src0: Any, src1: Any, mode: str) -> None:
    left = read(flat(src0))
    result = operate(mode.lower(), left, _operand(src1, left.dims[0], left.dtype))
    builder().write(result.value, bits(dst, left.dims, (1,)))


def select(dst: Any, selMask: Any, src0: Any, src1: Any, selMode: str) -> None:
    mask = Tile(builder().read(bits(selMask, (flat(dst).count,), (1,))), dtypes.bool_)
    if isinstance(src1, Region) and src1.is_element:
        src1 = flat(src1, flat(dst).count)
    _map(partial(where, mask), dst, src0, src1)


def arith_progression(buffer: Any, first_value: Any, diff_value: Any, count: Any) -> None:
    target = flat(buffer, index(count))
    steps, first, step = functions.arange(integer(target.count), None), first_value, diff_value
    if isinstance(step, int) and isinstance(first, int):
        write(target, Tile(builder().arange(first, target.count, step), dtypes.int32))
    else:
        write(target, steps * scalar(step) + scalar(first))


def _matrix(given: Any, rows: Index, columns: Index) -> Region:
    return buffers.strided(region(given), (rows, columns), (columns, 1))


def _read_matrix(given: Any, rows: Index, columns: Index) -> Any:
    return functions.reshape(read(_matrix(given, rows, columns)), (integer(rows), integer(columns)))


def broadcast(dst: Any, src: Any, axis: int | None = None) -> None:
    (rows, columns), shape = (1, *region(dst).sizes)[-2:], region(src).sizes[-2:]
    if len(shape) == 1:
        along_rows = axis == 0 or (axis is None and (shape[0] == columns or rows == 1))
        shape = (1, shape[0]) if along_rows else (shape[0], 1)
    two_cores.require(shape[0] == rows if region(src).store.halved else shape[0] == 1)
    two_cores.require(axis != 0 or not region(src).store.halved)
    tile = _read_matrix(src, *shape)
    write(
        _matrix(dst, rows, columns), functions.full((integer(rows), integer(columns)), tile, None)
    )


def transpose(dst: Any, src: Any) -> None:
    rows, columns = region(src).sizes[-2:]
    write(_matrix(dst, columns, rows), _read_matrix(src, rows, columns).T)


def _by_row(name: str, dst: Any, src0: Any, src1: Any, tmp: Any = None) -> None:
    """`src1` has a number for each row, or a 32-byte block that repeats it."""
    target, numbers = region(dst), region(src1)
    rows, columns = (1, *target.dims)[-2:]
    pitch = maximum(numbers.count // rows, 1) if numbers.sizes[-1] != rows else 1
    column = read(buffers.strided(numbers, (rows,), (pitch,)))
    left = functions.reshape(read(region(src0)), (integer(rows), integer(columns)))
    write(target, operate(name, left, functions.reshape(column, (integer(rows), 1))))


def gather(dst: Any, src: Any, src_offset: Any, src_base_addr: Any) -> None:
    """Offsets count bytes."""
    source = region(src)
    target = flat(dst, minimum(region(dst).count, region(src_offset).count))
    table = read(flat(source, product(source.store.dims)))
    offsets: Any = functions.astype(read(flat(src_offset, target.count)), dtypes.int32)
    base = scalar(src_base_addr)
    offsets = offsets if isinstance(base, int) and not base else offsets + base
    write(target, take(table, offsets >> table.dtype.itemsize.bit_length() - 1))


def _rshift(dst: Any, src0: Any, scalarValue: Any) -> None:
    _map(partial(shift_right, region(src0).store.dtype), dst, src0, scalarValue)


def _unary(function: Callable[..., Any], dst: Any, src0: Any = None, src: Any = None) -> None:
    _map(function, dst, src if src0 is None else src0)


_BINARY_NAMES = {name: name for name in ("add", "sub", "mul", "div", "max", "min", "pow")}
_BINARY_NAMES |= {f"bitwise_{name}": name for name in ("and", "or", "xor")}
_UNARY_NAMES = {name: name for name in ("exp", "ln", "abs", "sqrt", "rsqrt", "relu", "sin", "cos")}
_UNARY_NAMES |= {"sigmoid": "sigmoid", "reciprocal": "rec", "bitwise_not": "not"}

TABLE: Table = {
    **ascendc_blocks.TABLE,
    **{name: partial(_binary, BINARY[entry]) for name, entry in _BINARY_NAMES.items()},
    **{name: partial(_unary, UNARY[entry]) for name, entry in _UNARY_NAMES.items()},
    "silu": partial(_unary, lambda x: x * functions.sigmoid(x)),
    "leaky_relu": lambda dst, src0, scalar_value: _map(
        lambda x, slope: where(x >= 0, x, x * slope), dst, src0, scalar_value
    ),
    "axpy": lambda dst, src0, scalar_value: _map(
        lambda y, x, a: x * a + y, dst, dst, src0, scalar_value
    ),
    "mul_add_dst": lambda dst, src0, src1: _map(lambda y, a, b: a * b + y, dst, dst, src0, src1),
    "bitwise_lshift": lambda dst, src0, scalarValue: _map(BINARY["shl"], dst, src0, scalarValue),
    "bitwise_rshift": _rshift,
    "clamp_max": partial(_counted, BINARY["min"]),
    "clamp_min": partial(_counted, BINARY["max"]),
    "clamp": clamp,
    "round": partial(_counted, partial(functions.to_whole, "rint")),
    "sub_experiment": partial(_counted, BINARY["sub"]),
    "abs_experiment": partial(_counted, UNARY["abs"]),
    "mins_experiment": partial(_counted, BINARY["min"]),
    "fill": fill,
    "clear": lambda buffer: fill(buffer, 0),
    "cast": cast,
    "compare": compare,
    "select": select,
    "arith_progression": arith_progression,
    "createvecindex": lambda dst, firstValue: arith_progression(
        dst, firstValue, 1, integer(region(dst).count)
    ),
    "broadcast": broadcast,
    "transpose": transpose,
    "row_expand_mul": partial(_by_row, "mul"),
    "row_expand_mul_experiment": partial(_by_row, "mul"),
    "row_expand_sub_experiment": partial(_by_row, "sub"),
    "row_expand_div_experiment": partial(_by_row, "truediv"),
    "gather": gather,
    "datacachecleanandinvalid_experiment": lambda *_: None,  # see `emulator/checks/cache_lines`
}
