"""What a named Linalg or HFusion op leaves unsaid: its scalar body, and its indexing maps.

The generic form spells the body out, and convolutions are compiled from it.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from .attributes import AffineMap, Dense
from .builders.hfusion import TensorBuilder
from .core import Block, Op, Value
from .dense import array_of
from .dialects.hfusion import HFUSION_NAMED_OPS
from .dialects.linalg import CONTRACTIONS, ELEMENTWISE_OPS, NAMED_OPS, WINDOWED
from .elementwise import ELEMENTWISE
from .registry import OPS
from .types import I1, INDEX, SCALARS, Shaped

_SPATIAL = "dhw"
_TABLE_NAMES = {
    "max_signed": "max", "min_signed": "min", "maxf": "max", "minf": "min", "vand": "and",
    "vor": "or", "vxor": "xor", "vnot": "not", "reciprocal": "rec", "div_unsigned": "divui",
    "max_unsigned": "maxui", "min_unsigned": "minui", "modui": "remui",
}  # fmt: skip
_IMPLICIT = (
    *("linalg.broadcast", "linalg.transpose", "hfusion.arange", "hfusion.reduce_with_index"),
    "hfusion.gather",
    *NAMED_OPS,
    *HFUSION_NAMED_OPS,
)


def window_maps(op: Op) -> list[AffineMap]:
    """Of a convolution or a pooling. A capital stands for an offset in the window."""
    image, window, output = WINDOWED[op.name].split(",")
    spatial = [letter for letter in image if letter in _SPATIAL]
    window = "".join(letter.upper() if letter in _SPATIAL else letter for letter in window)
    dims = {letter: ("d", at) for at, letter in enumerate(dict.fromkeys(output + window))}

    def factor(name: str, letter: str) -> int:
        given = op.attrs.get(name)
        values = array_of(given) if isinstance(given, Dense) else 1
        return int(np.broadcast_to(values, len(spatial))[spatial.index(letter)])

    def position(letter: str) -> Any:
        start = ("*", dims[letter], factor("strides", letter))
        return ("+", start, ("*", dims[letter.upper()], factor("dilations", letter)))

    rows = [[position(letter) if letter in spatial else dims[letter] for letter in image]]
    rows += [[dims[letter] for letter in layout] for layout in (window, output)]
    return [AffineMap(len(dims), 0, tuple(row)) for row in rows]


def implicit_body(op: Op) -> Block:
    body = Block(value.element for value in op.operands)
    b = TensorBuilder(body, op.loc)
    count = len(op.group("dst"))
    b.op("linalg.yield", values=_scalar_meaning(b, op, body.args[:-count], body.args[-count:]))
    return body


def _position(b: TensorBuilder, axis: int) -> Value:
    return b.op("linalg.index", [INDEX], {"dim": axis}).result


def _scalar_meaning(
    b: TensorBuilder, op: Op, inputs: list[Value], outputs: list[Value]
) -> list[Value]:
    kind, output = op.name.partition(".")[2], outputs[0]
    unsigned = op.case("cast") == "cast_unsigned"
    if kind == "arange":
        offset = inputs[: len(op.group("offset"))]
        steps = enumerate(inputs[len(offset) :])
        terms = [b.apply("mul", step, _position(b, axis)) for axis, step in steps] + offset
        return [b.cast(functools.reduce(functools.partial(b.apply, "add"), terms), output.element)]
    if kind == "reduce_with_index":
        name, first = op.case("reduce_kind")[:3], op.attrs.get("tie_break_left", True)
        here = inputs[1] if inputs[1:] else _position(b, op.attrs["dimensions"][0])
        better = b.apply(
            {"max": "g", "min": "l"}[name] + ("t" if first else "e"), inputs[0], output
        )
        index = b.choose(better, b.cast(here, outputs[1].element), outputs[1])
        return [b.apply(name, inputs[0], output), index]
    if kind == "gather":
        here = b.cast(_position(b, op.attrs["axis"] + 1), inputs[1].element)
        return [b.choose(b.apply("eq", here, inputs[1]), inputs[0], output)]
    if kind == "compare":
        name = op.case("compare_fn", "veq")[1:]
        return [b.compare(name, *inputs) if name[0] == "u" else b.apply(name, *inputs)]
    if kind == "bitcast":
        return [b.convert("arith.bitcast", inputs[0], output.type)]
    if kind == "select":
        return [b.choose(b.cast(inputs[0], I1), *(b.cast(x, output.element) for x in inputs[1:]))]
    values = [b.cast(value, output.element, unsigned=unsigned) for value in inputs]
    if "pooling" in kind:
        return [b.apply(kind.rpartition("_")[2].replace("sum", "add"), output, values[0])]
    if op.name in CONTRACTIONS or op.name in WINDOWED or kind == "group_matmul":
        return [b.apply("add", output, b.apply("mul", *values[:2]))]
    if "elemwise" in kind:
        return [_function(b, op.case("fun", "exp" if kind.endswith("unary") else "add"), values)]
    return [_function(b, kind, values)] if op.name in ELEMENTWISE_OPS else values[:1]


def _function(b: TensorBuilder, spelling: str, values: list[Value]) -> Value:
    name, element = _TABLE_NAMES.get(spelling, spelling), values[0].element
    if name == "square":
        return b.apply("mul", values[0], values[0])
    entry = ELEMENTWISE.get("absi" if name == "abs" and not element.is_float else name)
    scalar = entry and (entry.on_floats if element.is_float else entry.on_integers)
    if entry and (scalar or name in ("not", "rec", "relu")):
        return b.apply(entry.name, *values)
    if entry and name in ("and", "or", "xor"):  # on the bits of floats
        bits = [b.convert("arith.bitcast", x, SCALARS[f"i{element.bits}"]) for x in values]
        return b.convert("arith.bitcast", b.apply(name, *bits), element)
    known = [full for dialect in ("arith", "math") if (full := f"{dialect}.{name}") in OPS]
    full = known[0] if known else f"mathExt.{name}"
    return b.insert(Op(full, b.loc, [[value] for value in values], [element])).result


def implicit_attributes(op: Op) -> dict[str, Any]:
    """Those that custom form may leave out, but generic form may not."""
    if op.name not in ("vector.transfer_read", "vector.transfer_write"):
        return {}
    values = (*op.results, *op.operands) if op.name.endswith("read") else op.operands
    lanes, rank, *_ = *(v.type.rank for v in values if isinstance(v.type, Shaped)), 0, 0
    axes = tuple(("d", axis) for axis in range(rank - lanes, rank))
    return {"permutation_map": AffineMap(rank, 0, axes), "in_bounds": [False] * lanes}


def has_implicit_body(name: str) -> bool:
    return name in _IMPLICIT


def drop_implicit_bodies(module: Op) -> None:
    """Leave a module that was read in generic form as if it had been read in custom form."""
    for op in module.walk():
        for name, value in implicit_attributes(op).items():
            if op.attrs.get(name) == value:
                del op.attrs[name]
        if op.name in _IMPLICIT:
            for inner in op.walk()[1:]:
                inner.set_operands(())
            op.regions = []


def implicit_parts(op: Op) -> tuple[dict[str, Any], list[list[Block]]]:
    """What generic form adds to an op's attributes, and its regions there."""
    spelled = op.regions or ([[implicit_body(op)]] if has_implicit_body(op.name) else [])
    return implicit_attributes(op), spelled
