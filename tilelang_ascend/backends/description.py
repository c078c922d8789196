"""The launch description: what the CANN runtime must be told in order to launch a kernel."""

from __future__ import annotations

import base64
from typing import Any

from ..ir.index import Shape, formula_of, product
from ..ir.parameters import Parameter, parameters_of
from ..ir.sizes import LARGEST_SIZE, Requirement, requirements_of
from ..target.launch import CUBE, VECTOR, Launch

_POINTER_BYTES = 8


def describe(launch: Launch, grid: Shape, route: str, flags: tuple[str, ...]) -> dict[str, Any]:
    """With open sizes this is format 2: it lists them, and a number may be a formula of them."""
    arguments, offset, extents = [], 0, iter(grid)
    parameters = parameters_of(list(launch.functions.values()), len(grid))
    for parameter in parameters:
        size = _POINTER_BYTES if parameter.layout else max(parameter.element.bits // 8, 1)
        offset += -offset % max(size, 4)
        arguments.append({**_argument(parameter), "offset": offset, "bytes": size})
        if parameter.role == "grid":
            arguments[-1]["value"] = formula_of(next(extents))
        offset += size
    cores = "mix" if launch.cores[1:] else {CUBE: "cube", VECTOR: "vector"}[launch.cores[0]]
    sizes = _sizes(launch, grid, parameters)
    return {
        "format": 2 if sizes else 1,
        "symbol": launch.name,
        "target": launch.chip.name,
        "route": route,
        "flags": list(flags),
        "cores": cores,
        **sizes,
        "blocks": formula_of(launch.count),
        "workspace_bytes": formula_of(launch.workspace_bytes * launch.count),
        "arguments": arguments,
        "argument_bytes": offset,
    }


def _sizes(launch: Launch, grid: Shape, parameters: list[Parameter]) -> dict[str, Any]:
    """Each open size, with its bounds and the axes that show it; and what else to check."""
    sizes = [
        {
            "name": size.name,
            "min": size.least,
            "max": LARGEST_SIZE if size.most is None else size.most,
            "multiple_of": size.multiple,
            "axes": [
                {"argument": array.name, "axis": axis}
                for array in parameters
                if array.layout and array.role == "user"
                for axis, extent in enumerate(array.layout.shape)
                if extent == size.index
            ],
        }
        for size in (parameter.size for parameter in parameters)
        if size
    ]
    requires = requirements_of(launch.entry)
    if not isinstance(product(grid), int):
        requires.append(Requirement(product(grid), "<=", LARGEST_SIZE))
    return {"sizes": sizes, "requires": [*dict.fromkeys(map(str, requires))]} if sizes else {}


def _argument(parameter: Parameter) -> dict[str, Any]:
    layout, own = parameter.layout, parameter.role in ("user", "scratch", "constant", "size")
    found: dict[str, Any] = {
        "name": parameter.name if own else parameter.role,
        "role": parameter.role,
        "kind": "pointer" if layout else "scalar",
        "dtype": (layout.dtype if layout else parameter.element.numpy).name,
    }
    if layout and own:
        shape, strides = _formulas(layout.shape), _formulas(layout.strides)
        found |= {"shape": shape, "strides": strides, "written": parameter.written}
    if parameter.data is not None:
        found["data"] = base64.b64encode(parameter.data.tobytes()).decode()
    if parameter.size:
        found["value"] = parameter.size.name
    return found


def _formulas(sizes: Any) -> Any:
    return sizes and tuple(None if size is None else formula_of(size) for size in sizes)
