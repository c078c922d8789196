"""What the passes make of a module, and how that is kept in the disk cache.

The key is the front end's IR, not the text that it came from. So it covers whatever a front end
read, by any path, and tracing, which is quick, is always done again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..diagnostics import Diagnostics, collecting, repeat
from ..errors import DeviceWarning, Overflow, TileError, locations_of, message_of
from ..ir.core import Op
from ..ir.text.snapshot import location_data, location_from, restore, snapshot
from ..options import Options
from ..target.chips import Chip
from . import disk_cache


@dataclass(frozen=True)
class Lowered:
    hivm: Op
    stages: Mapping[str, Callable[[], Op]]
    account: str  # the auto-scheduler's


def through_disk_cache(
    module: Op, chip: Chip, options: Options, lower: Callable[[], Lowered]
) -> Lowered:
    """What `lower` returns and says for `module`, or the overflow that it raises."""
    root = disk_cache.folder()
    if root is None or options.backend != "tile":  # no key covers Huawei's compiler
        return lower()
    key = disk_cache.key_of([snapshot(module), chip.name, dict(chip.capacity), repr(options)])
    if (entry := disk_cache.read(root, key)) is not None:
        return _from_entry(entry, lower)
    try:
        with collecting() as said:
            lowered = lower()
    except Overflow as error:
        entry = {"overflow": _problem(error), "needed": error.needed, "capacity": error.capacity}
        disk_cache.write(root, key, entry)
        raise
    repeat(said)
    entry = {
        "hivm": snapshot(lowered.hivm),
        "stages": list(lowered.stages),
        "account": lowered.account,
        "remarks": said.remarks,
        "warnings": [_problem(warning) for warning in said.warnings],
    }
    disk_cache.write(root, key, entry)
    return lowered


def _problem(problem: TileError | DeviceWarning) -> list[Any]:
    return [message_of(problem), *map(location_data, locations_of(problem))]


def _from_entry(entry: dict[str, Any], lower: Callable[[], Lowered]) -> Lowered:
    if "overflow" in entry:
        message, *locations = entry["overflow"]
        error = Overflow(message, *map(location_from, locations))
        error.needed, error.capacity = entry["needed"], entry["capacity"]
        raise error
    warnings = [DeviceWarning(text, *map(location_from, at)) for text, *at in entry["warnings"]]
    repeat(Diagnostics(entry["remarks"], warnings))

    @functools.cache
    def in_full() -> Lowered:
        """Few runs ask for an earlier stage, so those are made again and not stored."""
        with collecting():
            return lower()

    def stage(name: str) -> Op:
        return in_full().stages[name]()

    stages = {name: functools.partial(stage, name) for name in entry["stages"]}
    return Lowered(restore(entry["hivm"]), stages, entry["account"])
