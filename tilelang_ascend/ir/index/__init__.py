"""Symbolic integers, for the offsets and sizes of tiles.

An `Index` is an int, or a linear form over SSA values, open sizes and a few non-linear nodes. Forms
are canonical, so equal sizes compare equal however they were written. They have bounds, which
decide how much memory a tile of run-time size needs.
"""

from .algebra import (
    Expr,
    Index,
    Node,
    OpenSize,
    Shape,
    ceil_div,
    follows_sizes,
    is_multiple,
    leaves,
    lower,
    maximum,
    minimum,
    open_sizes,
    product,
    quotient,
    round_up,
    substitute,
    upper,
    wrapped,
)
from .conditions import known_in, without_wrapping
from .formulas import Formula, evaluate, formula_of, index_of, typical
from .reading import constant_of, expr_of, is_too_deep, read_formula, size_arguments

__all__ = [
    "Expr", "Formula", "Index", "Node", "OpenSize", "Shape", "ceil_div", "constant_of", "evaluate",
    "expr_of", "follows_sizes", "formula_of", "index_of", "is_multiple", "is_too_deep", "known_in",
    "leaves", "lower", "maximum", "minimum", "open_sizes", "product", "quotient",
    "read_formula", "round_up", "size_arguments", "substitute", "typical", "upper",
    "without_wrapping", "wrapped",
]  # fmt: skip
