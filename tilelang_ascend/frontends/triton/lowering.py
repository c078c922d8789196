"""From the front end's Linalg to HFusion: first what only Triton emits, then the rest."""

from __future__ import annotations

from collections.abc import Sequence

from ...ir import abi, tile
from ...ir.attributes import Enum
from ...ir.builders.base import Builder
from ...ir.core import Op
from ..mlir import tile_module
from .atomics import rewrite_atomics
from .guards import guard_masked_accesses
from .library import expand_calls
from .pointers import Aliases, redirect
from .precision import honour_cast_modes, widen_bfloat16


def to_hfusion(module: Op, names: Sequence[str], grid: Sequence[int], aliases: Aliases) -> Op:
    """Changes `module`. `names` are those of the kernel's run-time arguments."""
    function = abi.functions(module)[0]
    function.attrs["arg_attrs"] = [tile.own_attributes(own) for own in abi.argument_attrs(function)]
    for (_, attrs), name in zip(abi.KernelSignature(function).declarations, names):
        attrs[tile.NAME] = name
    redirect(function, aliases)
    for op in function.find("gpu.barrier"):
        op.erase()  # the sync pass orders every dependent access of a block
    honour_cast_modes(function)
    rewrite_atomics(function)
    guard_masked_accesses(function)
    expand_calls(module, function)
    _name_reductions_with_index(function)
    widen_bfloat16(function)
    return tile_module(module, grid)


def _name_reductions_with_index(function: Op) -> None:
    """The front end has recognised these, and left their initial values unset."""
    for op in function.find("linalg.reduce"):
        kind, with_index, _ = op.attrs.get("reduce_mode", "").partition("_with_index")
        if with_index:
            attrs = {
                "reduce_kind": Enum("hfusion.reduce_with_index_kind", kind),
                "dimensions": op.attrs["dimensions"],
                "tie_break_left": op.attrs.get("tie_break_left") != "false",
            }
            types, groups = [r.type for r in op.results], {g: op.group(g) for g in ("src", "dst")}
            named = Builder.before(op).op("hfusion.reduce_with_index", types, attrs, (), **groups)
            op.replace_with(*named.results)
