"""Brings files that an earlier release saved up to date.

Release 0.1 wrote sorts, gathers and flips as custom ops of its own.
"""

from __future__ import annotations

from ...ir import tile
from ...ir.attributes import UNIT
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op

_AXIS, _DESCENDING = "tile.axis", "tile.descending"


def upgrade(module: Op) -> None:
    for op in module.find("hivm.hir.custom"):
        b = TensorBuilder.before(op)
        if op["src"].is_memref:
            _on_buffers(b, op)
        else:
            _on_tensors(b, op)


def _on_tensors(b: TensorBuilder, op: Op) -> None:
    name, axis, (x, *rest) = op.attrs["name"], op.attrs.get(_AXIS, -1), op.group("src")
    if name == "sort_along":
        op.replace_with(*b.sort(x, axis, op.attrs[_DESCENDING]))
    elif name == "descending_order":
        op.replace_with(b.sort(x, axis, descending=True, indices=True)[1])
    elif name == "flip_along":
        op.replace_with(b.flip(x, axis))
    elif name in ("gather_along", "take"):
        op.replace_with(b.gather(x, rest[0], axis))
    elif name == "histogram":
        attrs = {"num_bins": op.result.shaped.shape[0]}
        op.replace_with(b.op("hfusion.histogram", [op.result.type], attrs, src=x).result)
    elif name == "compare_and_swap":
        op.replace_with(*b.op("hfusion.atomic_cas", src=[x, *rest], dst=op["dst"]).results)
    elif name == "ilogb":
        op.replace_with(b.apply(name, x))


def _on_buffers(b: TensorBuilder, op: Op) -> None:
    name, axis, (x, *rest) = op.attrs["name"], op.attrs.get(_AXIS, -1), op.group("src")
    if name in ("sort_along", "descending_order"):
        attrs = {"descending": op.attrs.get(_DESCENDING, True), "sort_axis": axis}
        if name == "descending_order":
            attrs[tile.ORDER_ONLY] = UNIT
        b.op("hivm.hir.vsort", (), attrs, src=x, dst=op["dst"])
    elif name == "flip_along":
        b.op("hivm.hir.vflip", (), {"flip_axis": axis}, src=x, dst=op["dst"])
    elif name in ("gather_along", "take"):
        b.op("hivm.hir.vgather", (), {"gather_axis": axis}, src=x, indices=rest, dst=op["dst"])
    else:
        return
    op.erase()
