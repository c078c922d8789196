"""Says what was fused, which tiles were chosen, and why each cut was made."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from .footprint import grid_loops, strip
from .graph import Buffer, Node
from .kernels import Kernel
from .nest import Nest
from .tiles import blocks, reloads

_SILENT = ("scalar", "load", "broadcast", "reshape")


def fused_ops(nest: Nest) -> list[str]:
    nodes = sorted(nest.fused, key=lambda node: node.position)
    labels = [node.label for node in nodes if node.label not in _SILENT]
    return [
        label if (count := len(list(run))) == 1 else f"{label} x{count}"
        for label, run in itertools.groupby(labels)
    ] or ["copy"]


def explain(name: str, kernel: Kernel, reasons: Mapping[Buffer, tuple[Node, str]]) -> str:
    nest, sizes, grid = kernel.nest, kernel.sizes, grid_loops(kernel.nest)
    loops = [
        f"{sizes[loop]} of {loop.extent} ({'grid' if loop in grid else 'steps'})"
        if sizes[loop] < loop.extent
        else f"all {loop.extent}"
        for loop in nest.all_loops
    ]
    read = dict.fromkeys(term.buffer.name for term in nest.reads if term.buffer)
    written = [output.store.window.buffer for output in nest.outputs]
    count = blocks(nest, {**sizes, **strip(nest, sizes, kernel.cores)})
    lines = [
        f"{name}: {', '.join(b.name for b in written)} from {', '.join(read) or 'constants'}",
        f"  fused: {', '.join(fused_ops(nest))}",
        f"  tiles: {', '.join(loops) or 'one element'}; {count} block{'s' * (count != 1)}",
    ]
    if reloads(nest, sizes):
        lines.append("  rows do not fit UB, so each pass over them loads them again")
    for buffer in written:
        if buffer in reasons:
            node, reason = reasons[buffer]
            shape = "x".join([*map(str, node.shape), node.element.name])
            lines.append(f"  cut: {buffer.name} ({node.label}, {shape}) goes to GM: {reason}")
            lines.append(f"    {node.loc}: {node.loc.source.strip()}".rstrip(": "))
        elif buffer.argument is None:
            lines.append(f"  cut: {buffer.name} is put together from parts, or indexed, in GM")
    return "\n".join(lines)
