"""Triton's ops that make, move and combine tiles. Those of `arith` and `math` need no rule."""

from __future__ import annotations

import re
from typing import NoReturn

from ....diagnostics import warn
from ....errors import CompileError
from ....ir import tile
from ....ir.attributes import UNIT
from ....ir.builders.decompose import bitcast, floored_remainder
from ....ir.builders.hfusion import TensorBuilder
from ....ir.builders.sync import all_cores, cross_flag
from ....ir.core import Op, Value
from ....ir.types import F32, I32
from ...mlir.arithmetic import compute, function_named
from .parsing import number, numbers, shape
from .rules import rule

_LIBDEVICE = re.compile(r"__hmf_(isinf|erf|\w+?)(f|Dh|Db|_fp32)?")
_RENAMED = {"recip": "rec", "fabs": "abs", "nearbyint": "rint"}
_TOWARDS_ZERO, _HF32 = 0, 3  # of Triton's `RoundingMode` and `InputPrecision`
_PIPES_AFTER = {"cube": "FIX", "vector": "MTE3"}


@rule("tt.make_range")
def _range(b: TensorBuilder, op: Op) -> Value:
    return b.arange(number(op, "start"), shape(op.result)[0])


@rule("tt.splat", "tt.broadcast")
def _broadcast(b: TensorBuilder, op: Op) -> Value:
    return b.broadcast(op.operands[0], shape(op.result))


@rule("tt.expand_dims", "tt.reshape")
def _reshape(b: TensorBuilder, op: Op) -> Value:
    return b.reshape(op.operands[0], shape(op.result))


@rule("tt.trans")
def _transpose(b: TensorBuilder, op: Op) -> Value:
    return b.transpose(op.operands[0], numbers(op, "order"))


@rule("tt.cat")
def _concatenate(b: TensorBuilder, op: Op) -> Value:
    (first, second), whole = op.operands, b.empty(shape(op.result), op.result.element)
    rest = [0] * (whole.shaped.rank - 1)
    return b.update(b.update(whole, first, [0, *rest]), second, [shape(first)[0], *rest])


