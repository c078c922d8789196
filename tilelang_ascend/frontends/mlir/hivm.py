"""HIVM on tensors, raised to HFusion: it still leaves memories and transfers open, as HFusion does.

hivm.hir.vadd ins(%x, %row) broadcast = [0]    =>    add(%x, broadcast(%row))
"""

from __future__ import annotations

from ...errors import CompileError
from ...ir import abi, tile
from ...ir.builders.decompose import bitcast, cast, uniform
from ...ir.core import Op, Value
from ...ir.elementwise import ELEMENTWISE, of_hivm
from ...ir.index import Index, Shape, constant_of, expr_of, product
from ...ir.shapes import root_of, shape_of
from ...ir.types import I1, I64
from .arithmetic import compute, function_named
from .named import best_with_index, flipped, interleaved, scan, take_along
from .shapes import concatenate, padded
from .translator import Translator, rule, tile_element

_REDUCTIONS = {"sum": "add", "prod": "mul", "any": "or", "all": "and"}
_UNSCALED = ("NO_QUANT", "F322F16", "F322BF16")


def _named(*names: str) -> list[str]:
    return [f"hivm.hir.{name}" for name in names]


def _source(t: Translator, op: Op, group: str = "src") -> Value:
    return t.read(t[op[group]])


def _output(t: Translator, op: Op) -> Shape:
    return shape_of(t[op["dst"]])


@rule(*_named(*{entry.hivm for entry in ELEMENTWISE.values() if entry.hivm}, "custom"))
def _elementwise(t: Translator, op: Op) -> list[Value] | None:
    entry = of_hivm(op)
    if entry is None:
        raise CompileError(f"the custom op `{op.attrs['name']}` is not supported")
    values = [t.read(value) for value in t.all(op.group("src"))]
    if order := op.attrs.get("transpose"):
        values = [t.b.transpose(x, order) if x.is_tensor else x for x in values]
    values = [t.b.broadcast(value, _output(t, op)) for value in values]
    name = "pow" if entry.name == "powi" and values[0].element.is_float else entry.name
    if name == "select":
        values[0] = t.b.cast(values[0], I1)
    return t.deliver(op, [t.b.cast(compute(t.b, name, *values), tile_element(op["dst"].type))])


@rule("hivm.hir.vcast")
def _cast(t: Translator, op: Op) -> list[Value]:
    value, to = t.b.broadcast(_source(t, op), _output(t, op)), tile_element(op["dst"].type)
    mode = op.case("round_mode", "rint")
    if value.element is to and to.is_float:
        return t.deliver(op, [t.b.round(value, mode)])
    return t.deliver(op, [t.b.cast(value, to, mode, op.case("cast") == "cast_unsigned")])


@rule("hivm.hir.bitcast")
def _bitcast(t: Translator, op: Op) -> Value | None:
    return None if op.result.is_memref else bitcast(t.b, t[op["src"]], tile_element(op.result.type))


@rule("hivm.hir.vbrc")
def _broadcast(t: Translator, op: Op) -> list[Value]:
    return t.deliver(op, [t.b.broadcast(_source(t, op), _output(t, op))])


@rule("hivm.hir.vtranspose")
def _transpose(t: Translator, op: Op) -> list[Value]:
    return t.deliver(op, [t.b.transpose(_source(t, op), op.attrs["permutation"])])


@rule("hivm.hir.vreduce")
def _reduce(t: Translator, op: Op) -> list[Value]:
    source, kind, axes = _source(t, op), op.case("arith"), op.attrs["reduce_dims"]
    if "index" in kind:
        given = [t.read(value) for value in t.all(op.group("indices"))]
        first = "right" not in kind and op.attrs.get("tie_break_left", True)
        found = best_with_index(t, source, given, kind[:3], axes[0], first, op.group("dst")[1])
    else:
        found = [t.b.reduce(source, _REDUCTIONS.get(kind) or function_named(kind), axes)]
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(shape_of(source)))
    return t.deliver(op, [t.b.reshape(value, shape) for value in found])


@rule(*_named("vcumsum", "vcumprod"))
def _scan(t: Translator, op: Op) -> list[Value]:
    return t.deliver(op, [scan(t, op, op.name.replace("hivm.hir.v", "hfusion."))])


@rule("hivm.hir.vconcat")
def _concat(t: Translator, op: Op) -> list[Value]:
    parts = [t.read(value) for value in t.all(op.group("src"))]
    return t.deliver(op, [concatenate(t, parts, op.attrs["dim"])])


@rule("hivm.hir.vpad")
def _pad(t: Translator, op: Op) -> list[Value]:
    return t.deliver(op, [padded(t, op, _source(t, op), t[op["pad_value"]])])


@rule("hivm.hir.vflip")
def _flip(t: Translator, op: Op) -> list[Value]:
    return t.deliver(op, [flipped(t, _source(t, op), op.attrs["flip_axis"])])


@rule("hivm.hir.vgather")
def _gather(t: Translator, op: Op) -> list[Value]:
    return t.deliver(
        op,
        [take_along(t, _source(t, op), _source(t, op, "indices"), op.attrs.get("gather_axis", -1))],
    )


