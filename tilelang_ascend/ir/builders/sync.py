"""Builds HIVM's synchronisation ops."""

from __future__ import annotations

from typing import Any

from ..attributes import Enum
from ..core import Op, Value
from ..index import Index
from ..types import I64
from .base import Builder

PIPES = ("S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX")
CROSS_MODES = {
    "pair": "INTRA_BLOCK_SYNCHRONIZATION",
    "vectors": "INTER_SUBBLOCK_SYNCHRONIZATION",
    "all": "INTER_BLOCK_SYNCHRONIZATION",
}


def pipe_attribute(pipe: str) -> Enum:
    return Enum("hivm.pipe", f"PIPE_{pipe}")


def flag(b: Builder, action: str, source: str, target: str, event: Index) -> Op:
    """`action` is "set" or "wait"."""
    attrs = {"set_pipe": pipe_attribute(source), "wait_pipe": pipe_attribute(target)}
    dynamic: list[Value] = []
    if isinstance(event, int) and 0 <= event < 8:
        attrs["static_event_id"] = Enum("hivm.event", f"EVENT_ID{event}")
    else:
        dynamic.append(b.index(event, I64))
    return b.op(f"hivm.hir.{action}_flag", (), attrs, event_id=dynamic)


def barrier(b: Builder, pipe: str) -> Op:
    return b.op("hivm.hir.pipe_barrier", (), {"pipe": pipe_attribute(pipe)})


def cross_flag(
    b: Builder, action: str, core: str, source: str, target: str, flag_id: Index, mode: str = "pair"
) -> Op:
    """Executed by `core`: a set follows its pipe `source`, and a wait stalls its pipe `target`."""
    attrs: dict[str, Any] = {
        "tcore_type": Enum("hivm.tcore_type", core.upper()),
        "tpipe": pipe_attribute(source),
        "pipe": pipe_attribute(target),
    }
    if mode != "pair" and action == "set":
        attrs["tsync_instr_mode"] = Enum("hivm.sync_block_instr_mode", CROSS_MODES[mode])
    if isinstance(flag_id, int):
        attrs["static_flag_id"] = flag_id
    dynamic = [] if isinstance(flag_id, int) else [b.index(flag_id, I64)]
    return b.op(f"hivm.hir.sync_block_{action}", (), attrs, flag_id=dynamic)


def all_cores(b: Builder, mode: str) -> Op:
    """A barrier over every block; `mode` is ALL, ALL_CUBE or ALL_VECTOR."""
    attrs: dict[str, Any] = {"sync_block_mode": Enum("hivm.sync_block_mode", mode), "flag_id": 15}
    if mode != "ALL_VECTOR":
        attrs["tcube_pipe"] = pipe_attribute("ALL")
    if mode != "ALL_CUBE":
        attrs["tvector_pipe"] = pipe_attribute("ALL")
    return b.op("hivm.hir.sync_block", (), attrs)
