"""What the calls of PTO's instructions share: tiles, loops, guards and rows in GM."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir.builders.base import Builder
from ...ir.core import Op
from ...ir.index import Index, expr_of, lower, maximum, upper
from .text import Text


def declare(text: Text, type_: str, name: str, rows: Index, columns: Index, at: str) -> str:
    return f"{type_} {name}({text(rows)}, {text(columns)}); TASSIGN({name}, {at});"


def enter_loop(b: Builder, stop: Index, step: Index = 1) -> Index:
    """Leave `b` inside a new loop, and give its counter."""
    body = b.loop(0, stop, step).body
    b.block, b.next_op = body, body.terminator
    return expr_of(body.args[0])


def emit_call(text: Text, sizes: Sequence[Index], lines: Sequence[str]) -> None:
    """PTO allows no empty tile, so the call is left out for one. The flags around it stay."""
    if any(isinstance(size, int) and size <= 0 for size in sizes):
        return
    guards = [f"{text(size)} > 0" for size in dict.fromkeys(sizes) if lower(size) < 1]
    opening = f"if ({' && '.join(guards)}) {{" if guards else "{"
    text.emit(opening, *(f"  {line}" for line in lines), "}")


def rows_at_once(
    b: Builder, rows: Index, columns: Index, stride: Index, longest: int
) -> tuple[Index, Index]:
    """The first row and the number of rows of one transfer.

    A stride that the instruction cannot hold takes a transfer for each row. Where only the launch
    knows the stride, it chooses.
    """
    if rows == 1 or (lower(stride - columns) >= 0 and upper(stride) <= longest):
        return 0, rows
    if upper(stride - columns) < 0 or lower(stride) > longest:
        return enter_loop(b, rows), 1
    fits = b.binary(
        "arith.andi", b.compare("sge", stride, columns), b.compare("sle", stride, longest)
    )
    step = expr_of(b.choose(fits, b.index(maximum(rows, 1)), b.constant(1)))
    return enter_loop(b, rows, step), step


def in_global_memory(
    text: Text, type_: str, start: str, rows: Index, columns: Index, stride: Index
) -> str:
    stride = columns if rows == 1 else stride
    return f"auto global = gm<{type_}>({start}, {text(rows)}, {text(columns)}, {text(stride)});"


def store(op: Op, name: str) -> str:
    modes = ["AtomicType::AtomicAdd"] if op.case("atomic_kind") == "add" else []
    if op.case("pre_relu") == "NORMAL_RELU":
        modes = [*(modes or ["AtomicType::AtomicNone"]), "ReluPreMode::NormalRelu"]
    chosen = f"<decltype({name}), decltype(global), {', '.join(modes)}>" if modes else ""
    return f"TSTORE{chosen}(global, {name});"