@rule("hivm.hir.vsort")
def _sort(t: Translator, op: Op) -> list[Value]:
    axis, descending = op.attrs["sort_axis"], op.attrs["descending"]
    return t.deliver(op, t.b.sort(_source(t, op), axis, descending, len(op.group("dst")) > 1))


@rule("hivm.hir.vinterleave")
def _interleave(t: Translator, op: Op) -> list[Value]:
    return t.deliver(op, [interleaved(t, [t.read(value) for value in t.all(op.group("src"))])])


@rule(*_named("load", "store", "copy", "nd2nz", "nz2nd", "fixpipe"))
def _transfer(t: Translator, op: Op) -> list[Value]:
    source, target = t[op["src"]], t[op["dst"]]
    if any(constant_of(t[value]) != 0 for value in op.group("left_padding_num")):
        raise CompileError("padding on the left of a load is not supported")
    if op.group("quant_scale") or op.case("pre_quant", "NO_QUANT") not in _UNSCALED:
        raise CompileError("a fixpipe that quantises is not supported")
    if (
        source.is_memref
        and target.is_memref
        and source.element is target.element
        and not t.is_whole
        and op.name in _named("load", "copy", "nd2nz")
    ):
        if op.group("pad_value") and op.attrs.get("init_out_buffer"):
            t.b.op("linalg.fill", src=t[op["pad_value"]], dst=root_of(target))
        t.b.copy(source, target)
        return []
    value = t.read(source)
    if op.case("pre_relu", "NO_RELU") != "NO_RELU":
        if op.case("pre_relu") != "NORMAL_RELU":
            raise CompileError(f"a fixpipe with {op.case('pre_relu')} is not supported")
        value = compute(t.b, "max", value, t.b.constant(0, value.element))
    value = t.b.cast(value, tile_element(op["dst"].type))
    if (atomic := op.case("atomic_kind", "none")) != "none":
        t.write(value, target, atomic)
        return []
    return t.deliver(op, [value])


@rule(*_named("mmadL1", "batchMmadL1"))
def _product(t: Translator, op: Op) -> list[Value]:
    b, (m, k, n) = t.b, (t.index(op[name]) for name in "mkn")

    def matrix(name: str, rows: Index, columns: Index) -> Value:
        value = _source(t, op, name)
        *batch, _, _ = range(value.shaped.rank)
        if len(batch) > (op.name != "hivm.hir.mmadL1"):
            raise CompileError("a product of tensors that are already in fractals is not supported")
        if f"{name}_transpose" in op.attrs:
            value = b.transpose(value, [*batch, len(batch) + 1, len(batch)])
        *lead, height, width = shape_of(value)
        # Until the vendor's compiler works the real sizes out, they are 0.
        sizes = (*lead, rows or height, columns or width)
        return b.slice(value, [0] * len(sizes), sizes)

    result = cast(b, b.matmul(matrix("a", m, k), matrix("b", k, n)), tile_element(op["dst"].type))
    if shape_of(result) != _output(t, op):
        result = b.update(
            b.fill(b.constant(0, result.element), _output(t, op)), result, [0] * result.shaped.rank
        )
    fresh = t[op["init"]]
    start = b.like(0, result)
    if op.group("bias"):
        start = b.broadcast(cast(b, _source(t, op, "bias"), result.element), shape_of(result))
    if constant_of(fresh) is None:
        start = compute(b, "select", fresh, start, _source(t, op, "dst"))
    elif not constant_of(fresh):
        start = _source(t, op, "dst")
    return t.deliver(op, [result if uniform(start) == 0 else b.apply("add", start, result)])


@rule(*_named("get_block_idx", "get_block_num"))
def _block(t: Translator, op: Op) -> Value:
    grid = t.function.attrs[tile.GRID]
    x, y, z = map(expr_of, abi.KernelSignature(t.function).block_ids)
    number = (x * grid[1] + y) * grid[2] + z if product(grid) != 1 else 0
    return t.b.index(number if op.name.endswith("idx") else product(grid), I64)


@rule(*_named("set_mask_norm", "set_ffts_base_addr", "set_ctrl", "init_debug", "finish_debug"))
def _set_up(t: Translator, op: Op) -> list[Value]:
    return []


@rule(*_named("set_flag", "wait_flag", "pipe_barrier", "get_sub_block_idx", "get_sub_block_num"))
@rule(*_named("sync_block", "sync_block_set", "sync_block_wait", "debug"))
def _as_it_is(t: Translator, op: Op) -> None:
    return None


@rule("hivm.hir.matmul")
def _whole_product(t: Translator, op: Op) -> list[Value]:
    if op.group("descale"):
        raise CompileError("a hivm.hir.matmul with `descale` is not supported")
    a, b = (
        t.b.transpose(_source(t, op, side), (1, 0) if f"{side}Transpose" in op.attrs else (0, 1))
        for side in "ab"
    )
    result = t.b.matmul(a, b)
    if op.group("bias"):
        bias = cast(t.b, _source(t, op, "bias"), result.element)
        result = t.b.apply("add", result, t.b.broadcast(bias, shape_of(result)))
    return t.deliver(op, [cast(t.b, result, tile_element(op["dst"].type))])
