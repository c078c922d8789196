"""How a function states its open sizes, and what follows from them.

Each open size is an `i64` argument. Shapes, strides, the grid and the number of blocks are then
formulas, and so are the conditions that a launch must check:

    func @k(%x {tile.shape = ["rows", 128]}, %rows: i64 {tile.size = {name = "rows", ...}})
        attributes {tile.blocks = "min((rows + 7) // 8, 48)"}
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..errors import CompileError
from . import tile
from .abi import Declaration
from .core import Op
from .index import (
    Formula,
    Index,
    OpenSize,
    Shape,
    evaluate,
    formula_of,
    leaves,
    open_sizes,
    product,
    read_formula,
    substitute,
    upper,
)
from .types import I64

LARGEST_SIZE = 2**31 - 1  # and the most blocks of a grid
LARGEST_ARRAY = 2**48 - 1  # bytes
_TYPICAL_ELEMENTS = 2**22  # of an array; enough to keep every core busy


def is_formula(index: Index) -> bool:
    """Whether a launch can work `index` out before it starts."""
    return not leaves(index)


def sizes_in(indices: Iterable[Index]) -> list[OpenSize]:
    return list(dict.fromkeys(size for index in indices for size in open_sizes(index)))


def declaration(size: OpenSize) -> Declaration:
    fields = {"name": size.name, "min": size.least, "multiple_of": size.multiple}
    bound = {} if size.most is None else {"max": size.most}
    return I64, {tile.SIZE: {**fields, **bound, "typical": size.typical}}


def as_attribute(indices: Iterable[Index]) -> tuple[Formula, ...] | list[Formula]:
    """An `array<i64>` if all are numbers, and otherwise a list."""
    formulas = [formula_of(index) for index in indices]
    return formulas if any(isinstance(item, str) for item in formulas) else tuple(formulas)


def from_attribute(formulas: Sequence[Formula], op: Op) -> Shape:
    return tuple(read_formula(formula, op) for formula in formulas)


def grid_of(op: Op) -> Shape:
    return from_attribute(op.attrs[tile.GRID], op)


@dataclass(frozen=True)
class Requirement:
    """A condition on open sizes, without which a launch is refused."""

    left: Index
    relation: str  # "==" or "<="
    right: Index

    def __str__(self) -> str:
        return f"{formula_of(self.left)} {self.relation} {formula_of(self.right)}"

    def holds(self, values: Mapping[str, int]) -> bool:
        gap = evaluate(self.left - self.right, values)
        return gap == 0 if self.relation == "==" else gap <= 0


def require(function: Op, requirement: Requirement) -> None:
    known = function.attrs.get(tile.REQUIRES, [])
    function.attrs[tile.REQUIRES] = list(dict.fromkeys([*known, str(requirement)]))


def requirements_of(function: Op) -> list[Requirement]:
    found = []
    for text in function.attrs.get(tile.REQUIRES, []):
        left, relation, right = str(text).partition("==" if "==" in str(text) else "<=")
        if not relation:
            raise CompileError(f"{text!r} is not a condition on sizes", function.loc)
        sides = from_attribute([left.strip(), right.strip()], function)
        found.append(Requirement(sides[0], relation, sides[1]))
    return found


def limit_blocks(function: Op, total: Index) -> None:
    """Require that the grid can be counted in 32 bits, unless the largest sizes ensure it."""

    def capped(size: object) -> Index:
        assert isinstance(size, OpenSize)
        most = LARGEST_SIZE if size.most is None else size.most
        return replace(size, most=most).index // size.multiple

    if upper(substitute(total, capped)) > LARGEST_SIZE:
        require(function, Requirement(total, "<=", LARGEST_SIZE))


def with_typical_values(sizes: Iterable[OpenSize], shapes: Sequence[Shape]) -> dict[str, OpenSize]:
    """Each size as large as fills the chip, shared evenly among the open axes of an array."""
    found = {}
    for size in sizes:
        wanted = [float(_TYPICAL_ELEMENTS)]
        for shape in (shape for shape in shapes if size in sizes_in(shape)):
            fixed = product(extent or 1 for extent in shape if isinstance(extent, int))
            axes = sum(not isinstance(extent, int) for extent in shape)
            wanted.append(max(_TYPICAL_ELEMENTS / upper(fixed), 1) ** (1 / axes))
        value = max(2 ** round(math.log2(min(wanted))), size.least)
        value = min(-(-value // size.multiple), size.interval[1]) * size.multiple
        found[size.name] = replace(size, typical=int(value))
    return found
