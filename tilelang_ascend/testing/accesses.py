"""Finds in a run's log who read and wrote each element of an argument."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..emulator.report.report import Report
from ..errors import Location, TileError
from ..ir.numerics import Array, bits_of
from ..ir.parameters import Parameter, parameters_of
from ..runtime.arguments import span_of


@dataclass(frozen=True)
class Touch:
    """One instruction in one block, and the offsets of the elements that it accessed."""

    block: int
    location: Location
    offsets: Array


def array_parameters(report: Report) -> dict[str, Parameter]:
    functions = [f for launch, _ in report._runs for f in launch.functions.values()]
    arrays = [p for p in parameters_of(functions, 0) if p.role == "user" and p.layout]
    called = report._call.arguments  # with numbers for the sizes that the program leaves open
    return {p.name: replace(p, layout=called[p.name]) if _is_open(p) else p for p in arrays}


def _is_open(parameter: Parameter) -> bool:
    shape = parameter.layout.shape if parameter.layout else ()
    return not all(isinstance(size, int | None) for size in shape)


def has_log(report: Report) -> bool:
    return all(outcome.log is not None for _, outcome in report._runs)


def _offsets(sizes: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    axes = np.indices(sizes, sparse=True)
    return np.asarray(sum(at * stride for at, stride in zip(axes, strides)) + np.zeros(sizes, int))


def element_offsets(parameter: Parameter) -> Array:
    layout = parameter.layout
    if layout is None or layout.strides is None:
        raise TileError(f"the program does not state the shape of `{parameter.name}`")
    return _offsets(layout.shape, layout.strides)


def touches(report: Report, parameter: Parameter, writes: bool) -> Iterator[Touch]:
    if not has_log(report):
        raise TileError("this run was too long to keep its log; assert on a smaller case")
    assert parameter.layout
    bits = bits_of(parameter.layout.dtype)
    for chunk in (chunk for _, outcome in report._runs for chunk in outcome.log or ()):
        for event in chunk.events:
            for operand in event.outs if writes else event.ins:
                if getattr(operand, "space", None) != parameter.position:
                    continue
                for part in operand.parts:
                    pattern = _offsets(part.sizes, part.strides).ravel()
                    starts = np.broadcast_to(part.start * 8 // bits, event.lanes.count)
                    for lane, start in zip(event.lanes.ids, starts):
                        yield Touch(
                            chunk.first + int(lane), event.instruction.op.loc, start + pattern
                        )


def counts(report: Report, parameter: Parameter, writes: bool) -> Array:
    """How often each element was read, or written."""
    offsets = element_offsets(parameter)
    assert parameter.layout
    seen = [touch.offsets for touch in touches(report, parameter, writes)]
    totals = np.bincount(np.concatenate([np.zeros(0, int), *seen]), None, span_of(parameter.layout))
    return np.asarray(totals[offsets])


def touches_of(
    report: Report, parameter: Parameter, index: tuple[int, ...], writes: bool
) -> list[Touch]:
    offset = element_offsets(parameter)[index]
    return [touch for touch in touches(report, parameter, writes) if offset in touch.offsets]


def element_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{', '.join(map(str, index)) or '()'}]"


def first_of(mask: Array) -> tuple[int, ...]:
    return tuple(int(at) for at in np.unravel_index(np.argmax(mask), mask.shape))
