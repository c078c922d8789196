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
from .core import Block, Op, Value
from .dialects.arith import INTEGER_PREDICATES
from .index import (
    Formula,
    Index,
    OpenSize,
    Shape,
    constant_of,
    evaluate,
    expr_of,
    formula_of,
    leaves,
    open_sizes,
    product,
    read_formula,
    substitute,
    upper,
)
from .types import I64, INDEX

LARGEST_SIZE = 2**31 - 1  # and the most blocks of a grid
LARGEST_ARRAY = 2**48 - 1  # bytes
_TYPICAL_ELEMENTS = 2**24  # of an array; enough to keep every core busy


def is_formula(index: Index) -> bool:
    """Whether a launch can work `index` out before it starts."""
    return not leaves(index)


def sizes_in(indices: Iterable[Index]) -> list[OpenSize]:
    return list(dict.fromkeys(size for index in indices for size in open_sizes(index)))


def broken_bound(size: OpenSize, value: int) -> str:
    """What `size` takes, if that is not `value`."""
    most = LARGEST_SIZE if size.most is None else size.most
    if value < size.least:
        return f"at least {size.least}"
    if value > most:
        return f"at most {most}"
    return f"only multiples of {size.multiple}" if value % size.multiple else ""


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


def require_in(block: Block, left: Index, relation: str, right: Index) -> None:
    """Leave to the launch what only it can compare, if `block` always runs."""
    gap, function = left - right, block.op
    doubtful = gap != 0 if relation == "==" else upper(gap) > 0
    decidable = is_formula(left) and is_formula(right) and not isinstance(gap, int)
    if doubtful and decidable and function.name == "func.func":
        require(function, Requirement(left, relation, right))


def require_at_launch(assertion: Op) -> bool:
    """Turn a `cf.assert` of open sizes, which every block would make, into requirements."""
    if tile.FINDING in assertion.attrs:
        return False
    function = assertion.block.op
    found = _conjuncts(assertion["condition"]) if function.name == "func.func" else None
    if not found or not all(is_formula(x.left) and is_formula(x.right) for x in found):
        return False
    for requirement in found:
        require(function, requirement)
    assertion.erase()
    return True


def _conjuncts(condition: Value) -> list[Requirement] | None:
    if constant_of(condition) is True:
        return []
    if op := condition.defined_by("arith.cmpi"):
        if op["left"].type is not INDEX:
            return None
        left, right = map(expr_of, op.operands)
        return {
            "eq": [Requirement(left, "==", right)],
            "sle": [Requirement(left, "<=", right)],
            "slt": [Requirement(left + 1, "<=", right)],
            "sge": [Requirement(right, "<=", left)],
            "sgt": [Requirement(right + 1, "<=", left)],
        }.get(INTEGER_PREDICATES[op.attrs["predicate"]])
    parts: Sequence[Value] = ()
    if op := condition.defined_by("arith.andi"):
        parts = op.operands
    elif op := condition.defined_by("scf.if"):  # Python's `and`
        then, otherwise = (b.terminator.operands[op.results.index(condition)] for b in op.blocks)
        if otherwise is op["condition"] or constant_of(otherwise) is False:
            parts = op["condition"], then
    found = [_conjuncts(part) for part in parts]
    return [each for part in found for each in part or ()] if parts and None not in found else None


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
        # One short of a power of two, so that tiles are not chosen for rows that happen to align.
        value = max(2 ** round(math.log2(min(wanted))) - 1, size.least, 1)
        value = min(-(-value // size.multiple), size.interval[1]) * size.multiple
        found[size.name] = replace(size, typical=int(value))
    return found
