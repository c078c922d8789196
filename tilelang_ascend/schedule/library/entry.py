"""Makes entry functions what Huawei's back end expects, once they are planned and split.

Flags between cores need the address of the FFTS unit on A2 and A3. A barrier over all blocks must
be spelled out in such flags.

    func @k(%x) { sync_block }    =>    func @k(%ffts, %x) { set_ffts_base_addr; set; wait }
"""

from __future__ import annotations

from ...errors import CompileError
from ...ir import abi
from ...ir.attributes import Enum
from ...ir.builders import sync
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.ops import CROSS_CORE_OPS
from ...ir.types import I64
from ...target.chips import CROSS_CORE_IDS, Chip
from ...target.launch import CUBE, Launch, launches_of

_FFTS = "ffts_base_address"
_LAST_PIPES = {"cube": "FIX", "vector": "MTE3"}


def prepare_entries(module: Op, chip: Chip) -> Op:
    module = module.clone()
    launches = launches_of(module, chip)
    # All launches of a program share one signature.
    needs_ffts = not chip.register_bytes and bool(module.find(*CROSS_CORE_OPS))
    for launch in launches:
        _spell_out_meetings(launch)
        for function in dict.fromkeys(launch.functions.values()):
            if needs_ffts and _FFTS not in map(abi.role_of, abi.argument_attrs(function)):
                _take_ffts_address(function)
    return module


def _take_ffts_address(function: Op) -> None:
    address = Value(I64, function.body)
    function.attrs["arg_attrs"] = [{abi.ROLE: Enum(abi.ROLE, _FFTS)}, *abi.argument_attrs(function)]
    function.body.args.insert(0, address)
    abi.update_signature(function)
    Builder.at_start(function.body).op("hivm.hir.set_ffts_base_addr", address=address)
    for op in function.find("hivm.hir.sync_block_set"):
        op.set_group("ffts", [address])


def _spell_out_meetings(launch: Launch) -> None:
    """In a mixed kernel the Vector cores report to their Cube core, and the Cube cores meet."""
    functions = {f: "cube" if core == CUBE else "vector" for core, f in launch.functions.items()}
    meetings = [(op, core) for f, core in functions.items() for op in f.find("hivm.hir.sync_block")]
    flags = [op for f in functions for op in f.find("hivm.hir.sync_block_set")]
    taken = {op.attrs.get("static_flag_id") for op in flags}
    free = [number for number in reversed(range(CROSS_CORE_IDS)) if number not in taken]
    for op, core in meetings:
        if len(free) < 3:
            raise CompileError("the route `hivm` has no cross-core flags left for this", op.loc)
        b, mode, last = Builder.before(op), op.case("sync_block_mode"), _LAST_PIPES[core]
        b.stamp = {}
        sync.barrier(b, "ALL")
        across, there, back = free[:3]
        if mode == "ALL" and len(functions) == 2 and core == "vector":
            sync.cross_flag(b, "set", core, last, "S", there)
            sync.cross_flag(b, "wait", core, "FIX", "S", back)
        elif mode == "ALL" and len(functions) == 2:
            sync.cross_flag(b, "wait", core, "MTE3", "S", there)
            _meet(b, core, across, "all")
            sync.cross_flag(b, "set", core, last, "S", back)
        elif mode.startswith("ALL"):
            _meet(b, core, across, "vectors" if mode == "ALL_SUB_VECTOR" else "all")
        op.erase()


def _meet(b: Builder, core: str, flag: int, mode: str) -> None:
    sync.cross_flag(b, "set", core, _LAST_PIPES[core], "S", flag, mode)
    sync.cross_flag(b, "wait", core, _LAST_PIPES[core], "S", flag)
