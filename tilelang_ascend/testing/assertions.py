"""Assertions on what a kernel moves, and on the memory that it needs."""

from __future__ import annotations

from typing import Any

from ..emulator.report.report import Report
from ..errors import CapacityError, TileError
from ..ir.types import ON_CHIP
from ..options import Options
from ..runtime.kernel import Kernel
from ..target.chips import chip_named
from .accesses import array_parameters, counts, element_name, first_of, touches_of


def assert_reads_once(report: Report, *names: str) -> None:
    """No element of the named arguments, or of any, came from GM twice."""
    __tracebackhide__ = True
    _assert_once(report, names, writes=False)


def assert_writes_once(report: Report, *names: str) -> None:
    """No element of the named arguments, or of any, was written twice."""
    __tracebackhide__ = True
    _assert_once(report, names, writes=True)


def _assert_once(report: Report, names: tuple[str, ...], writes: bool) -> None:
    __tracebackhide__ = True
    parameters = array_parameters(report)
    for name in names or parameters:
        if name not in parameters:
            raise TileError(f"{report.name} has no array `{name}`; it has {', '.join(parameters)}")
        times = counts(report, parameters[name], writes)
        if (times > 1).any():
            index = first_of(times > 1)
            found = touches_of(report, parameters[name], index, writes)
            lines = [
                f"{report.name} {'writes' if writes else 'reads'} {element_name(name, index)} "
                f"{times[index]} times, and the {times.size:,} elements of `{name}` "
                f"{times.sum():,} times in all",
                *dict.fromkeys(touch.location.quote() for touch in found),
            ]
            raise AssertionError("\n".join(lines))


def assert_traffic(report: Report, source: Any, destination: Any, *, at_most: int) -> None:
    """At most so many payload bytes moved along a path, such as from "GM" to "L1"."""
    __tracebackhide__ = True
    moved = report.bytes(source, destination)
    if moved > at_most:
        raise AssertionError(
            f"{report.name} moves {moved:,} bytes from {source} to {destination}, "
            f"but at most {at_most:,} were expected\n{report}"
        )


def assert_fits(
    kernel: Kernel,
    *args: Any,
    target: str = "a2",
    at_most: dict[str, int] | None = None,
    options: Options | None = None,
    **consts: Any,
) -> None:
    """The kernel fits the chip, and stays within `at_most` bytes of the memories named there.

    Arrays may be `tile.Spec`s, since nothing is computed.
    """
    __tracebackhide__ = True
    limits, chip = at_most or {}, chip_named(target)
    if unknown := [memory for memory in limits if memory not in ON_CHIP]:
        raise TileError(f"{unknown[0]!r} is not a memory on the chip; use {', '.join(ON_CHIP)}")
    try:
        program = kernel.compile(*args, target=target, options=options, **consts)
    except CapacityError as error:
        raise AssertionError(str(error)) from None
    for memory, limit in limits.items():
        report = program.estimate(*kernel._split(args, consts)[0].values())
        if (peak := report.peak(memory)) > limit:
            raise AssertionError(
                f"{program._compiled.name} uses {peak:,} bytes of {memory} on {chip.name}, "
                f"but at most {limit:,} were expected"
            )
