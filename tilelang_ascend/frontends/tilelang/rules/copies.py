"""Judges `T.copy`, which to, from or inside UB is one `DataCopy`, `DataCopyPad` or `Cast`."""

from __future__ import annotations

from ....diagnostics import warn
from ....ir import abi, tile
from ....ir.core import Op
from ....ir.effects import core_of
from ....ir.index import product
from ....ir.ops import COPY
from ....ir.shapes import root_of
from ....target.chips import ROW_BYTES
from ..buffers import Region
from ..state import current
from . import operands, tables
from .verdicts import expect, refuse, shown


def check_copy(source: Region, target: Region, atomic: str) -> None:
    """The two sides have been cut to the same size."""
    old, new = source.store, target.store
    path = {old.memory, new.memory}
    if atomic:
        operands.check_types("tile.atomic_add", tables.ATOMIC_ADD, [target])
    if path == {"GM", "UB"}:
        _check_transfer(source, target)
    elif path == {"UB"}:
        _check_inside_ub(source, target)


def check_exchanges(function: Op) -> None:
    """TileLang's automatic sync between cores knows a workspace by its name."""
    signature, copies = abi.KernelSignature(function), function.find(COPY)
    for argument, (_, attrs) in zip(signature.arguments, signature.declarations):
        name = str(attrs.get(tile.NAME))
        reads, writes = (
            [op for op in copies if root_of(op[side]) is argument] for side in ("src", "dst")
        )
        pairs = [(a, b) for a in writes for b in reads if core_of(a) != core_of(b)]
        if pairs and "workspace" not in name:
            warn(
                "TileLang only syncs the Cube and Vector cores around an argument with "
                f'"workspace" in its name, and here every one is synced. Rename `{name}` '
                "(src/transform/ascend_combinecv.cc)",
                *(op.loc for op in pairs[0]),
            )


def _check_transfer(source: Region, target: Region) -> None:
    old, new = source.store, target.store
    if old.dtype != new.dtype:
        refuse(
            f"a copy between GM and UB cannot convert {old.dtype} to {new.dtype}. Copy into a "
            "buffer of the same type, and cast inside UB",
            "src/tl_templates/ascend/common.h",
        )
    rows, (most, cited) = (
        product((source if old.memory == "UB" else target).dims[:-1]),
        tables.MOST_ROWS,
    )
    expect(
        f"too many rows{shown(rows)}: a copy between GM and UB takes at most {most:,}",
        cited,
        [most - rows],
    )


def _check_inside_ub(source: Region, target: Region) -> None:
    old, new = source.store, target.store
    whole = [
        [*first, *second]
        for first in operands.without_gaps(source)
        for second in operands.without_gaps(target)
    ]
    if old.dtype != new.dtype:
        operands.check_cast(old.dtype, new.dtype, None)
    elif current().settings.back_end == "ascendc":
        size = old.element.itemsize
        expect(
            f"partial block: a copy inside UB is rounded down to a multiple of {ROW_BYTES} bytes "
            "in each row, so the last elements never arrive",
            "DataCopy_UBToUB_continuous.md",
            [-(source.dims[-1] * size % ROW_BYTES)],
            *([*terms, -(source.count * size % ROW_BYTES)] for terms in whole),
        )
    if any(all(isinstance(term, int) and term >= 0 for term in terms) for terms in whole):
        operands.check_overlap("copy", target, source, source.count)
