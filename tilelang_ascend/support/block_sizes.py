"""The sizes of a kernel's tiles, and the constants that they are made of."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..runtime.kernel import Kernel
from ..tracer.text.block_sizes import block_sources

_LARGEST_BLOCK = 2**16


def block_sizes(kernel: Kernel, consts: Mapping[str, Any]) -> list[int]:
    """The block sizes of the kernel's loops under `consts`, as far as its source shows them."""
    function = kernel._traced_function
    parameters = kernel._signature.parameters.values()
    values = {p.name: p.default for p in parameters} | dict(consts)
    found = [values[x] if isinstance(x, str) else x for x in block_sources(function)]
    flat = [n for x in found for n in (x if isinstance(x, tuple) else (x,))]
    return sorted({n for n in flat if type(n) is int and 1 < n <= _LARGEST_BLOCK})


def block_constants(kernel: Kernel) -> list[str]:
    """The `Const` parameters that block sizes are made of."""
    found = block_sources(kernel._traced_function)
    return [
        name for name in kernel._signature.parameters if name in found and name in kernel._consts
    ]
