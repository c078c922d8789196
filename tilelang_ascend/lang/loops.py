"""The language's loops. Each body is the eager meaning."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, overload

from ..errors import CompileError
from .dispatch import primitive
from .tiles import Integer, Span


def check_block(block: Any) -> int:
    if isinstance(block, bool) or not hasattr(block, "__index__") or block.__index__() < 1:
        raise CompileError(f"a block size must be a whole number from 1 up, not {block!r}")
    return int(block)


def grid_axes(extents: Any, blocks: Any) -> list[tuple[Any, int | None]]:
    """Each axis of a grid, as its extent and block size."""
    extents = extents if isinstance(extents, tuple | list) else (extents,)
    blocks = blocks if isinstance(blocks, tuple | list) else (blocks,) * len(extents)
    if len(blocks) != len(extents):
        raise CompileError(f"tile.grid got {len(extents)} extents but {len(blocks)} block sizes")
    return [(e, None if b is None else check_block(b)) for e, b in zip(extents, blocks)]


@overload
def grid(extents: Integer, blocks: int) -> Iterator[Span]: ...
@overload
def grid(extents: Integer, blocks: None = None) -> Iterator[int]: ...
@overload
def grid(extents: Sequence[Integer], blocks: int | Sequence[int]) -> Iterator[tuple[Span, ...]]: ...
@overload
def grid(
    extents: Sequence[Integer], blocks: Sequence[int | None] | None = None
) -> Iterator[tuple[Any, ...]]: ...
@primitive
def grid(extents: Any, blocks: Any = None) -> Iterator[Any]:
    """Parallel blocks: one span for each axis, or an integer where the block size is `None`.

    `extents` is one size, or a tuple of them, which yields tuples. `blocks` are constants.
    """
    axes = [range(e) if b is None else steps(e, b) for e, b in grid_axes(extents, blocks)]
    for point in itertools.product(*axes):
        yield point if isinstance(extents, tuple | list) else point[0]


@primitive
def steps(stop: Integer, block: int, start: Integer = 0) -> Iterator[Span]:
    """Spans of at most `block` positions that cover `start` to `stop`, in order."""
    stop, block = int(stop), check_block(block)
    for index, first in enumerate(range(int(start), stop, block)):
        yield Span(first, min(block, stop - first), index)


@primitive
def threads(span: Span | Integer) -> Iterator[int]:
    """Each position of a span (or below an integer) as an independent scalar iteration."""
    yield from range(span.start, span.stop) if isinstance(span, Span) else range(span)


@primitive
def vector_cores() -> Iterator[int]:
    """0 and 1: the body runs on both Vector cores of the block, each with its own UB."""
    yield from range(2)
