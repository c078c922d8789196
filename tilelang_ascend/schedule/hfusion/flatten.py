"""Works on tiles as on one long row wherever that is possible, as Huawei's compiler does.

UB pads each row to 32 bytes, so a tile with short rows can fit only when it is flat. Other ops get
their operands back in shape, which costs a copy, so this is for kernels that would not fit.

    %y = addf %x, %x : 64x3    =>    %y = expand_shape (addf (collapse_shape %x), ...) : 64x3
"""

from __future__ import annotations

from ...ir import tile
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import product
from ...ir.ops import HFUSION_ELEMENTWISE, STORES
from ...ir.shapes import index_list, placement_of, shape_of
from ...ir.simplify import simplify
from ...ir.types import Tensor, row_major
from ..context import Context


def flatten(function: Op, context: Context) -> None:
    if function.attrs.pop(tile.FLAT_TILES, None) is None:
        return
    for op in function.find("memref.alloc"):
        _flatten_load(op.result)
    for op in function.body.walk():
        b = TensorBuilder.before(op)
        if op.name in STORES and _is_run(op["dst"]) and op["src"].is_tensor:
            op.set_operands([_flat(b, op["src"]), _run(b, op["dst"])])
        elif op.name in HFUSION_ELEMENTWISE and op.results and _is_tile(op.result):
            flat = b.insert(op.clone({x: _flat(b, x) for x in op.operands if x.is_tensor}))
            shape = shape_of(op.result)
            for result in flat.results:
                result.type = Tensor((int(product(shape)),), result.element)  # type: ignore[arg-type]
            op.replace_with(*(b.reshape(result, shape) for result in flat.results))
    simplify(function)


def _is_tile(value: Value) -> bool:
    shaped = value.is_tensor or value.is_memref
    return shaped and value.shaped.rank > 1 and None not in value.shaped.shape


def _is_run(view: Value) -> bool:
    """Whether the elements of `view` follow each other in memory."""
    shape = shape_of(view)
    axes = zip(shape, placement_of(view).strides, row_major(shape))
    return len(shape) > 1 and all(size == 1 or stride == dense for size, stride, dense in axes)


def _run(b: TensorBuilder, view: Value) -> Value:
    return b.reinterpret(view, placement_of(view).offset, [product(shape_of(view))], [1])


def _flat(b: TensorBuilder, value: Value) -> Value:
    shape = shape_of(value)
    if (op := value.defined_by("tensor.expand_shape")) and op["src"].shaped.rank == 1:
        return op["src"]
    if value.defined_by("tensor.empty"):
        return b.empty((product(shape),), value.element)
    if op := value.defined_by("linalg.fill"):
        return b.fill(op["src"], (product(shape),))
    op = value.defined_by("tensor.extract_slice")
    if op and _is_first_rows(op, shape_of(op["src"])):
        return b.slice(_flat(b, op["src"]), [0], [product(shape)])
    return b.reshape(value, (product(shape),))


def _is_first_rows(window: Op, whole: tuple[object, ...]) -> bool:
    plain = not any(index_list(window, "offsets")) and {*index_list(window, "strides")} == {1}
    return plain and index_list(window, "sizes")[1:] == whole[1:]


def _flatten_load(value: Value) -> None:
    assert value.op
    shape = shape_of(value)
    windows = [
        op for op in value.users if op.name == "memref.subview" and _is_first_rows(op, shape)
    ]
    users = [op for view in (value, *(w.result for w in windows)) for op in view.users]
    copies = [op for op in users if op.name == "memref.copy" and _is_run(op["src"])]
    whole = [op for op in value.users if op.name in ("linalg.fill", "bufferization.to_tensor")]
    if not _is_tile(value) or len(copies) != 1 or {*users} != {*windows, *copies, *whole}:
        return
    flat = TensorBuilder.before(value.op).alloc((product(shape),), value.element, None)
    b = TensorBuilder.before(copies[0])
    source = _run(b, copies[0]["src"])
    copies[0].set_operands([source, b.corner(flat, shape_of(source))])
    for op in whole:
        if op.results:
            b = TensorBuilder.before(op)
            op.replace_with(b.reshape(b.to_tensor(flat), shape))
        else:
            op.replace_operand(value, flat)
