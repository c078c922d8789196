"""What Huawei's compiler says of a Triton kernel, which on a device is the one that builds it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ...diagnostics import warn
from ...errors import CapacityError, CompileError, Location, message_of
from ...target import toolchain
from ...target.chips import Chip

_MIX_MODE = re.compile(r', mix_mode = "\w+"')  # Triton-Ascend keeps this for its launcher
_PLACED = re.compile(r'loc\((?:callsite\()?"([^"]+)":(\d+):\d+.*?\): error: (.*)')
_OVERFLOW = re.compile(r"(\w+) overflow, requires (\d+) bits while (\d+) bits")
_MEMORIES = {"ub": "UB", "cbuf": "L1", "ca": "L0A", "cb": "L0B", "cc": "L0C"}


def check_with_vendor(linalg: str, chip: Chip, flags: Sequence[str], kernel: Location) -> None:
    """Raises its overflow or refusal, and warns of a kernel that fits only on a retry."""
    try:
        retries = toolchain.retries(
            _MIX_MODE.sub("", linalg), chip, [*toolchain.TILE_LEVEL, *flags]
        )
    except CompileError as error:
        raise _in_authors_terms(error, kernel) from None
    if retries:
        warn(
            f"this kernel overflows UB in Huawei's compiler, and fits only once that has retried "
            f"with {' and '.join(retries)} off. Older releases do not retry: use smaller tiles.",
            kernel,
        )


def _in_authors_terms(error: CompileError, kernel: Location) -> CompileError:
    said = message_of(error)
    if found := _OVERFLOW.search(said):
        memory, needed, capacity = _MEMORIES.get(found[1], found[1]), found[2], found[3]
        return CapacityError(
            f"{memory} overflow in Huawei's compiler: it needs {int(needed) // 8:,} bytes, and "
            f"there are {int(capacity) // 8:,}. A device would not build this kernel.",
            kernel,
        )
    places = (Location(file, int(line)) for file, line, _ in _PLACED.findall(said))
    where = next((place for place in places if place.source), kernel)
    return VendorRefusal(f"a device would not build this kernel. {said}", where)


class VendorRefusal(CompileError):
    """An autotuner skips such a configuration, as it does on a device."""
