"""Hypothesis strategies for the sizes, arrays and whole cases that break kernels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

from ..errors import TileError
from ..ir.numerics import Array
from ..lang.dtypes import as_dtype
from ..runtime.kernel import Kernel
from ..support.block_sizes import block_sizes
from ..target.chips import ROW_BYTES, chip_named
from . import data
from .case import Case
from .notation import axis_names, parse

Limit = int | Mapping[str, int] | None
_PRIMES = (2, 3, 5, 7, 13, 37, 67, 101, 131, 257, 521, 1031, 2053, 4099)
_LONGEST = 140  # unless a tile is longer
_MOST_ELEMENTS = 2**17
_MOST_WORK = 2**23


def choices(value: Any) -> st.SearchStrategy[Any]:
    """A strategy as it is, a list to draw from, or one value."""
    if isinstance(value, st.SearchStrategy):
        return value
    if isinstance(value, list | range) and not value:
        raise TileError("a list of choices is empty")
    return st.sampled_from(value) if isinstance(value, list | range) else st.just(value)


def sizes(
    *tiles: int, dtype: Any = "float32", min_size: int = 0, max_size: int | None = None
) -> st.SearchStrategy[int]:
    """Lengths of an axis: 0, 1, primes, and one either side of 32 bytes and of each tile."""
    if max_size is None:
        max_size = max(_LONGEST, min_size, *(3 * tile + 1 for tile in tiles))
    if not 0 <= min_size <= max_size:
        raise TileError(f"no size lies from {min_size} to {max_size}")
    edges = [ROW_BYTES // as_dtype(dtype).itemsize, *(t * n for t in tiles for n in (1, 2, 3))]
    near = {edge + shift for edge in edges for shift in (-1, 0, 1)}
    groups = [{0, 1, 2, min_size}, near, near, {*_PRIMES, max_size}]
    lists = [sorted(n for n in group if min_size <= n <= max_size) for group in groups]
    options = [st.sampled_from(found) for found in lists if found]
    return st.one_of(*options, st.integers(min_size, max_size))


def _values(special: bool | Iterable[str]) -> list[str]:
    extra = data.SPECIAL if special is True else special or ()
    return [*data.ORDINARY, *(data.chosen("special", extra, data.SPECIAL) if extra else ())]


def arrays(
    shape: Any,
    dtype: Any = "float32",
    *,
    special: bool | Iterable[str] = False,
    layouts: Sequence[str] = data.LAYOUTS,
) -> st.SearchStrategy[Array]:
    """Arrays in any layout. `shape` or its sizes may be strategies; `dtype` may be a list."""

    def make(shape: Any, dtype: Any, values: str, layout: str, seed: int) -> Array:
        shape = tuple(np.atleast_1d(shape).tolist())
        with np.errstate(all="ignore"):
            array = data.filled(np.random.default_rng(seed), shape, as_dtype(dtype), values)
        return data.laid_out(array, layout)

    shapes = st.tuples(*map(choices, shape)) if isinstance(shape, tuple) else choices(shape)
    orders = choices(data.chosen("layouts", layouts, data.LAYOUTS))
    seeds = st.integers(0, 2**16)
    return st.builds(make, shapes, choices(dtype), choices(_values(special)), orders, seeds)


def limit_of(limit: Limit, axis: str) -> int | None:
    return limit.get(axis) if isinstance(limit, Mapping) else limit


def cases(
    kernel: Kernel,
    signature: str,
    *,
    dtype: Any = "float32",
    min_size: Limit = 0,
    max_size: Limit = None,
    targets: str | Sequence[str] = "a2",
    special: bool | Iterable[str] = False,
    layouts: Sequence[str] = data.LAYOUTS,
    **consts: Any,
) -> st.SearchStrategy[Case]:
    """Whole cases for `kernel`. The parameters are those of `check`."""
    _validate(kernel, signature, consts, min_size, max_size)
    arguments, axes = parse(signature), axis_names(signature)
    chips = [targets] if isinstance(targets, str) else list(targets)
    types = [as_dtype(t).name for t in (dtype if isinstance(dtype, list | tuple) else [dtype])]
    orders = data.chosen("layouts", layouts, data.LAYOUTS)
    for target in chips:
        chip_named(target)
    fixed = st.tuples(choices(types), choices(_values(special)), choices(chips))
    constants = st.fixed_dictionaries({name: choices(value) for name, value in consts.items()})
    mixed = st.tuples(*[st.sampled_from(orders)] * len(arguments))
    layout = st.just((orders[0],) * len(arguments)) | mixed

    @st.composite
    def case(draw: st.DrawFn) -> Case:
        (element, values, target), chosen = draw(fixed), draw(constants)
        tiles, least = block_sizes(kernel, chosen), {a: limit_of(min_size, a) or 0 for a in axes}
        shapes = {
            a: draw(sizes(*tiles, dtype=element, min_size=least[a], max_size=limit_of(max_size, a)))
            for a in axes
        }
        # Some axis gives way, so that a case stays quick. One with a stated limit never does.
        free = [axis for axis in axes if limit_of(max_size, axis) is None]
        for axis in draw(st.permutations(free))[:-1] if _is_slow(signature, shapes) else ():
            if _is_slow(signature, shapes):
                shapes[axis] = max(1 + shapes[axis] % 5, least[axis])
        laid = draw(layout)
        laid = laid if set(laid) != {"dense"} else ()
        return Case(
            signature, shapes, element, values, laid, target, chosen, draw(st.integers(0, 99))
        )

    return case()


def _is_slow(signature: str, shapes: Mapping[str, int]) -> bool:
    largest = max(math.prod(argument.shape(shapes)) for argument in parse(signature))
    return largest > _MOST_ELEMENTS or math.prod(shapes.values()) > _MOST_WORK


def _validate(kernel: Kernel, signature: str, consts: Mapping[str, Any], *limits: Limit) -> None:
    if not isinstance(kernel, Kernel):
        raise TileError(f"expected a function under @tile.kernel, but got {kernel!r}")
    try:
        kernel._signature.bind(*parse(signature), **consts)
    except TypeError as error:
        raise TileError(
            f"the signature {signature!r} and the constants {list(consts)} do not fit "
            f"{kernel._traced_function.__name__}({', '.join(kernel._signature.parameters)}): "
            f"{error}"
        ) from None
    for name in (name for limit in limits if isinstance(limit, Mapping) for name in limit):
        if name not in axis_names(signature):
            raise TileError(f"the signature {signature!r} has no axis `{name}`")
