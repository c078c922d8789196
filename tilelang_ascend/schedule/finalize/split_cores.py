"""Splits a function into one for the Cube core and one for the Vector cores.

Each keeps its own instructions and the control flow around them. Both Vector cores of a block run
the Vector function; where the work is not shared out, the second only answers the Cube's flags.

    func @k    =>    func @k_mix_aic, func @k_mix_aiv
"""

from __future__ import annotations

from ...errors import CompileError
from ...ir import abi, tile
from ...ir.attributes import UNIT, Enum
from ...ir.builders.base import Builder
from ...ir.core import Op
from ...ir.effects import accesses, core_of, cores_of, has_effect, runs_on, uses_both_vector_cores
from ...ir.ops import CROSS_CORE_OPS, FLAG_OPS, memory_of
from ...ir.simplify import inline, remove_dead_code, simplify
from ...ir.types import I64
from ..context import Context


def split_cores(function: Op, context: Context) -> None:
    both = uses_both_vector_cores(function)
    cores = ["cube", "vector"] if both else cores_of(function)
    _check_scopes(function, cores)
    for core in cores:
        part = function.clone()
        remove_dead_code(part, lambda op, core=core: runs_on(op, core, cores))  # type: ignore[misc]
        if core == "vector" and len(cores) == 2:
            _share_out(part) if both else _idle_second_core(part)
        for op in part.body.walk():
            op.attrs.pop(tile.CORE, None)
        part.attrs = {
            k: v
            for k, v in part.attrs.items()
            if k in (tile.BLOCKS, tile.WORKSPACE_BYTES, tile.REQUIRES) or k not in tile.ATTRIBUTES
        }
        part.attrs |= {
            "hacc.entry": UNIT,
            "hacc.function_kind": Enum("hacc.function_kind", "DEVICE"),
            abi.CORE_TYPE: Enum(abi.CORE_TYPE, abi.CORE_TYPES[core]),
        }
        if len(cores) == 2:
            part.attrs[abi.PART_OF_MIX] = UNIT
            part.attrs["sym_name"] += abi.MIX_SUFFIXES[core]
        simplify(part)
        context.parts.append(part)


def _check_scopes(function: Op, cores: list[str]) -> None:
    for op in function.body.walk():
        core = core_of(op)
        if has_effect(op) and core and op.attrs.get(tile.CORE, core) != core:
            raise CompileError(
                f"this runs on the {core} core, but stands in {op.attrs[tile.CORE]} code", op.loc
            )
        if op.name in FLAG_OPS and not core and len(cores) == 2:
            raise CompileError(
                "both cores have these pipes; put this flag in `with tile.cube():` or `with "
                "tile.vector():`",
                op.loc,
            )


def _is_first_core(b: Builder) -> Op:
    core = b.op("hivm.hir.get_sub_block_idx", [I64]).result
    return b.branch(b.compare("eq", core, b.constant(0, I64)), otherwise=True)


def _idle_second_core(function: Op) -> None:
    idle = function.clone()
    remove_dead_code(idle, lambda op: op.name in CROSS_CORE_OPS)
    mapping = dict(zip(idle.body.args, function.body.args))
    work, choice = function.body.ops[:-1], _is_first_core(Builder.before(function.body.terminator))
    for op in work:
        op.move_before(choice.body.terminator)
    for op in idle.body.ops[:-1]:
        Builder.before(choice.blocks[1].terminator).insert(op.clone(mapping))


def _share_out(function: Op) -> None:
    """Outside `tile.vector_cores`, only the first core writes GM."""
    for op in function.body.walk() if tile.BOTH_VECTOR_CORES not in function.attrs else ():
        seen = op.name == "hivm.hir.debug" or any(
            w and memory_of(v) == "GM" for v, w in accesses(op)
        )
        if seen and not any(tile.EACH_VECTOR_CORE in outer.attrs for outer in op.ancestors()):
            op.move_before(_is_first_core(Builder.before(op)).body.terminator)
    for op in function.find("scf.if"):
        if tile.EACH_VECTOR_CORE in op.attrs:
            inline(op, op.regions[0])
