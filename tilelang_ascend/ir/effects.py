"""Which memory an op touches, and on which core and pipe."""

from __future__ import annotations

from collections.abc import Iterable

from ..errors import CompileError
from ..target.chips import CUBE_MEMORIES, Chip
from . import abi
from .builders.hivm import COPY, MATMUL
from .builders.sync import pipe_in
from .core import Op, Value
from .registry import OPS
from .shapes import root_of

OUTPUTS = "tile.outputs"  # on a call: how many of its last operands it writes
_FLAGS = ("hivm.hir.set_flag", "hivm.hir.wait_flag", "hivm.hir.pipe_barrier")


def memory_of(memref: Value) -> str:
    return memref.memref.memory or "GM"


def accesses(op: Op) -> list[tuple[Value, bool]]:
    """The memrefs that `op` itself accesses, each with whether it is written."""
    if op.name == "func.call":
        first = len(op.operands) - op.attrs.get(OUTPUTS, len(op.operands))
        return [(v, at >= first) for at, v in enumerate(op.operands) if v.is_memref]
    definition = OPS.get(op.name)
    if definition is None:
        return []
    reads = [group for group in definition.reads if group not in definition.writes]
    return [
        (value, writes)
        for groups, writes in ((reads, False), (definition.writes, True))
        for group in groups
        for value in op.group(group)
        if value.is_memref
    ]


def written_roots(ops: Iterable[Op]) -> set[Value]:
    return {root_of(value) for op in ops for value, writes in accesses(op) if writes}


def ops_between(first: Op, last: Op) -> list[Op]:
    """All that may run after `first` and before `last`, which `first` dominates."""
    top = last.ancestor_in(first.block)
    assert top
    ops = first.block.ops
    between = ops[ops.index(first) + 1 : ops.index(top) + (top is not last)]
    return [inner for op in between for inner in op.walk()]


def path_pipe(chip: Chip, source: str, target: str) -> str:
    pipe = chip.paths.get((source, target))
    if pipe is None:
        onward = ", ".join(to for start, to in chip.paths if start == source) or "no other memory"
        raise CompileError(
            f"{chip.name} has no path from {source} to {target}; {source} can be copied to {onward}"
        )
    return pipe


def pipe_of(op: Op, chip: Chip) -> str:
    if op.name == COPY:
        return path_pipe(chip, memory_of(op["src"]), memory_of(op["dst"]))
    if op.name == "hivm.hir.vbrc" and memory_of(op["dst"]) == "L1":
        return "MTE2"
    return op.definition.pipe or pipe_in(op, "hivm.pipe") or "V"


def core_of(op: Op) -> str | None:
    """ "cube" or "vector"; `None` for what any core can do, such as scalar arithmetic."""
    if op.name == MATMUL:
        return "cube"
    if "hivm.tcore_type" in op.attrs or "tcore_type" in op.attrs:
        return (op.case("hivm.tcore_type") or op.case("tcore_type")).lower()
    if op.name in _FLAGS:
        pipes = {pipe_in(op, name) for name in ("set_pipe", "wait_pipe", "pipe")}
        implied = "vector" if "V" in pipes else "cube" if pipes & {"M", "MTE1", "FIX"} else None
        return op.attrs.get(abi.CORE) or implied
    if op.name == "hivm.hir.sync_block":
        return {"ALL_CUBE": "cube", "ALL_VECTOR": "vector"}.get(op.case("sync_block_mode"))
    memories = [memory_of(value) for value, _ in accesses(op)]
    on_chip = [memory for memory in memories if memory != "GM"]
    if on_chip:  # a transfer between the cores is made by the sender
        return "cube" if on_chip[0] in CUBE_MEMORIES else "vector"
    return None if op.name == "memref.load" else op.attrs.get(abi.CORE)


def uses_cube(function: Op) -> bool:
    for op in function.body.walk():
        memories = [result.memref.memory for result in op.results if result.is_memref]
        pinned = op.case("memory_space", "ub") not in ("ub", "gm")
        if pinned or core_of(op) == "cube" or any(m in CUBE_MEMORIES for m in memories):
            return True
    return False


def uses_both_vector_cores(function: Op) -> bool:
    return abi.BOTH_VECTOR_CORES in function.attrs or bool(
        function.find("hivm.hir.get_sub_block_idx")
    )
