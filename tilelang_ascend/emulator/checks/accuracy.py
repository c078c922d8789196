"""Warns where the emulator's arithmetic is more exact than a device's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from ...errors import DeviceWarning
from ...ir.core import Op
from ...ir.elementwise import ELEMENTWISE, of_hivm
from ...ir.numerics import Array
from ...target.accuracy import APPROXIMATE, HF32
from ...target.chips import Chip
from ...target.launch import Launch

_FLUSHED: ContextVar[dict[Op, DeviceWarning] | None] = ContextVar("flushed", default=None)


def inexact_instructions(launch: Launch) -> Iterator[DeviceWarning]:
    """The compiler emits exact sequences for them, unless those do not fit."""
    for function in dict.fromkeys(launch.functions.values()):
        for op in function.walk():
            entry = of_hivm(op)
            if entry and entry.name in launch.chip.approximates:
                yield DeviceWarning(APPROXIMATE[entry.name], op.loc)
            elif "enable_HF32" in op.attrs and op["a"].element.bits == 32:
                yield DeviceWarning(HF32, op.loc)


@contextmanager
def watching_subnormals() -> Iterator[dict[Op, DeviceWarning]]:
    """This depends on the data, so it is done in a replay too."""
    found: dict[Op, DeviceWarning] = {}
    token = _FLUSHED.set(found)
    try:
        yield found
    finally:
        _FLUSHED.reset(token)


def watched(chip: Chip, op: Op | None, function: Callable[..., Array]) -> Callable[..., Array]:
    """`function`, which computes `op` in registers, with a check for what the chip would flush."""
    names = [name for name in chip.flushes if op and ELEMENTWISE[name].on_floats == op.name]
    return functools.partial(_computing, chip, op, names[0], function) if op and names else function


def _computing(chip: Chip, op: Op, name: str, function: Callable[..., Array], *xs: Array) -> Any:
    result, found = function(*xs), _FLUSHED.get()
    tiny = 2.0**-14 if op.result.element.numpy == np.float16 else 2.0**-126
    if found is not None and op not in found and any(_matters(x, result, tiny) for x in xs):
        message = f"`{name}` meets a subnormal number here, which {chip.name} takes as 0"
        found[op] = DeviceWarning(f"{message}. Scale it, or use a wider type.", op.loc)
    return result


def _matters(x: Array, result: Array, tiny: float) -> bool:
    """A result that is itself subnormal is only off by that little."""
    if not x.size or x.min() >= tiny or (size := np.abs(x)).min() >= tiny:
        return False
    return bool(((size < tiny) & (size > 0) & (np.abs(result) >= tiny)).any())
