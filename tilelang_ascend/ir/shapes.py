"""The run-time shape of a tensor or memref, and where a memref lies in its allocation."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import CompileError
from .core import Op, Value
from .index import Index, OpenSize, Shape, expr_of, open_sizes, product, upper
from .ops import VIEWS
from .text.formats import mixed
from .types import row_major


def index_list(op: Op, name: str) -> Shape:
    return tuple(expr_of(item) for item in mixed(op, name))


def kept_axes(op: Op) -> list[int]:
    """The axes of a slice's source that its result keeps; MLIR drops unit axes."""
    small = op["src"] if op.name == "tensor.insert_slice" else op.result
    sizes = [size if isinstance(size, int) else None for size in mixed(op, "sizes")]
    wanted, kept = list(small.shaped.shape), []
    for axis in reversed(range(len(sizes))):
        if wanted and (sizes[axis] == wanted[-1] or sizes[axis] != 1):
            wanted.pop()
            kept.append(axis)
    return kept[::-1]


def shape_of(value: Value) -> Shape:
    static = value.shaped.shape
    while None in static:
        source = _shape_source(value)
        if not isinstance(source, Value):
            return tuple(found if size is None else size for size, found in zip(static, source))
        value = source
        if None not in value.shaped.shape:  # a cast had hidden the sizes
            static = value.shaped.shape
    return tuple(size for size in static if size is not None)


def _shape_source(value: Value) -> Value | Shape:
    """The shape, or another value that has the same one."""
    op = value.op
    if op is None:
        loop = value.block.op
        position = value.block.args.index(value)
        if loop.name in ("scf.for", "scf.while"):
            return loop.group("inits")[position - (loop.name == "scf.for")]
        raise CompileError("the size of this argument is not known", loop.loc)
    position, name = op.results.index(value), op.name.partition(".")[2]
    if name in ("for", "while"):
        return op.group("inits")[position]
    if name == "if":
        return op.body.terminator.operands[position]
    if name in ("subview", "extract_slice"):
        sizes = index_list(op, "sizes")
        return tuple(sizes[axis] for axis in kept_axes(op))
    if name in ("reinterpret_cast", "expand_shape"):
        return index_list(op, "sizes" if name == "reinterpret_cast" else "output_shape")
    if name == "collapse_shape":
        sizes = shape_of(op["src"])
        return tuple(product(sizes[a] for a in axes) for axes in op.attrs["reassociation"])
    if op.group("dst"):
        return op.group("dst")[position]
    if op.group("sizes"):
        dynamic = iter(op.group("sizes"))
        return tuple(expr_of(next(dynamic)) if s is None else s for s in value.shaped.shape)
    return next(operand for operand in op.operands if operand.is_tensor or operand.is_memref)


class SizeIsOpen(CompileError):
    """What cannot be compiled while the sizes that `open_sizes` names are open, or unbounded."""

    open_sizes: tuple[str, ...] = ()

    @classmethod
    def of(cls, sizes: Iterable[OpenSize], message: str) -> SizeIsOpen:
        error = cls(message)
        error.open_sizes = tuple(size.name for size in sizes)
        return error


def _unbounded(size: Index) -> CompileError:
    sizes = [found for found in open_sizes(size) if found.most is None]
    if not sizes:
        return CompileError(
            "this tile's size is only known at run time and has no upper limit, so no memory can "
            "be set aside for it. Walk it with tile.steps, bound it with min() or an `if`, or "
            "make the size a tile.Const."
        )
    return SizeIsOpen.of(
        sizes,
        f"this tile's size follows {' and '.join(f'`{size.name}`' for size in sizes)}, which has "
        "no upper bound, so no memory can be set aside for it. Bound it, as in "
        f'tile.Size("{sizes[0].name}", max=4096), or walk the axis with tile.steps.',
    )


def largest(shape: Shape) -> tuple[int, ...]:
    """The most that each size can be."""
    sizes = [upper(size) for size in shape]
    if math.inf in sizes:
        raise _unbounded(shape[sizes.index(math.inf)])
    return tuple(max(int(size), 0) for size in sizes)


def root_of(memref: Value) -> Value:
    """The allocation or argument that `memref` is a view of."""
    while op := memref.defined_by(*VIEWS, "hivm.hir.bitcast"):
        memref = op["src"]
    return memref


@dataclass(frozen=True)
class Placement:
    """A view's first element and steps, in elements from the start of its root."""

    offset: Index
    strides: Shape


def placement_of(memref: Value) -> Placement:
    op = memref.defined_by(*VIEWS, "hivm.hir.bitcast")
    if op is None or op.name == "memref.view":
        strides = memref.memref.strided.strides
        known = tuple(stride for stride in strides if stride is not None)
        return Placement(0, known if None not in strides else row_major(shape_of(memref)))
    if op.name == "memref.reinterpret_cast":
        return Placement(index_list(op, "offsets")[0], index_list(op, "strides"))
    base = placement_of(op["src"])
    if op.name == "memref.subview":
        offset = base.offset + sum(a * b for a, b in zip(index_list(op, "offsets"), base.strides))
        steps = [a * b for a, b in zip(index_list(op, "strides"), base.strides)]
        return Placement(offset, tuple(steps[axis] for axis in kept_axes(op)))
    if op.name == "memref.collapse_shape":
        sizes = op["src"].shaped.shape
        groups = [[a for a in axes if sizes[a] != 1] or axes for axes in op.attrs["reassociation"]]
        return Placement(base.offset, tuple(base.strides[axes[-1]] for axes in groups))
    if op.name == "memref.expand_shape":
        shape = shape_of(memref)
        steps = [
            stride * inner
            for axes, stride in zip(op.attrs["reassociation"], base.strides)
            for inner in row_major(tuple(shape[axis] for axis in axes))
        ]
        return Placement(base.offset, tuple(steps) or (1,) * len(shape))
    return base


class Window(NamedTuple):
    """A box in `base`. `axes` are those of `base` that the view still has."""

    base: Value
    starts: tuple[Index, ...]
    sizes: Shape
    axes: list[int]


def window_of(view: Value) -> Window:
    """Folds a chain of subviews, as far back as their steps are 1."""
    chain: list[Op] = []
    while (op := view.defined_by("memref.subview")) and set(index_list(op, "strides")) <= {1}:
        chain.insert(0, op)
        view = op["src"]
    sizes = list(shape_of(view))
    starts: list[Index] = [0] * len(sizes)
    axes = list(range(len(sizes)))
    for op in chain:
        for axis, start, size in zip(axes, index_list(op, "offsets"), index_list(op, "sizes")):
            starts[axis], sizes[axis] = starts[axis] + start, size
        axes = [axes[kept] for kept in kept_axes(op)]
    return Window(view, tuple(starts), tuple(sizes), axes)
