"""Proposes the values to try, from what fits the chip."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import TileError
from ..runtime.kernel import Kernel
from ..support.block_sizes import block_constants

_MOST_TRIALS = 100
_MOST_VALUES = 8
_FIRST_GUESS = 64
_LEAST_SHARE = 1 / 256  # of the largest tile. Smaller ones are slow to estimate, and seldom win


def proposed_space(
    kernel: Kernel, fixed: Mapping[str, Any], longest: int, fits: Callable[[dict[str, Any]], bool]
) -> list[dict[str, Any]]:
    """For each block size: its default, and the largest powers of two that fit.

    Only constants that size a loop's blocks are varied, since others may change the result.
    """
    parameters = kernel._signature.parameters
    defaults = {
        name: _FIRST_GUESS
        if parameters[name].default is parameters[name].empty
        else parameters[name].default
        for name in block_constants(kernel)
        if name not in fixed
    }
    defaults = {name: value for name, value in defaults.items() if type(value) is int}
    if not defaults:
        raise TileError(
            f"{kernel._traced_function.__name__} has no free tile.Const that sets a block size of "
            'tile.grid or tile.steps. Say what to try: space={"NAME": [64, 128]}.'
        )
    base = defaults
    while max(base.values()) > 1 and not fits(base):
        name = max(base, key=base.__getitem__)
        base = base | {name: base[name] // 2}
    count = max(2, min(_MOST_VALUES, int(_MOST_TRIALS ** (1 / len(base)))))
    space = {}
    for name, start in base.items():
        top = 1 << min(start, max(longest, 1)).bit_length() - 1
        while top < longest and fits(base | {name: 2 * top}):
            top *= 2
        space[name] = sorted({defaults[name], start, *(max(top >> n, 1) for n in range(count))})
    least = _LEAST_SHARE * math.prod(map(max, space.values()))
    combinations = (dict(zip(space, values)) for values in itertools.product(*space.values()))
    return [c for c in combinations if math.prod(c.values()) >= least or c in (defaults, base)]
