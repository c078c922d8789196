"""What `arith`, `math` and reductions do to registers."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import numpy as np

from ...errors import CompileError
from ...ir import numerics
from ...ir.core import Op
from ...ir.dialects.arith import FLOAT_PREDICATES
from ...ir.elementwise import ELEMENTWISE
from ...ir.numerics import Array
from ...ir.types import I1, Scalar
from ..ops.scalars import ON_ARRAYS, array_function
from ..replay import float16
from .graph import Function, Graph, Node

# The ops that can fold a loop or a register, by `vector.kind` and by their own names.
COMBINERS: dict[str, np.ufunc] = {
    name: function
    for function, names in (
        (np.add, "add arith.addf arith.addi"),
        (np.multiply, "mul arith.mulf arith.muli"),
        (np.maximum, "maximumf maxsi arith.maximumf arith.maxsi"),
        (np.minimum, "minimumf minsi arith.minimumf arith.minsi"),
        (np.fmax, "maxnumf arith.maxnumf"),
        (np.fmin, "minnumf arith.minnumf"),
        (np.bitwise_and, "and arith.andi"),
        (np.bitwise_or, "or arith.ori"),
        (np.bitwise_xor, "xor arith.xori"),
    )
    for name in names.split()
}
_PLAIN_COMPARISONS = ("oeq", "une", "olt", "ole", "ogt", "oge")
_FLOAT_CASTS = ("extf", "truncf", "sitofp", "uitofp", "fptosi", "fptoui")


def rounded(graph: Graph, node: Node, element: Scalar) -> Node:
    if not numerics.is_narrow_float(element.numpy):
        return node
    result = graph.lanewise(partial(float16.rounded, dtype=element.numpy), [node])
    result.unrounded = node
    return result


def compute(graph: Graph, op: Op, inputs: list[Node]) -> Node:
    element = op.result.element
    if op.name == "arith.select":
        count = prefix_of(inputs[0])
        if count is not None and inputs[0].lanes > 1:
            return graph.blended(count, inputs[1], inputs[2], inputs[0].lanes)
        return graph.lanewise(np.where, inputs, "selects")
    function = _function(op)
    node = graph.lanewise(function, inputs) if function else inputs[0]
    return rounded(graph, node, element)


def prefix_of(predicate: Node) -> int | None:
    """How many lanes a predicate has on, if they are known and are the first ones."""
    known = predicate.known
    if known is None or known.size != known.shape[-1]:
        return None
    count = int(np.count_nonzero(known))
    return count if known[..., :count].all() else None


def _function(op: Op) -> Function | None:
    """`None` for a cast that float32 values need only be rounded for."""
    kind = op.name.partition(".")[2]
    if kind in _FLOAT_CASTS and (op["src"].element is not I1 or kind[0] == "u"):
        return _cast(op, kind)
    if kind == "cmpf" and (name := FLOAT_PREDICATES[op.attrs["predicate"]]) in _PLAIN_COMPARISONS:
        return ELEMENTWISE[name[1:]].compute
    if kind == "round" and "round_mode" in op.attrs:
        return numerics.TO_WHOLE[op.case("round_mode")]
    if op.name in ON_ARRAYS:
        return ON_ARRAYS[op.name]
    try:
        function, types = array_function(op), [value.element.numpy for value in op.operands]
    except KeyError:
        raise CompileError(f"the emulator cannot run `{op.name}` on registers", op.loc) from None
    return lambda *xs: numerics.widened(
        np.asarray(function(*(x.astype(type_, copy=False) for x, type_ in zip(xs, types))))
    )


def _cast(op: Op, kind: str) -> Function | None:
    source, to = op["src"].element, op.result.element
    mode = op.case("round_mode", "rint" if to.is_float else "trunc")
    saturates = op.attrs.get("enable_saturate") is True and to.is_float
    exact = mode == "rint" or to.bits > source.bits
    if (
        source.is_float
        and to.is_float
        and exact
        and not saturates
        and 64 not in (source.bits, to.bits)
    ):
        return None
    dtype = np.dtype(f"u{to.bits // 8}") if kind == "fptoui" else to.numpy

    def cast(x: Array) -> Any:
        x = numerics.unsigned(x) if kind == "uitofp" else x
        x = numerics.saturated(x, dtype) if saturates else x
        return numerics.widened(np.asarray(numerics.convert(x, dtype, mode)).view(to.numpy))

    return cast


def dense_constant(op: Op) -> Array:
    element, text = op.result.element, op.attrs["value"].literal[len("dense<") : -1]
    if text.startswith('"0x'):
        return np.asarray(numerics.widened(np.frombuffer(bytes.fromhex(text[3:-1]), element.numpy)))

    def number(word: str) -> Any:
        if word.startswith("0x"):
            return np.array(int(word, 16), f"u{element.numpy.itemsize}").view(element.numpy)
        value = {"true": 1, "false": 0}.get(word, word)
        return np.array(float(value) if element.is_float else int(value)).astype(element.numpy)

    return np.asarray(
        numerics.widened(np.array(list(map(number, re.findall(r"[^\s,\[\]]+", text)))))
    )


def is_identity(node: Node, function: np.ufunc, element: Scalar) -> bool:
    if node.known is None:
        return False
    extremes = {np.maximum: False, np.fmax: False, np.minimum: True, np.fmin: True}
    if function in extremes:
        return bool((node.known == numerics.extreme(element.numpy, extremes[function])).all())
    return bool((node.known == np.array(function.identity).astype(node.known.dtype)).all())


def across_lanes(graph: Graph, function: np.ufunc, node: Node, lanes: int, element: Scalar) -> Node:
    if node.blend and is_identity(node.blend[2], function, element):
        lanes = node.blend[0]

    def reduce(x: Array) -> Any:
        return function.reduce(np.ascontiguousarray(x), -1, x.dtype, keepdims=True)

    return graph.whole(reduce, [graph.first(lanes, node)], 1, role="reduces")


def along_loop(graph: Graph, function: np.ufunc, node: Node, axis: int, trips: int) -> Node:
    def reduce(x: Array) -> Any:
        x = np.broadcast_to(x, (*x.shape[:axis], trips, *x.shape[axis + 1 :]))
        return function.reduce(np.ascontiguousarray(x), axis, x.dtype, keepdims=True)

    return graph.add(Node(node.lanes, [node], lambda _: reduce, role="reduces", axis=axis))
