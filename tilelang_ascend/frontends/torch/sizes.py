"""Torch's symbolic sizes as open sizes. Its guards have already checked what they must satisfy."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.fx import Node

from ...ir.index import Index, OpenSize, maximum, minimum
from ...ir.sizes import LARGEST_SIZE

_LEAST_TYPICAL = 512  # the first call is often the shortest, and tiles must suit later ones too
_COMBINERS: dict[str, Callable[[Index, Index], Index]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": maximum,
    "Min": minimum,
}


def shown_by(placeholders: list[Node]) -> dict[OpenSize, Callable[[Mapping[Node, Any]], int]]:
    """Each symbol of a graph's inputs, and how to read its value from them."""
    found: dict[str, tuple[OpenSize, Callable[[Mapping[Node, Any]], int]]] = {}
    for node in placeholders:
        example = node.meta.get("val")
        places: list[tuple[Any, Callable[[Any], Any]]] = [(example, int)]
        if isinstance(example, torch.Tensor):
            places = [(n, operator.methodcaller("size", at)) for at, n in enumerate(example.shape)]
        for size, read in places:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                reader = functools.partial(_value, node, read)
                found.setdefault(str(size.node.expr), (_open_size(size.node), reader))
    return dict(found.values())


def _value(node: Node, read: Callable[[Any], int], values: Mapping[Node, Any]) -> int:
    return read(values[node])


def _open_size(symbol: Any) -> OpenSize:
    bounds = symbol.shape_env.var_to_range[symbol.expr]
    least = int(max(bounds.lower, 0))
    most = int(bounds.upper) if bounds.upper < LARGEST_SIZE else None
    typical = 2 ** math.ceil(math.log2(max(symbol.hint or 0, least, _LEAST_TYPICAL)))
    return OpenSize(str(symbol.expr), least, most, typical=min(typical, most or LARGEST_SIZE))


def form_of(size: Any, forms: Mapping[str, Index]) -> Index | None:
    """A number or a `SymInt`, over the `forms` of symbols; `None` if it cannot be written so."""
    if isinstance(size, torch.SymInt):
        return _form(size.node.expr, forms)
    return size if type(size) is int else None


def _form(expr: Any, forms: Mapping[str, Index]) -> Index | None:
    if expr.is_Integer:
        return int(expr)
    if expr.is_Symbol:
        return forms.get(str(expr))
    name, parts = type(expr).__name__, [_form(part, forms) for part in expr.args]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return None
    if name in ("Pow", "PowByNatural") and isinstance(known[1], int) and known[1] > 0:
        name, known = "Mul", [known[0]] * known[1]
    return functools.reduce(_COMBINERS[name], known) if name in _COMBINERS else None
