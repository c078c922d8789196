"""The tile sizes next to a kernel's own, which a report's page tries."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..driver.compiled import Retiling, Source
from ..tracer.text.block_sizes import block_sources
from ..tracer.text.source import source_of


def retilings(
    function: Any, consts: dict[str, Any], trace: Callable[[dict[str, Any]], Source]
) -> Iterator[Retiling]:
    """Each constant that sets the size of a tile, halved and doubled."""
    source, sizes = source_of(inspect.unwrap(function)), block_sources(function)
    for name, value in consts.items():
        if name in sizes and type(value) is int:
            uses = (n for n in ast.walk(source.tree) if isinstance(n, ast.Name) and n.id == name)
            first = source.location(min(uses, key=lambda node: node.lineno))
            for other in filter(None, (value // 2, value * 2)):
                yield Retiling(name, other, first, partial(trace, consts | {name: other}))
