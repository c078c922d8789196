"""Finds one program with open sizes for many cases, so that a property test compiles once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import CompileError, InternalError
from ..ir import abi
from ..ir.shapes import shape_of
from ..lang.markers import Size, Spec
from ..runtime.kernel import Kernel
from ..runtime.program import Program
from ..runtime.session import overriding
from .notation import Argument

_LEAST_BOUND = 256  # of an axis that sets a buffer; longer ones are bounded by a power of two


def open_program(
    kernel: Kernel, notation: Sequence[Argument], values: Sequence[Any], keywords: Mapping[str, Any]
) -> Program | None:
    """`None` if the kernel must be compiled for these very arrays."""
    pairs = [(a, x) for a, x in zip(notation, values) if isinstance(x, np.ndarray)]
    sizes = {axis: n for a, x in pairs for axis, n in zip(a.axes, x.shape) if not axis.isdigit()}
    names = {axis: axis if axis.isidentifier() else f"axis_{at}" for at, axis in enumerate(sizes)}
    bounds: dict[str, int] = {}

    def spec(argument: Argument, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        shape = [Size(names[a], max=bounds.get(a)) if a in sizes else int(a) for a in argument.axes]
        return Spec(tuple(shape), value.dtype)

    while all(name.isascii() for name in names.values()):
        found = _compiled(kernel, [*map(spec, notation, values)], keywords)
        if isinstance(found, Program):
            dense = all(x.flags.c_contiguous for _, x in pairs)
            return found if dense or not _sees_layouts(found) else None
        unbounded = [axis for axis in sizes if names[axis] in found and axis not in bounds]
        if not unbounded:
            break
        bounds |= {a: max(1 << (sizes[a] - 1).bit_length(), _LEAST_BOUND) for a in unbounded}
    return None


def _compiled(
    kernel: Kernel, specs: Sequence[Any], keywords: Mapping[str, Any]
) -> Program | tuple[str, ...]:
    """The program, or the open sizes that are to blame. A refusal is remembered too."""
    refusals = vars(kernel).setdefault("_open_refusals", {})
    key = repr([[x if isinstance(x, Spec) else type(x) for x in specs], keywords])
    if key not in refusals:
        try:
            with overriding(size_advice=False):
                return kernel.compile(*specs, **keywords)
        except InternalError:
            raise
        except CompileError as error:
            refusals[key] = getattr(error, "open_sizes", ())
    return tuple(refusals[key])


def _sees_layouts(program: Program) -> bool:
    """Whether the kernel reshapes an argument, which gives a view or a copy by how it lies."""
    for function in abi.functions(program._compiled.stages["traced"]()):
        for array, parameter in zip(abi.KernelSignature(function).arguments, program._own):
            views = [op.result for op in array.users if op.name == "memref.reinterpret_cast"]
            if parameter.layout and any(shape_of(x) != parameter.layout.shape for x in views):
                return True
    return False
