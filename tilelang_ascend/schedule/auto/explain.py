"""Says what was fused, which tiles were chosen, and why each cut was made."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from ...ir import abi
from ...ir.index import formula_of
from .footprint import grid_loops, reused_loops, strip
from .graph import Buffer, Node
from .kernels import Kernel
from .nest import Nest
from .online.tilings import shares_of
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
        f"{sizes[loop]} of {formula_of(loop.extent)} ({'grid' if loop in grid else 'steps'})"
        if not loop.fits(sizes[loop])
        else f"all {formula_of(loop.extent)}"
        for loop in nest.all_loops
    ]
    read = dict.fromkeys(term.buffer.name for term in nest.reads if term.buffer)
    written = [output.store.window.buffer for output in nest.outputs]
    count = blocks(nest, {**sizes, **strip(nest, sizes, kernel.cores)})
    is_open = not all(isinstance(loop.extent, int) for loop in nest.all_loops)
    at = " at " + " x ".join(str(loop.typical) for loop in nest.all_loops) if is_open else ""
    lines = [
        f"{name}: {', '.join(b.name for b in written)} from {', '.join(read) or 'constants'}",
        f"  fused: {', '.join(fused_ops(nest))}",
        f"  tiles: {', '.join(loops) or 'one element'}; {count} block{'s' * (count != 1)}{at}",
    ]
    if nest.chain:
        shares = shares_of(nest, sizes, kernel.cores // abi.SUB_BLOCKS)
        divided = f", divided between {shares} blocks and then combined" * (shares > 1)
        lines.append(f"  online: the maximum, the sums and the product share one walk{divided}")
    if reloads(nest, sizes):
        lines.append("  rows do not fit UB, so each pass over them loads them again")
    elif longer := [loop for loop in reused_loops(nest) if not loop.fits(sizes[loop])]:
        lines.append(f"  rows of over {sizes[longer[0]]} are loaded again for each pass over them")
    for buffer in written:
        if buffer in reasons:
            node, reason = reasons[buffer]
            shape = "x".join([*(str(formula_of(size)) for size in node.shape), node.element.name])
            lines.append(f"  cut: {buffer.name} ({node.label}, {shape}) goes to GM: {reason}")
            lines.append(f"    {node.loc}: {node.loc.source.strip()}".rstrip(": "))
        elif buffer.argument is None:
            lines.append(f"  cut: {buffer.name} is put together from parts, or indexed, in GM")
    return "\n".join(lines)
