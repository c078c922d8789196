"""Replaces each op of planned HIVM that touches memory or a flag with its C++.

What is left is scalar arithmetic, control flow and text. Views turn into address arithmetic, so
the usual clean-ups merge it and lift it out of loops.
"""

from __future__ import annotations

from ...errors import CompileError, TileError, locate
from ...ir.builders.base import Builder
from ...ir.builders.sync import CROSS_MODES
from ...ir.core import Op, Value
from ...ir.effects import accesses, has_effect, pipe_in
from ...ir.index import expr_of
from ...ir.ops import FLAG_OPS, memory_of
from ...ir.shapes import placement_of, root_of
from ...ir.simplify import remove_dead_code, simplify
from ...ir.types import CUBE_MEMORIES, I1
from ...target.chips import Chip
from .addresses import address, bit_address
from .cube_calls import cube_call
from .text import Text, from_stored, stored_type, to_stored
from .vector_calls import transfer_call, vector_call

_FFTS_MODES = {CROSS_MODES[name]: n for n, name in enumerate(("all", "vectors", "pair"))}


def to_statements(function: Op, chip: Chip, written: set[int]) -> None:
    """`written` holds the positions of the arguments that any core of the launch writes."""
    for op in function.body.walk():
        try:
            if _replace(Builder.before(op), op, chip, written):
                op.erase()
        except TileError as error:
            raise locate(error, op.loc) from None
    remove_dead_code(function, lambda op: has_effect(op) and op.name != "hivm.hir.pointer_cast")
    simplify(function)


def _replace(b: Builder, op: Op, chip: Chip, written: set[int]) -> bool:
    memories = {memory_of(view) for view, _ in accesses(op)}
    if op.name in ("memref.load", "memref.store"):
        _scalar_access(b, op, written)
    elif memories & set(CUBE_MEMORIES):
        cube_call(b, op, chip)
    elif memories == {"UB"}:
        vector_call(b, op)
    elif memories == {"UB", "GM"}:
        transfer_call(b, op)
    elif memories:
        raise CompileError(f"the route `pto` has no instruction for `{op.name}`")
    elif line := _sync(text := Text(b), op):
        text.emit(line)
    else:
        return False
    return True


def _sync(text: Text, op: Op) -> str:
    name = op.name.rpartition(".")[2]
    if op.name in FLAG_OPS:
        event = op.case("static_event_id") or f"event_t({text(op.operands[0])})"
        return f"{name}({op.case('set_pipe')}, {op.case('wait_pipe')}, {event});"
    if name == "pipe_barrier":
        return f"pipe_barrier({op.case('pipe')});"
    if name == "set_ffts_base_addr":
        return f"set_ffts_base_addr({text(op.operands[0])});"
    if name not in ("sync_block_set", "sync_block_wait"):
        return ""
    flag = text(op["flag_id"] if op.group("flag_id") else op.attrs["static_flag_id"])
    if name == "sync_block_wait":
        return f"wait_flag_dev({flag});"
    mode = _FFTS_MODES[op.case("tsync_instr_mode", CROSS_MODES["pair"])]
    return f"ffts_cross_core_sync(PIPE_{pipe_in(op, 'tpipe')}, 1 | {mode} << 4 | {flag} << 8);"


def _scalar_access(b: Builder, op: Op, written: set[int]) -> None:
    text, loads = Text(b), op.name == "memref.load"
    view = op["src" if loads else "dst"]
    element, strides = view.element, placement_of(view).strides
    at = sum(expr_of(index) * step for index, step in zip(op.group("indices"), strides))
    if memory_of(view) not in ("UB", "GM"):
        raise CompileError(f"the scalar unit cannot reach {memory_of(view)}")
    type_ = stored_type(element)
    if memory_of(view) == "GM" and loads and _position(view) in written:
        text.emit(_drop_cache_line(address(text, view, at)))
    if element is I1 and memory_of(view) == "UB":
        _, start, bits = bit_address(view, at)
        place, read, write = text(start * 8 + bits), "read_bit({})", "write_bit({}, {});"
    elif memory_of(view) == "UB":
        place, read, write = address(text, view, at), "read_ub<T>({})", "write_ub<T>({}, {});"
    else:
        place, read = address(text, view, at), "*(volatile __gm__ T *)({})"
        write = read + " = {};"
    read, write = (form.replace("T", type_) for form in (read, write))
    if loads:
        value = from_stored(read.format(place), element)
        op.result.replace_with(text.emit(value, result=element).result)
        return
    text.emit(write.format(place, to_stored(text(op["value"]), element)))
    if memory_of(view) == "GM":
        text.emit(_drop_cache_line(address(text, view, at)))


def _position(view: Value) -> int:
    root = root_of(view)
    return root.block.args.index(root)


def _drop_cache_line(pointer: str) -> str:
    """The scalar unit's cache knows nothing of transfers, nor of other cores."""
    return f"dcci((__gm__ void *)({pointer}), SINGLE_CACHE_LINE);"
