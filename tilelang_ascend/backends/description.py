"""The launch description: what the CANN runtime must be told in order to launch a kernel."""

from __future__ import annotations

from typing import Any

from ..ir.parameters import Parameter, parameters_of
from ..target.launch import CUBE, VECTOR, Launch

FORMAT_VERSION = 1
_POINTER_BYTES = 8


def describe(
    launch: Launch, grid: tuple[int, ...], route: str, flags: tuple[str, ...]
) -> dict[str, Any]:
    arguments, offset, extents = [], 0, iter(grid)
    for parameter in parameters_of(list(launch.functions.values()), len(grid)):
        size = _POINTER_BYTES if parameter.layout else max(parameter.element.bits // 8, 1)
        offset += -offset % max(size, 4)
        arguments.append({**_argument(parameter), "offset": offset, "bytes": size})
        if parameter.role == "grid":
            arguments[-1]["value"] = next(extents)
        offset += size
    cores = "mix" if launch.cores[1:] else {CUBE: "cube", VECTOR: "vector"}[launch.cores[0]]
    return {
        "format": FORMAT_VERSION,
        "symbol": launch.name,
        "target": launch.chip.name,
        "route": route,
        "flags": list(flags),
        "cores": cores,
        "blocks": launch.blocks,
        "workspace_bytes": launch.workspace_bytes * launch.blocks,
        "arguments": arguments,
        "argument_bytes": offset,
    }


def _argument(parameter: Parameter) -> dict[str, Any]:
    layout, own = parameter.layout, parameter.role in ("user", "scratch")
    found: dict[str, Any] = {
        "name": parameter.name if own else parameter.role,
        "role": parameter.role,
        "kind": "pointer" if layout else "scalar",
        "dtype": (layout.dtype if layout else parameter.element.numpy).name,
    }
    if layout and own:
        found |= {"shape": layout.shape, "strides": layout.strides, "written": parameter.written}
    return found
