"""What a named Linalg or HFusion op leaves unsaid: its scalar body, and its indexing maps.

The generic form spells the body out, and convolutions are compiled from it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .attributes import AffineMap, Dense
from .core import Block, Op
from .dense import array_of
from .dialects.hfusion import HFUSION_NAMED_OPS
from .dialects.linalg import NAMED_OPS, WINDOWED
from .hfusion import TensorBuilder

_SPATIAL = "dhw"
_IMPLICIT = (
    *("linalg.broadcast", "linalg.transpose", "hfusion.arange", "hfusion.reduce_with_index"),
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
    *inputs, output = body.args
    inputs = [b.cast(value, output.element) for value in inputs]
    if "pooling" in op.name:
        result = b.apply(op.name.rpartition("_")[2].replace("sum", "add"), output, inputs[0])
    else:
        result = b.apply("add", output, b.apply("mul", *inputs))
    b.op("linalg.yield", values=result)
    return body


def has_implicit_body(name: str) -> bool:
    return name in _IMPLICIT


def drop_implicit_bodies(module: Op) -> None:
    """Leave a module that was read in generic form as if it had been read in custom form."""
    for op in module.walk():
        if op.name in _IMPLICIT:
            for inner in op.walk()[1:]:
                inner.set_operands(())
            op.regions = []
