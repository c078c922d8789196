"""The Cube's transfers and products as calls of PTO. A window's corner goes into its address."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...errors import CompileError
from ...ir import tile
from ...ir.builders.base import Builder
from ...ir.core import Op, Value
from ...ir.index import Index, constant_of, expr_of, round_up
from ...ir.ops import MATMUL, memory_of, path_of
from ...ir.shapes import largest, placement_of, shape_of
from ...ir.types import F32
from ...schedule.pto.cube import square_side
from ...target.chips import FRACTAL_ROWS, Chip, fractal_shape
from .addresses import address
from .calls import declare, emit_call, in_global_memory, rows_at_once, store
from .text import Text, element_type, stored_type, to_stored

_LONGEST_STRIDE = {"L1": 2**16 - 1, "L0C": 2**31 - 1}  # elements between rows in GM


@dataclass(frozen=True)
class _Matrix:
    """A buffer of fractals, or a matrix in GM, from `row` and `column` on."""

    view: Value
    chip: Chip
    row: Index = 0
    column: Index = 0
    packed: bool = True  # in L0: by the size that is used, and not by the buffer's

    def address(self, text: Text) -> str:
        memory, strides = memory_of(self.view), placement_of(self.view).strides
        if memory == "GM":
            return address(text, self.view, self.row * strides[0] + self.column * strides[1])
        layout = self.chip.layouts[memory]
        tall, wide = fractal_shape(memory, layout, self.view.element)
        down, across = strides[:2][:: -1 if layout[1] == "N" else 1]
        rows = self.row * wide if layout == "zN" else self.row // tall * down
        return address(text, self.view, rows + self.column // wide * across)

    def bounds(self) -> tuple[int, int]:
        memory = memory_of(self.view)
        layout = self.chip.layouts[memory]
        tall, wide = fractal_shape(memory, layout, self.view.element)
        down, across = largest(shape_of(self.view)[:2])[:: -1 if layout[1] == "N" else 1]
        if memory != "L1" and self.packed:
            return down * tall, across * wide
        (stride,) = largest(placement_of(self.view).strides[:1])  # PTO takes it from the height
        return stride // wide, round_up(across * wide, square_side(self.view))

    def tile(
        self, text: Text, name: str, rows: Index, columns: Index, flipped: bool = False
    ) -> str:
        order = -1 if flipped else 1
        height, width = self.bounds()[::order]
        kind = memory_of(self.view) + "Transposed" * flipped + "Strided" * (not self.packed)
        type_ = f"{kind}<{element_type(self.view.element)}, {height}, {width}>"
        rows, columns = (rows, columns)[::order]
        line = declare(text, type_, name, rows, columns, self.address(text))
        # A transposed float32 operand is laid out by 16 of K, so all of them are.
        by_16 = memory_of(self.view) == "L0A" and self.view.element is F32
        return line + f" {name}.SetKAligned(true);" * by_16


def cube_call(b: Builder, op: Op, chip: Chip) -> None:
    if op.name == MATMUL:
        return _product(b, op, chip)
    if op.name == "hivm.hir.vbrc":
        return _fill(b, op, chip)
    source = _Matrix(op["src"], chip, packed=tile.TOP_ROWS not in op.attrs)
    target = _Matrix(op["dst"], chip)
    if tile.custom_op(op) is tile.COPY_WINDOW:
        row, column, to_row, to_column, rows, columns = map(expr_of, op.group("src")[1:])
        source = replace(source, row=row, column=column)
        target = replace(target, row=to_row, column=to_column)
    else:
        rows, columns = shape_of(op["src" if path_of(op)[0] == "GM" else "dst"])
    if path_of(op) in (("GM", "L1"), ("L0C", "GM")):
        return _with_gm(b, op, source, target, rows, columns)
    if path_of(op) not in (("L1", "L0A"), ("L1", "L0B")):
        raise CompileError("the route `pto` has no transfer from {} to {}".format(*path_of(op)))
    text, flipped = Text(b), tile.TRANSPOSE in op.attrs
    lines = [
        source.tile(text, "l1", rows, columns, flipped),
        target.tile(text, "l0", *((columns, rows) if flipped else (rows, columns))),
        "TEXTRACT(l0, l1, 0, 0);",
    ]
    return emit_call(text, [rows, columns], lines)


def _with_gm(
    b: Builder, op: Op, source: _Matrix, target: _Matrix, rows: Index, columns: Index
) -> None:
    loads = memory_of(source.view) == "GM"
    in_gm, on_chip = (source, target) if loads else (target, source)
    text, stride = Text(b), placement_of(in_gm.view).strides[0]
    if loads:
        first, rows = rows_at_once(b, rows, columns, stride, _LONGEST_STRIDE["L1"])
        in_gm, on_chip = (replace(side, row=side.row + first) for side in (in_gm, on_chip))
    elif isinstance(stride, int) and rows != 1 and not 0 < stride <= _LONGEST_STRIDE["L0C"]:
        raise CompileError(f"a product cannot be stored in rows that are {stride:,} elements apart")
    name, type_ = memory_of(on_chip.view).lower(), element_type(in_gm.view.element)
    lines = [
        on_chip.tile(text, name, rows, columns),
        in_global_memory(text, type_, in_gm.address(text), rows, columns, stride),
        f"TLOAD({name}, global);" if loads else store(op, name),
    ]
    emit_call(text, [rows, columns], lines)


def _product(b: Builder, op: Op, chip: Chip) -> None:
    text, (m, k, n) = Text(b), (expr_of(op[side]) for side in "mkn")
    lines = [
        _Matrix(op["a"], chip).tile(text, "a", m, k),
        _Matrix(op["b"], chip).tile(text, "b", k, n),
        _Matrix(op["dst"], chip).tile(text, "c", m, n),
    ]
    first, later, fresh = "TMATMUL(c, a, b);", "TMATMUL_ACC(c, c, a, b);", constant_of(op["init"])
    if fresh is None:
        lines.append(f"if ({text(op['init'])}) {first} else {later}")
    else:
        lines.append(first if fresh else later)
    emit_call(text, [m, k, n], lines)


def _fill(b: Builder, op: Op, chip: Chip) -> None:
    text, matrix, element = Text(b), _Matrix(op["dst"], chip), op["dst"].element
    across, down, _, wide = largest(shape_of(op["dst"]))
    rows, columns, type_ = down * FRACTAL_ROWS, across * wide, stored_type(element)
    lines = [
        declare(text, f"L1<{type_}, {rows}, {columns}>", "l1", rows, columns, matrix.address(text)),
        f"TEXPANDS(l1, {type_}({to_stored(text(op['src']), element)}));",
    ]
    emit_call(text, [], lines)
