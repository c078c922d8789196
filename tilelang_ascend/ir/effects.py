"""Which memory an op touches, and on which core."""

from __future__ import annotations

from collections.abc import Iterable

from . import tile
from .core import Op, Value
from .ops import IN_CORE_SYNC, LOOPS, MATMULS, memory_of
from .registry import OPS
from .shapes import root_of
from .types import CUBE_MEMORIES


def accesses(op: Op) -> list[tuple[Value, bool]]:
    """The memrefs that `op` itself accesses, each with whether it is written."""
    if op.name == "func.call":
        first = len(op.operands) - op.attrs.get(tile.OUTPUTS, len(op.operands))
        return [(v, at >= first) for at, v in enumerate(op.operands) if v.is_memref]
    definition = OPS.get(op.name)
    if definition is None or not (definition.reads or definition.writes):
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


def core_of(op: Op) -> str | None:
    """ "cube" or "vector"; `None` for what any core can do, such as scalar arithmetic."""
    if op.name in MATMULS:
        return "cube"
    if "hivm.tcore_type" in op.attrs or "tcore_type" in op.attrs:
        return (op.case("hivm.tcore_type") or op.case("tcore_type")).lower()
    if op.name in IN_CORE_SYNC:
        pipes = {pipe_in(op, name) for name in ("set_pipe", "wait_pipe", "pipe")}
        implied = "vector" if "V" in pipes else "cube" if pipes & {"M", "MTE1", "FIX"} else None
        return op.attrs.get(tile.CORE) or implied
    if op.name == "hivm.hir.sync_block":
        return {"ALL_CUBE": "cube", "ALL_VECTOR": "vector"}.get(op.case("sync_block_mode"))
    memories = [memory_of(value) for value, _ in accesses(op)]
    on_chip = [memory for memory in memories if memory != "GM"]
    if on_chip:  # a transfer between the cores is made by the sender
        return "cube" if on_chip[0] in CUBE_MEMORIES else "vector"
    return None if op.name == "memref.load" else op.attrs.get(tile.CORE)


def uses_cube(function: Op) -> bool:
    for op in function.body.walk():
        memories = [result.memref.memory for result in op.results if result.is_memref]
        pinned = op.case("memory_space", "ub") not in ("ub", "gm")
        if pinned or core_of(op) == "cube" or any(m in CUBE_MEMORIES for m in memories):
            return True
    return False


def uses_both_vector_cores(function: Op) -> bool:
    return tile.BOTH_VECTOR_CORES in function.attrs or bool(
        function.find("hivm.hir.get_sub_block_idx")
    )


_STRUCTURE = (*LOOPS, "scf.if", "scf.yield", "scf.condition", "linalg.yield")


_HARMLESS = ("memref.alloc", "memref.load", "bufferization.to_tensor")


def is_pure(op: Op) -> bool:
    """Whether `op` neither reads nor writes memory."""
    definition = OPS.get(op.name)
    if not definition or not definition.pure:
        return False
    for group in definition.reads + definition.writes:
        for value in op.group(group):
            if value.is_memref:
                return False
    return True


def has_effect(op: Op) -> bool:
    """Whether `op` itself, leaving aside its regions, matters beyond its results."""
    only_reads = op.name in _HARMLESS or (op.name == "linalg.copy" and op.results)
    return not (op.name in _STRUCTURE or only_reads or is_pure(op))


def cores_of(function: Op) -> list[str]:
    found = {core_of(op) for op in function.body.walk()}
    return [core for core in ("cube", "vector") if core in found] or ["vector"]


def runs_on(op: Op, core: str, cores: list[str]) -> bool:
    """Whether `core` must execute `op` for the op's own sake."""
    if op.name in ("hivm.hir.debug", "cf.assert") and not core_of(op):
        return core == cores[-1]
    if op.name == "hivm.hir.pointer_cast":  # by hand, it makes the buffer unwritten again
        in_ub = memory_of(op.result) == "UB"
        return tile.BY_HAND in op.attrs and core == ("vector" if in_ub else "cube")
    return has_effect(op) and core_of(op) in (core, None)


def pipe_in(op: Op, name: str) -> str:
    return op.case(name).removeprefix("PIPE_")
