"""Rewrites Vector ops into the types and casts that the chip has, or refuses the type by name.

Each op still rounds to its own type:

    vadd bf16    =>    vcast to f32; vadd f32; vcast to bf16

Instructions that only approximate are not used:

    vrsqrt %x    =>    vdiv 1, (vsqrt %x)
"""

from __future__ import annotations

from functools import partial

from ...errors import CompileError
from ...ir.attributes import Enum
from ...ir.builders.hivm import HivmBuilder
from ...ir.core import Op, Value
from ...ir.elementwise import of_hivm
from ...ir.ops import MATMUL, SCALED_MATMUL
from ...ir.shapes import shape_of
from ...ir.simplify import simplify
from ...ir.types import (
    BF16,
    F8E4M3,
    F8E5M2,
    F16,
    F32,
    I1,
    I4,
    I8,
    I16,
    I32,
    I64,
    INDEX,
    Scalar,
    Shaped,
)
from ...target.chips import Chip, where_to_find
from ..context import Context

_ON_ANY_BITS = ("and", "or", "xor", "not")
_SCANS = ("hivm.hir.vreduce", "hivm.hir.vcumsum", "hivm.hir.vcumprod")
_NAMES = {F8E4M3: "float8_e4m3", F8E5M2: "float8_e5m2"}


def legalize(function: Op, context: Context) -> None:
    chip = context.chip
    avoided = chip.approximates if context.options.exact_reciprocals else ()
    for op in () if chip.scaled_types else function.find(SCALED_MATMUL):
        others = where_to_find(lambda other: bool(other.scaled_types))
        raise CompileError(f"the Cube of {chip.name} has no scaled product{others}", op.loc)
    for op in function.body.walk():
        _require_types(op, chip)
        if op.name == "hivm.hir.vcast" and op.results:
            b, to = HivmBuilder.before(op), op.result.element
            unsigned = op.case("cast") == "cast_unsigned"
            op.replace_with(cast(b, chip, op["src"], to, op.case("round_mode", "rint"), unsigned))
        elif op.results and (entry := of_hivm(op)) and entry.name in avoided:
            _divide_exactly(op, entry.name, chip)
        elif op.results and (wide := _working_type(op, chip)):
            _widen(op, wide, chip)
    if chip.vendor_dialect == "950":
        for op in function.find("hivm.hir.vreduce"):
            _spell_for_950(op)
    simplify(function)


def _has_type(element: Scalar, chip: Chip) -> bool:
    return element in chip.types


def _require_types(op: Op, chip: Chip) -> None:
    for result in op.results:
        element = result.type.element if isinstance(result.type, Shaped) else I1
        if element not in (*chip.types, I1) and not (result.is_memref and not op.loc.statement):
            name = _NAMES.get(element) or ("index" if element is INDEX else element.numpy.name)
            others = where_to_find(partial(_has_type, element))
            raise CompileError(f"{chip.name} has no {name} type{others}", op.loc)
    if op.name == MATMUL and not (
        op["a"].element in chip.matmul_types and op["a"].element.bits == op["b"].element.bits
    ):
        types = f"{op['a'].element.numpy} by {op['b'].element.numpy}"
        raise CompileError(f"the Cube of {chip.name} cannot multiply {types}", op.loc)


def _working_type(op: Op, chip: Chip) -> Scalar | None:
    """The type to compute `op` in, if it is not its own."""
    entry = of_hivm(op)
    if op.name in ("hivm.hir.vtranspose", "hivm.hir.vbrc") and op.result.element is I4:
        return F16 if op["src"].is_tensor else None
    if op.name == "hivm.hir.vtranspose":
        return I16 if op.result.element is I1 else None
    if not entry and op.name not in _SCANS:
        return None
    element, name = op.group("src")[-1].element, entry.name if entry else ""
    if name in _ON_ANY_BITS or (name == "select" and element is BF16):
        return None
    if element is BF16 and chip.registers and name in chip.registers.narrow_ops[BF16]:
        return None  # HIVM has no such op, but `vectorize` turns it into register code
    if element.is_float:
        wide = element if element in chip.arithmetic_types else F32
    elif name in ("div", "powi"):
        wide = I64 if name == "div" else I32
    else:
        native = element in chip.arithmetic_types and (
            element is not I8 or name in ("add", "sub", "mul")
        )
        wide = element if native else I16
    if wide.bits < element.bits:
        raise CompileError(f"{chip.name} has no integer power of {element.numpy}", op.loc)
    return None if wide is element else wide


