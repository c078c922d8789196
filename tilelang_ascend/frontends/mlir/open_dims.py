"""Dynamic dimensions as open sizes. MLIR does not say which are equal, so the ops decide.

matmul(tensor<?x?>, tensor<?x8>)    =>    ("arg0_0", "arg0_1"), ("arg0_1", 8)
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import locate
from ...ir import abi
from ...ir.core import Op
from ...ir.index import Index, OpenSize, expr_of, open_sizes
from ...ir.shapes import SizeIsOpen
from ...ir.sizes import is_formula, requirements_of, sizes_in, with_typical_values
from ...ir.types import INDEX
from .entries import whole_module

Place = tuple[int, int | None]  # an argument's position, and its axis unless it is an `index`


class OpenDims:
    """`sizes` has the open size of each dynamic dimension and each `index` argument."""

    def __init__(self, module: Op, function: Op, grid: Sequence[int] | None) -> None:
        self.module, self.function, self.grid = module, function, grid
        places: dict[Place, OpenSize] = {}
        for at, arg in enumerate(function.body.args):
            if arg.is_tensor or arg.is_memref:
                dynamic = [axis for axis, size in enumerate(arg.shaped.shape) if size is None]
                places |= {(at, axis): OpenSize(f"arg{at}_{axis}") for axis in dynamic}
            elif arg.type is INDEX:
                places[at, None] = OpenSize(f"arg{at}")
        self.sizes = places
        known = self._known({size.name: size.index for size in places.values()})
        shapes = [shape for shape in known.values() if isinstance(shape, tuple)]
        tuned = with_typical_values(places.values(), shapes)
        self.sizes = {place: tuned[size.name] for place, size in places.items()}

    def _known(self, forms: Mapping[str, Index]) -> dict[int, Any]:
        known: dict[int, Any] = {}
        for (at, axis), size in self.sizes.items():
            if axis is None:
                known[at] = forms[size.name]
            else:
                shape = known.get(at, self.function.body.args[at].shaped.shape)
                known[at] = (*shape[:axis], forms[size.name], *shape[axis + 1 :])
        return known

    def translate(self, forms: Mapping[str, Index]) -> Op:
        """Translate until no dimension is required to equal another, or a number."""
        forms = dict(forms)
        passed = [size for (_, axis), size in self.sizes.items() if axis is None]  # kept apart
        while True:
            module = whole_module(self.module, self.function, self._known(forms), self.grid)
            renamed: dict[Index, Index] = {}
            for each in (x for f in abi.functions(module) for x in requirements_of(f)):
                for old, new in (each.right, each.left), (each.left, each.right):
                    simple = _is_dim(old, passed) and (isinstance(new, int) or _is_dim(new, passed))
                    fresh = old not in (*renamed, *renamed.values()) and new not in renamed
                    if each.relation == "==" and simple and fresh:
                        renamed[old] = new
            if not renamed:
                _refuse_choices(module)
                return module
            forms = {name: renamed.get(form, form) for name, form in forms.items()}


def _is_dim(index: Index, passed: list[OpenSize]) -> bool:
    return any(size.index == index and size not in passed for size in open_sizes(index))


def _refuse_choices(module: Op) -> None:
    """A choice by size, such as whether to broadcast, is far cheaper once it is made."""
    for op in module.find("arith.cmpi"):
        sides = [expr_of(side) for side in op.operands if side.type is INDEX]
        if all(map(is_formula, sides)) and (sizes := sizes_in(sides)):
            raise locate(SizeIsOpen.of(sizes, "the function chooses by this size"), op.loc)
