"""The attributes by which a module says how it is launched and how it is to be compiled.

A module holds one or more entry functions, launched in order with the same arguments.
A tile-level HFusion function has Triton-Ascend's signature: a lock, a workspace, the user's
arguments, three grid extents and three block ids.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..errors import Location
from .attributes import Enum, Number
from .core import Block, Op, Value
from .index import GRID
from .types import I8, I32, Function, MemRef, Type

# On the module.
FORMAT = "tile.format"
FORMAT_VERSION = 1
TARGET = "tile.target"

# On functions; `GRID` holds the logical grid, three extents.
WHOLE = "tile.whole_tensors"  # not tiled yet: there was no grid
BLOCKS = "tile.blocks"  # in HIVM: how many blocks to launch
WORKSPACE_BYTES = "tile.workspace_bytes"  # for each block
MANUAL_SYNC = "tile.manual_sync"  # add no flags inside a core
SYNCED_TEMPORARIES = "tile.synced_temporaries"  # manual sync covers only the author's buffers
BACK_END_SYNC = "tile.back_end_sync"  # under manual sync: V to V, and the scalar unit, are ours
SHARED_BUFFERS = "tile.shared_buffers"  # the author's buffers may share bytes, which we then order
MANUAL_CROSS_SYNC = "tile.manual_cross_sync"  # add no flags between cores
BOTH_VECTOR_CORES = "tile.both_vector_cores"  # the Vector code runs on both cores as written
CORE_TYPE = "hivm.func_core_type"

# On arguments.
NAME = "tile.name"
SHAPE = "tile.shape"
STRIDES = "tile.strides"
DTYPE = "tile.dtype"  # where the element type does not say it: uint8 and bool
SCRATCH = "tile.scratch"  # an intermediate between launches, which the runtime supplies
ROLE = "hacc.arg_type"

# On ops.
CORE = "tile.core"  # "cube" or "vector", from a by-hand scope
THREADS = "tile.threads"  # on a loop whose iterations are independent
SCATTER = "tile.scatter"  # on the loop of a scatter, in which a repeated index keeps its last value
BLOCK_LOOP = "tile.block_loop"  # on the loop over a core's logical blocks
EACH_VECTOR_CORE = "tile.each_vector_core"  # on a one-trip `scf.if` that both Vector cores enter
BY_HAND = "tile.by_hand"  # on an allocation that the author made; it starts out unwritten
DENSE = "tile.dense"  # on an allocation whose rows must not be padded
BUFFERS = "tile.buffers"  # on an allocation: how many slots it rotates through
ADDRESS = "tile.address"  # on an allocation: its fixed address
UNALIGNED = "tile.unaligned"  # on a UB copy that is done by gathering, at any alignment

__all__ = ["GRID"]

HIDDEN_ARGUMENTS = 2


def new_module(loc: Location) -> Op:
    attrs = {FORMAT: Number(FORMAT_VERSION, I32)}
    return Op("builtin.module", loc, attrs=attrs, regions=[[Block()]])


def new_kernel(
    name: str, arguments: Sequence[tuple[Type, dict[str, Any]]], grid: Sequence[int], loc: Location
) -> Op:
    """An empty tile-level function."""
    raw = MemRef((None,), I8)
    types = [raw, raw, *(type_ for type_, _ in arguments), *[I32] * 6]
    attrs = {
        "sym_name": name,
        "function_type": Function(tuple(types)),
        "arg_attrs": [{}, {}, *(dict(attrs) for _, attrs in arguments), *({} for _ in range(6))],
        "SyncBlockLockArgIdx": 0,
        "WorkspaceArgIdx": 1,
        "global_kernel": "local",
        "mix_mode": "mix",
        "parallel_mode": "simd",
        GRID: tuple(grid),
    }
    return Op("func.func", loc, attrs=attrs, regions=[[Block(types)]])


def user_arguments(function: Op) -> list[Value]:
    """Of a tile-level function."""
    return function.body.args[HIDDEN_ARGUMENTS:-6]


def functions(module: Op) -> list[Op]:
    return [op for op in module.body.ops if op.name == "func.func" and op.blocks]


def argument_attrs(function: Op) -> list[dict[str, Any]]:
    attrs: list[dict[str, Any]] | None = function.attrs.get("arg_attrs")
    return attrs or [{} for _ in function.body.args]


def role_of(attrs: dict[str, Any]) -> str | None:
    role = attrs.get(ROLE)
    return role.case if isinstance(role, Enum) else None


def update_signature(function: Op) -> None:
    results = function.attrs["function_type"].results
    function.attrs["function_type"] = Function(tuple(a.type for a in function.body.args), results)