def _divide_exactly(op: Op, name: str, chip: Chip) -> None:
    """`rsqrt` and `rec` as a division, in float32 so that the result is only rounded once."""
    b, x = HivmBuilder.before(op), op["src"]
    x = b.spread(x, shape_of(op.result)) if x.is_tensor else b.fill(x, shape_of(op.result))
    x = x if x.element is F32 else cast(b, chip, x, F32)
    exact = b.apply("div", b.constant(1, F32), b.apply("sqrt", x) if name == "rsqrt" else x)
    op.replace_with(exact if op.result.element is F32 else cast(b, chip, exact, op.result.element))


def _widen(op: Op, wide: Scalar, chip: Chip) -> None:
    b, narrow = HivmBuilder.before(op), op.group("src")[-1].element
    mask = op.name == "hivm.hir.vsel"
    sources = [
        x if mask and at == 0 else cast(b, chip, x, wide) if x.is_tensor else b.cast(x, wide)
        for at, x in enumerate(op.group("src"))
    ]
    same = [op.name != "hivm.hir.vcmp", False]  # a comparison and a position keep their type
    inits = [b.empty(shape_of(r), wide if s else r.element) for r, s in zip(op.results, same)]
    new = b.op(op.name, [init.type for init in inits], dict(op.attrs), src=sources, dst=inits)
    op.replace_with(*(cast(b, chip, r, narrow) if s else r for r, s in zip(new.results, same)))


def cast(
    b: HivmBuilder, chip: Chip, value: Value, to: Scalar, mode: str = "rint", unsigned: bool = False
) -> Value:
    """A cast as a chain of the chip's own, of which at most one rounds."""
    source = value.element
    if to is I1:
        value = value if source in (F16, F32, I16, I32, I64) else cast(b, chip, value, F32)
        zero, attrs = (
            b.constant(0, value.element),
            {"compare_mode": Enum("hivm.compare_mode", "ne")},
        )
        return b.into_new("hivm.hir.vcmp", [value, zero], shape_of(value), I1, attrs)
    if source is to and not source.is_float:
        return value
    if (
        unsigned
        and not source.is_float
        and 1 < source.bits < 64
        and (to.is_float or to.bits > source.bits)
    ):
        wide = cast(b, chip, value, {I8: I16, I16: I32, I32: I64}[source])
        return cast(b, chip, b.apply("and", wide, b.like(2**source.bits - 1, wide)), to, mode)
    if source is I4 and to is not F16:  # int4 only converts to and from float16
        return cast(b, chip, cast(b, chip, value, F16), to)
    if to is I4 and source is not F16:
        wide = cast(b, chip, value, I16, mode)
        for shift in () if source.is_float else ("shl", "shr"):  # an integer wraps
            wide = b.into_new(
                f"hivm.hir.v{shift}", [wide, b.constant(12, I16)], shape_of(wide), I16
            )
        return cast(b, chip, cast(b, chip, wide, F16), I4)
    if source.is_float and to is I8 and source is not F16:  # float16 holds every int8 exactly
        return cast(b, chip, cast(b, chip, cast(b, chip, value, I16, mode), F16), I8)
    if to not in chip.casts[source]:
        middle = F32 if source.is_float or to.is_float else I32
        middle = F16 if source is I8 and to.is_float else middle
        if source is to:
            return cast(b, chip, cast(b, chip, cast(b, chip, value, F32), F32, mode), to)
        directed = mode if to.is_float and mode in ("floor", "ceil", "trunc") else "rint"
        return cast(b, chip, cast(b, chip, value, middle, directed), to, mode)
    if to.bits == 8 and to.is_float and mode != "rint":
        raise CompileError("a cast to float8 can only round to nearest", b.loc)
    if not source.is_float and not to.is_float:
        mode = "truncwithoverflow" if to.bits < source.bits else "rint"
    elif to.is_float and to.bits > source.bits:
        mode = "rint"
    return b.vcast(value, to, mode)


def _spell_for_950(op: Op) -> None:
    kind, _, side = op.case("arith").partition("_index_")
    op.attrs["unsigned_src"] = False
    if side:
        op.attrs |= {
            "arith": Enum("hivm.reduce_op", f"{kind}_index"),
            "tie_break_left": side == "left",
        }
