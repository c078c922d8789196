"""Judges `T.gemm_v0`, whose routine cuts a product for L0A and L0B in one fixed way."""

from __future__ import annotations

from ....diagnostics import warn
from ....ir.index import Shape, round_up
from ....target.chips import FRACTAL_ROWS, ROW_BYTES, chip_named
from ....tracer.values import builder
from ..buffers import Store
from ..state import current
from . import tables
from .verdicts import refuse


def check_types(left: Store, right: Store, total: Store) -> None:
    cited = "docs/api_docs/T.gemm_v0.md"
    if left.dtype != right.dtype:
        refuse(f"a product takes one type, not {left.dtype} and {right.dtype}", cited)
    wanted = tables.ACCUMULATORS.get(left.dtype, total.dtype)
    if total.dtype != wanted:
        refuse(f"the Cube sums {left.dtype} into {wanted}, not {total.dtype}", cited)


def steps_of(operand: Store, mkn: Shape, transposed_b: bool, piece: int) -> int:
    """How many pieces the routine takes, once it is known that they fit. K is cut by `piece`."""
    most, cited = tables.MOST_K
    if piece % FRACTAL_ROWS or not 0 < piece <= most:
        refuse(f"kL0Size is a multiple of {FRACTAL_ROWS} up to {most:,}, not {piece}", cited)
        return 1
    m, k, n = mkn
    if not (isinstance(m, int) and isinstance(k, int) and isinstance(n, int)):
        return 1  # the routine takes its sizes as template arguments
    settings, size = current().settings, operand.element.itemsize
    capacity, width = chip_named(settings.family).capacity["L0B"], n
    if settings.back_end == "ascendc" and not transposed_b:
        width = max(min(n, capacity // 2 // (piece * size)), 1)
    along_k = -(-k // piece)
    steps = along_k * -(-n // width)
    slots = 2 if settings.back_end == "ascendc" and steps > 1 else 1
    depth = piece if slots == 2 else min(piece, round_up(k, FRACTAL_ROWS))
    for memory, across in (("L0A", m), ("L0B", width)):
        if (needed := slots * across * depth * size) > capacity:
            refuse(
                f"{memory} overflow: T.gemm_v0 loads pieces of {across} x {depth} {operand.dtype}"
                f"{' into two slots' * (slots == 2)}, which needs {needed:,} bytes of "
                f"{capacity:,}. Use a smaller kL0Size or smaller tiles",
                "pull request 1312" if settings.back_end == "ascendc" else "issue 1313",
            )
    if settings.back_end == "ascendc":
        _check_tails(n % width, width, (piece, k % piece) if along_k > 1 else (), size)
    return steps


def _check_tails(columns_left: int, width: int, depths: tuple[int, ...], size: int) -> None:
    if columns_left:
        warn(
            f"T.gemm_v0 cuts N into pieces of {width}, and upstream has refused an N that is no "
            "multiple of that since pull request 1312",
            builder().loc,
        )
    if size == 1 and any(0 < depth % ROW_BYTES <= FRACTAL_ROWS for depth in depths):
        refuse(
            f"T.gemm_v0 reads int8 in steps of {ROW_BYTES} along K, so it would take stale bytes "
            f"of L0B. Make K and kL0Size multiples of {ROW_BYTES}",
            "pull request 1723",
        )
