"""Which pipe of a chip executes an op."""

from __future__ import annotations

from ..errors import CompileError
from ..ir.core import Op, Value
from ..ir.effects import pipe_in
from ..ir.ops import COPY, MATMUL, memory_of, path_of
from .chips import Chip


def path_pipe(chip: Chip, source: str, target: str) -> str:
    pipe = chip.paths.get((source, target))
    if pipe is None:
        onward = ", ".join(to for start, to in chip.paths if start == source) or "no other memory"
        raise CompileError(
            f"{chip.name} has no path from {source} to {target}; {source} can be copied to {onward}"
        )
    return pipe


def pipe_of(op: Op, chip: Chip, operand: Value | None = None) -> str:
    """With an `operand`, the pipe that accesses it: a product first loads from L1."""
    if op.name == MATMUL and operand is not None and memory_of(operand) == "L1":
        return "MTE1"
    if op.name == COPY:
        return path_pipe(chip, *path_of(op))
    if op.name == "hivm.hir.vbrc" and memory_of(op["dst"]) == "L1":
        return "MTE2"
    return op.definition.pipe or pipe_in(op, "hivm.pipe") or "V"
