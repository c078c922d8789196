"""A stable sort on the scalar unit: bottom-up merging of positions between two rows of scratch."""

from __future__ import annotations

from ...ir import tile
from ...ir.builders.hfusion import TensorBuilder
from ...ir.core import Op, Value
from ...ir.index import Index, expr_of, minimum
from ...ir.shapes import largest, shape_of
from ...ir.types import I32, INDEX
from ..memory.bufferize import allocate


def merge_sort(b: TensorBuilder, op: Op, axis: int, at: list[Index]) -> None:
    """Sort the line of a `vsort` that runs along `axis` through `at`."""
    length = shape_of(op["src"])[axis]
    rounds = max(largest((length,))[0] - 1, 0).bit_length()
    order = allocate(b, (2, length), I32, "UB")

    def along(position: Index) -> list[Index]:
        return [*at[:axis], position, *at[axis + 1 :]]

    def entry(row: Index, position: Index) -> tuple[Value, Value]:
        """A run that is used up still has its head read, so that is kept inside the line."""
        origin = b.load(order, [row, minimum(position, length - 1)])
        return origin, b.load(op["src"], along(expr_of(origin)))

    with b.inside((numbering := b.loop(0, length)).body):
        position = expr_of(numbering.body.args[0])
        b.store(b.index(position, I32), order, [0, position])
    with b.inside((passes := b.loop(0, rounds)).body):
        number = expr_of(passes.body.args[0])
        width = expr_of(b.binary("arith.shli", b.constant(1, INDEX), passes.body.args[0]))
        with b.inside((runs := b.loop(0, length, 2 * width)).body):
            start = expr_of(runs.body.args[0])
            middle, end = (minimum(start + count * width, length) for count in (1, 2))
            merge = b.loop(start, end, 1, b.indices([start, middle]))
            with b.inside(merge.body):
                position, i, j = map(expr_of, merge.body.args)
                (left, x), (right, y) = entry(number % 2, i), entry(number % 2, j)
                passes_left = _is_less(b, *((x, y) if op.attrs["descending"] else (y, x)))
                wanted = b.apply("or", b.compare("sge", i, middle), passes_left)
                takes_right = b.apply("and", b.compare("slt", j, end), wanted)
                b.store(b.choose(takes_right, right, left), order, [1 - number % 2, position])
                moved = (b.indices([i, i + 1]), b.indices([j + 1, j]))
                heads = [b.choose(takes_right, *pair) for pair in moved]
            merge.body.terminator.set_group("values", heads)
    with b.inside((writing := b.loop(0, length)).body):
        position = expr_of(writing.body.args[0])
        origin, key = entry(rounds % 2, position)
        results = [origin] if tile.ORDER_ONLY in op.attrs else [key, origin]
        for result, output in zip(results, op.group("dst")):
            b.store(result, output, along(position))


def _is_less(b: TensorBuilder, x: Value, y: Value) -> Value:
    """NaN is the largest."""
    only_y_is_nan = b.apply("and", b.apply("eq", x, x), b.apply("ne", y, y))
    return b.apply("or", b.apply("lt", x, y), only_y_is_nan)