def _as_rows(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Without the last axis, which has two lanes: UB would pad it to 32 bytes."""
    return (*sizes[:-2], 2 * sizes[-2]) if sizes[:-1] else sizes


@rule("tt.join")
def _join(b: TensorBuilder, op: Op) -> Value:
    rows = b.empty(_as_rows(shape(op.result)), op.result.element)
    outer = rows.shaped.rank - 1
    for at, part in enumerate(op.operands):
        part = part if part.is_tensor else b.fill(part, (1,))
        rows = b.update(rows, part, [*[0] * outer, at], [*[1] * outer, 2])
    return b.reshape(rows, shape(op.result))


@rule("tt.split")
def _split(b: TensorBuilder, op: Op) -> list[Value]:
    source, sizes = op.operands[0], shape(op.result)
    if not sizes:
        return [b.extract(source, [at]) for at in (0, 1)]
    rows, outer = b.reshape(source, _as_rows(shape(source))), len(sizes) - 1
    return [b.slice(rows, [*[0] * outer, at], sizes, [*[1] * outer, 2]) for at in (0, 1)]


@rule("tt.sort")
def _sort(b: TensorBuilder, op: Op) -> Value:
    axis = number(op, "dim") % op.result.shaped.rank
    return b.sort(op.operands[0], axis, bool(op.attrs["descending"]))[0]


@rule("tt.flip")
def _flip(b: TensorBuilder, op: Op) -> Value:
    return b.flip(op.operands[0], number(op, "dim"))


@rule("tt.gather")
def _gather(b: TensorBuilder, op: Op) -> Value:
    return b.gather(op.operands[0], op.operands[1], number(op, "axis"))


@rule("tt.histogram")
def _histogram(b: TensorBuilder, op: Op) -> Value:
    attrs = {"num_bins": shape(op.result)[0]}
    return b.op("hfusion.histogram", [op.result.type], attrs, src=op.operands[0]).result


def _product(b: TensorBuilder, left: Value, right: Value, start: Value) -> Value:
    name = "linalg.matmul" if start.shaped.rank == 2 else "linalg.batch_matmul"
    return b.op(name, [start.type], src=[left, right], dst=start).result


@rule("tt.dot")
def _dot(b: TensorBuilder, op: Op) -> Value:
    if number(op, "inputPrecision") == _HF32 and op.operands[0].element is F32:
        text = "a device rounds these operands to HF32, about 3 digits; here they stay float32"
        warn(text, op.loc)
    return _product(b, *op.operands)


@rule("tt.dot_scaled")
def _scaled_dot(b: TensorBuilder, op: Op) -> Value:
    """In Triton-Ascend a scale is a signed exponent, for a run of K in a 16-bit operand."""
    left, right, start, *scales = op.operands

    def scaled(x: Value, exponents: Value) -> Value:
        wide = b.cast(exponents, I32)
        bits = b.apply("shl", b.apply("add", wide, b.like(127, wide)), b.like(23, wide))
        *outer, runs = shape(exponents)
        factors = b.reshape(bitcast(b, bits, F32), (*outer, runs, 1))
        factors = b.reshape(b.broadcast(factors, (*outer, runs, shape(x)[-1] // runs)), shape(x))
        return b.cast(b.apply("mul", b.cast(x, F32), factors), x.element)

    if scales[1:]:
        right = b.swap_axes(scaled(b.swap_axes(right, -1, -2), scales[1]), -1, -2)
    return _product(b, scaled(left, scales[0]), right, start)


@rule("tt.bitcast")
def _bitcast(b: TensorBuilder, op: Op) -> Value:
    return bitcast(b, op.operands[0], op.result.element)


@rule("tt.fp_to_fp")
def _convert(b: TensorBuilder, op: Op) -> Value:
    mode = "trunc" if number(op, "rounding", 1) == _TOWARDS_ZERO else "rint"
    return b.cast(op.operands[0], op.result.element, mode)


@rule("tt.precise_sqrt")
def _square_root(b: TensorBuilder, op: Op) -> Value:
    return b.convert("math.sqrt", op.operands[0], op.result.type)


@rule("tt.precise_divf")
def _divide(b: TensorBuilder, op: Op) -> Value:
    return b.binary("arith.divf", *op.operands)


@rule("tt.mod")
def _remainder(b: TensorBuilder, op: Op) -> Value:
    return floored_remainder(b, *op.operands)  # as Triton 3.2 has it


@rule("tt.clampf")
def _clamp(b: TensorBuilder, op: Op) -> Value:
    (x, low, high), kind = op.operands, "imumf" if number(op, "propagateNan") else "numf"
    return b.binary(f"arith.min{kind}", b.binary(f"arith.max{kind}", x, low), high)


@rule("tt.mulhiui")
def _high_word(b: TensorBuilder, op: Op) -> Value:
    warn(
        "Triton-Ascend 3.2 multiplies these as signed numbers, so a device gives another high "
        "word wherever an operand has its top bit set",
        op.loc,
    )
    types = [op.result.type] * 2
    return b.op("arith.mului_extended", types, left=op.operands[0], right=op.operands[1]).results[1]


@rule("tt.extern_elementwise")
def _libdevice(b: TensorBuilder, op: Op) -> Value:
    found, first = _LIBDEVICE.fullmatch(op.attrs["symbol"]), op.operands[0]
    if not found:
        raise CompileError(f"the external function `{op.attrs['symbol']}` is not supported")
    name = found[1]
    if name == "ilogb":
        result = b.apply(name, first if first.is_tensor else b.fill(first, (1,)))
        return b.cast(result if first.is_tensor else b.extract(result, [0]), op.result.element)
    if name in ("pow", "powi"):
        name = "pow" if first.element.is_float else "powi"
    result = compute(b, function_named(_RENAMED.get(name, name)), *op.operands)
    return b.cast(result, op.result.element)


@rule("tt.annotation")
def _hint(b: TensorBuilder, op: Op) -> list[Value]:
    return b.op("annotation.mark", (), op.attrs, src=op.operands[0]).results


@rule("tt.print")
def _print(b: TensorBuilder, op: Op) -> list[Value]:
    attrs = {"prefix": op.attrs["prefix"].strip(), "hex": op.attrs["hex"]}
    for value in op.operands:
        b.op("hfusion.print", (), dict(attrs), src=value)
    if not op.operands:
        b.op("hfusion.print", (), attrs | {tile.TEXT_ONLY: UNIT}, src=b.constant(0, I32))
    return []


@rule("tt.assert")
def _assert(b: TensorBuilder, op: Op) -> list[Value]:
    return b.op(
        "hfusion.assert", (), {"msg": op.attrs["message"]}, condition=op.operands[0]
    ).results


@rule("gpu.barrier", "llvm.intr.assume")
def _nothing(b: TensorBuilder, op: Op) -> list[Value]:
    return []  # the sync pass orders every dependent access of a block


@rule("tt.custom")
def _between_cores(b: TensorBuilder, op: Op) -> list[Value]:
    action, (who, event) = op.attrs["op_name"].removeprefix("sync_block_"), op.attrs["str_args"]
    if action == "all":
        return all_cores(b, who.upper()).results
    core = who if action == "set" else {"cube": "vector", "vector": "cube"}[who]
    return cross_flag(b, action, core, _PIPES_AFTER[who], "MTE2", event.value).results


@rule("tt.elementwise_inline_asm")
def _assembly(b: TensorBuilder, op: Op) -> NoReturn:
    raise CompileError("`inline_asm_elementwise` is not supported: we emulate no machine code")
