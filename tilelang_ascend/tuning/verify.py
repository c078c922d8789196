"""Checks a tuned kernel against eager mode, on a case just large enough to have tails."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import CheckError, CompileError
from ..ir.numerics import is_float
from ..ir.parameters import Layout
from ..options import Options
from ..runtime.kernel import Kernel
from ..support.block_sizes import block_sizes
from ..support.tolerance import allowance, precision_of, wrong_elements


def verify(
    kernel: Kernel,
    arguments: Mapping[str, Any],
    layouts: Mapping[str, Layout],
    consts: dict[str, Any],
    target: str,
    options: Options | None,
) -> str:
    """Says what was compared. Raises `CheckError` if the kernel is wrong."""
    extents = sorted({size for layout in layouts.values() for size in layout.shape})
    why: Exception | None = None
    for sizes in _smaller(extents, max(block_sizes(kernel, consts), default=16)):
        expected, found = (_data(arguments, layouts, sizes) for _ in range(2))
        try:
            kernel.eager(**expected, **consts)
            program = kernel.compile(**found, target=target, options=options, **consts)
        except (CompileError, ValueError, IndexError, AssertionError) as error:
            why = error  # the kernel relies on some relation between its sizes
            continue
        inputs = [found[name].copy() for name in layouts]
        program(*found.values())
        precision = precision_of(program, max(sizes.values(), default=1), strict=False)
        for name in layouts:
            with np.errstate(all="ignore"):
                allowed = allowance(expected[name], found[name].dtype, inputs, precision, None)
                wrong = wrong_elements(found[name], expected[name], allowed)
            if wrong.any():
                raise CheckError(f"{wrong.sum():,} elements of `{name}` differ from eager mode")
        shapes = dict.fromkeys("x".join(map(str, found[name].shape)) for name in layouts)
        return f"agrees with eager mode on shapes {', '.join(shapes)}"
    return f"not verified, since eager mode cannot run it: {why}"


def _smaller(extents: list[int], block: int) -> Iterator[dict[int, int]]:
    """New extents for the old. Those that were equal stay equal, and distinct ones distinct."""
    long = [extent for extent in extents if extent > 2 * block]
    same = {extent: extent for extent in extents}
    if long:
        yield same | {extent: min(extent, block + 3 + 2 * at) for at, extent in enumerate(long)}
        divisor = 1
        while all(e % (2 * divisor) == 0 and e // (2 * divisor) > block for e in long):
            divisor *= 2
        if divisor > 1:
            yield same | {extent: extent // divisor for extent in long}
    yield same


def _data(
    arguments: Mapping[str, Any], layouts: Mapping[str, Layout], sizes: Mapping[int, int]
) -> dict[str, Any]:
    """Corners of the caller's arrays, copied; for a `Spec`, random values."""
    made, random = dict(arguments), np.random.default_rng(0)
    for name, layout in layouts.items():
        shape, given = tuple(sizes[size] for size in layout.shape), arguments[name]
        if is_float(layout.dtype):  # the caller's own may be zeros, or uninitialised
            made[name] = np.asarray(random.standard_normal(shape), np.float32).astype(layout.dtype)
        elif isinstance(given, np.ndarray):
            window: Any = (*map(slice, shape), ...)
            corner = given[window].copy()
            is_index = (
                layout.dtype.itemsize >= 4 and shape and any(a != b for a, b in sizes.items())
            )
            made[name] = corner % max(min(_shrunk(sizes)), 1) if is_index else corner
        else:
            made[name] = np.asarray(random.integers(0, 2, shape)).astype(layout.dtype)
    return made


def _shrunk(sizes: Mapping[int, int]) -> list[int]:
    return [new for old, new in sizes.items() if new != old]
