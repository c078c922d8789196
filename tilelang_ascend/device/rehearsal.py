"""Runs what a route would ship on the emulator, and compares it with what was checked."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..driver.compiled import Compiled
from ..emulator.report.report import Report
from ..errors import CheckError, CompileError, TileError
from ..ir.index import OpenSize
from ..ir.numerics import Array, is_float
from ..ir.parameters import Parameter
from ..runtime.arguments import as_array
from ..runtime.program import Program
from ..runtime.session import overriding
from ..support.tolerance import allowance, precision_of, wrong_elements

# Of an integer result made from floats, so many may differ: a last bit can turn a rounding.
_TURNED = 0.002
_RAGGED_SIZE = 37


@dataclass(frozen=True)
class Example:
    """A call of a program: its arguments before and after."""

    before: list[Any]
    after: list[Any]
    report: Report


def copies(arguments: Sequence[Any]) -> list[Any]:
    arrays = (as_array(value, "an argument") for value in arguments)
    return [value.copy() if isinstance(value, np.ndarray) else value for value in arrays]


def run_quietly(program: Program, arguments: Sequence[Any]) -> Example:
    after = copies(arguments)
    quiet = overriding(listeners=(), on_launch=None, on_failure=None)
    with quiet, warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        return Example(list(arguments), after, program(*after))


def made_up_example(program: Program, given: Sequence[Any]) -> Example | None:
    """A call on random data that passes the checks, if one is found. `given` has the scalars."""
    compiled = program._compiled
    sizes = {size.name: _ragged(size) for size in compiled.sizes}
    own = [p.at(sizes) for p in compiled.parameters if p.role == "user"]
    if any(p.layout and None in p.layout.shape for p in own):
        return None
    for limit in (4, 0, 1):  # integers may be indices, lengths or offsets
        with contextlib.suppress(TileError):
            return run_quietly(program, list(_made_up(own, given, limit)))
    return None


def _ragged(size: OpenSize) -> int:
    least, most = size.interval
    return int(min(max(least, -(-_RAGGED_SIZE // size.multiple)), most)) * size.multiple


def _made_up(parameters: list[Parameter], given: Sequence[Any], limit: int) -> Iterator[Any]:
    """Wide integers are below `limit`, or count up if it is 0."""
    random = np.random.default_rng(0)
    for at, parameter in enumerate(parameters):
        if parameter.layout is None:
            yield given[at] if given[at:] else parameter.value or 1
            continue
        shape, dtype = parameter.layout.shape, parameter.layout.dtype
        if is_float(dtype):
            yield random.standard_normal(shape, np.float32).astype(dtype)
        elif dtype.itemsize < 4:
            yield random.integers(0, 2 if dtype.kind == "b" else 256, shape).astype(dtype)
        elif limit:
            yield random.integers(0, limit, shape, dtype)
        else:
            yield np.arange(np.prod(shape, dtype=int), dtype=dtype).reshape(shape)


def rehearse(program: Program, shipped: Compiled, route: str, example: Example) -> Example:
    """Raises `CompileError` unless `shipped` passes every check and gives the example's results."""
    twin = Program(shipped, replace(program._options, nan_check=False))._preset(program._presets)
    try:
        found = run_quietly(twin, example.before)
    except CheckError as error:
        raise CompileError(
            f"what the route `{route}` would ship fails a check. {type(error).__name__}: {error}"
        ) from None
    if wrong := differences(program, example, found.after):
        raise CompileError(f"the route `{route}` would give other results: {'; '.join(wrong)}")
    return found


def differences(program: Program, example: Example, found: Sequence[Any]) -> list[str]:
    """The outputs in `found` that rounding cannot explain."""
    arrays: list[Array] = [x for x in example.before if isinstance(x, np.ndarray)]
    longest = max((size for array in arrays for size in array.shape), default=1)
    precision, wrong = precision_of(program, longest, strict=False), []
    turned = _TURNED * any(is_float(array.dtype) for array in arrays)
    for parameter, expected, actual in zip(program._own, example.after, found):
        if not parameter.written:
            continue
        with np.errstate(all="ignore"):
            allowed = allowance(expected, expected.dtype, arrays, precision, None)
            bad = wrong_elements(actual, expected, allowed)
        if bad.sum() > (0 if is_float(expected.dtype) else turned * bad.size):
            at = tuple(int(index) for index in np.argwhere(bad)[0])
            wrong.append(
                f"{bad.sum():,} of {bad.size:,} elements of `{parameter.name}` differ, and at "
                f"{list(at)} it has {actual[at]} for {expected[at]}"
            )
    return wrong
