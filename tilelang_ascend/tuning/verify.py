"""Checks a tuned kernel against eager mode, on a case just large enough to have tails."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from ..errors import AccessError, CheckError, CompileError
from ..ir.numerics import Array, is_float
from ..ir.parameters import Layout
from ..lang.dtypes import E8M0
from ..lang.markers import Spec
from ..options import Options
from ..runtime.kernel import Kernel
from ..runtime.program import Program
from ..support.block_sizes import block_sizes
from ..support.tolerance import allowance, precision_of, wrong_elements

_LARGEST_CASE = 2**27  # elements


def verify(
    kernel: Kernel,
    arguments: Mapping[str, Any],
    layouts: Mapping[str, Layout],
    consts: dict[str, Any],
    target: str,
    options: Options | None,
) -> str:
    """Says what was compared. Raises `CheckError` if the kernel is wrong.

    A kernel may rely on relations between its sizes, and on its offsets and indices being valid.
    So a fault on a case that might break those proves nothing, and the next case is tried.
    """
    extents = sorted({size for layout in layouts.values() for size in layout.shape})
    whole = kernel.compile(**arguments, target=target, options=options, **consts)
    steering, why = whole._steering_names(), ""
    invented = sorted(name for name in steering if isinstance(arguments[name], Spec))
    for sizes in _smaller(extents, max(block_sizes(kernel, consts), default=16)):
        shrunk = any(old != new for old, new in sizes.items())
        if (
            why
            and sum(math.prod(map(sizes.__getitem__, x.shape)) for x in layouts.values())
            > _LARGEST_CASE
        ):
            break
        expected, found = (_data(arguments, layouts, sizes, steering) for _ in range(2))
        try:
            kernel.eager(**expected, **consts)
            program = kernel.compile(**found, target=target, options=options, **consts)
        except (CompileError, ArithmeticError, ValueError, IndexError, AssertionError) as error:
            why = f"eager mode cannot run it: {error}"
            continue
        try:
            _compare(program, found, expected, layouts, max(sizes.values(), default=1))
        except (CheckError, CompileError) as error:
            if invented:
                why = f"it needs valid values in `{invented[0]}`, which is a Spec"
            elif shrunk and (steering or isinstance(error, AccessError | CompileError)):
                why = "it does not hold on smaller arrays, and these are too large to run"
            else:
                raise
            continue
        shapes = dict.fromkeys("x".join(map(str, found[name].shape)) for name in layouts)
        return f"agrees with eager mode on shapes {', '.join(shapes)}"
    return f"not verified, since {why}"


def _compare(
    program: Program,
    found: dict[str, Any],
    expected: dict[str, Any],
    arrays: Collection[str],
    longest: int,
) -> None:
    inputs = [found[name].copy() for name in arrays]
    program(*found.values())
    precision = precision_of(program, longest, strict=False)
    for name in arrays:
        with np.errstate(all="ignore"):
            allowed = allowance(expected[name], found[name].dtype, inputs, precision, None)
            wrong = wrong_elements(found[name], expected[name], allowed)
        if wrong.any():
            raise CheckError(f"{wrong.sum():,} elements of `{name}` differ from eager mode")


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
    arguments: Mapping[str, Any],
    layouts: Mapping[str, Layout],
    sizes: Mapping[int, int],
    steering: set[str],
) -> dict[str, Any]:
    """Corners of the caller's arrays, copied; for a `Spec`, random values."""
    made, random = dict(arguments), np.random.default_rng(0)
    for name, layout in layouts.items():
        shape, given = tuple(sizes[size] for size in layout.shape), arguments[name]
        floats = is_float(layout.dtype)  # the caller's own may be zeros, or uninitialised
        if isinstance(given, np.ndarray) and (name in steering or not floats):
            window: Any = (*map(slice, shape), ...)
            corner = given[window].copy()
            made[name] = _refitted(corner, sizes) if name in steering and not floats else corner
        elif floats:
            values = np.asarray(random.standard_normal(shape, np.float32))
            made[name] = (np.abs(values) if layout.dtype.name == E8M0 else values).astype(
                layout.dtype
            )
        else:
            made[name] = np.asarray(random.integers(0, 2, shape)).astype(layout.dtype)
    return made


def _refitted(values: Array, sizes: Mapping[int, int]) -> Array:
    """Positions along some axis, moved into its new size. Offsets stay in order, and distinct
    indices distinct. The axis is taken to be the shortest that holds them."""
    most = int(values.max(initial=0))
    old = min((size for size in sizes if size >= most), default=most)
    new, flat = sizes.get(old, old), values.ravel().astype(np.int64)
    if new == old:
        return values
    if len(np.unique(flat)) == len(flat) <= new and most < old:
        flat = np.where(flat < 0, flat, np.argsort(np.argsort(flat)) * (new // len(flat)))
    else:
        flat = np.where(flat < 0, flat, flat * new // old)
    return flat.reshape(values.shape).astype(values.dtype)
