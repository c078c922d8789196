"""The `T.tile.*` operations that sort, or that address UB in 32-byte blocks and repeats."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from functools import partial
from typing import Any

from ....errors import CompileError
from ....ir.core import Value
from ....ir.index import Index, Shape, maximum, minimum, product
from ....ir.types import I1
from ....lang import dtypes
from ....target.chips import ROW_BYTES
from ....tracer import functions
from ....tracer.values import Tile, builder, integer
from .. import buffers
from ..buffers import Region, index, read, region, write
from ..elementwise import sort_descending, take
from ..state import Table

_BLOCKS = 8  # in one repeat
_SORTED_RUN = 32


def flat(given: Any, count: Index | None = None) -> Region:
    """`count` elements in a row from the origin of a region, or as many as it has."""
    origin = region(given)
    room = product(origin.store.dims)
    size = origin.count if count is None else count
    size = minimum(size, room - origin.offset if isinstance(origin.offset, int) else room)
    size = maximum(size, 0)
    return buffers.strided(origin, (size,), (1,))


def _skipping(given: Any, first: Index, dims: Shape, strides: Shape, dtype: Any = None) -> Region:
    origin = region(given)
    starts = (*origin.starts[:-1], origin.starts[-1] + first)
    return buffers.strided(replace(origin, starts=starts), dims, strides, dtype)


def _shaped(source: Region) -> Tile:
    return Tile(builder().reshape(read(source).value, source.sizes), source.store.element)


def _block(given: Any) -> int:
    return ROW_BYTES // region(given).store.element.itemsize


def _write_pairs(dst: Any, keys: Tile, positions: Tile, raw: bool = False) -> None:
    """Store (key, position) pairs; a `raw` position keeps its 32 bits, in a pair of 8 bytes."""
    count, size = product(keys.dims), region(dst).store.element.itemsize
    step = 8 // size if raw else 2
    write(_skipping(dst, 0, (count,), (step,)), keys.reshape(-1))
    second = _skipping(dst, step // 2, (count,), (2,), "int32" if raw else None)
    write(second, positions.reshape(-1))


def topk(dst: Any, src: Any, K: Any, actual_num: Any) -> None:
    keys = read(flat(src, index(actual_num)))
    count = integer(minimum(index(K), region(dst).count // 2))
    _write_pairs(dst, *(part[:count] for part in sort_descending(keys)))


def sort32(dst: Any, src0: Any, src1: Any) -> None:
    dims, strides = (region(src0).count // _SORTED_RUN, _SORTED_RUN), (_SORTED_RUN, 1)
    keys = _shaped(_skipping(src0, 0, dims, strides))
    positions = _shaped(_skipping(src1, 0, dims, strides, "int32"))
    ordered, order = sort_descending(keys)
    _write_pairs(dst, ordered, take(positions, order), raw=True)


def merge_sort(dst: Any, *sources: Any, **named: Any) -> None:
    runs = [region(source) for source in (*sources, *named.values()) if source is not None]
    total, dtype = sum(run.count for run in runs), runs[0].store.element
    joined, start = functions.full(integer(total), 0, dtype), 0
    for run in runs:
        joined[start : integer(start + run.count)] = read(flat(run))
        start += integer(run.count).__index__()
    ordered, order = sort_descending(joined[::2])
    _write_pairs(dst, ordered, take(joined[1::2], order))


def gather_mask(dst: Any, src: Any, src1Pattern: Any) -> None:
    """A pattern such as "P0101" is read from the right; a buffer lists positions."""
    if not isinstance(src1Pattern, str):
        target = flat(dst, region(src1Pattern).count)
        write(target, take(read(flat(src)), read(flat(src1Pattern, target.count))))
        return
    kept = [at for at, digit in enumerate(src1Pattern[:0:-1]) if digit == "1"]
    if len(src1Pattern) != 5 or kept not in ([0], [1], [2], [3], [0, 2], [1, 3], [0, 1, 2, 3]):
        raise CompileError(f"{src1Pattern!r} is not one of the built-in gather patterns")
    step = 4 // len(kept)
    target = flat(dst, region(src).count // step)
    write(target, read(_skipping(src, kept[0], (target.count,), (step,))))


def bits(mask: Any, dims: Shape, strides: Shape) -> Value:
    """A mask that is packed eight elements to a byte."""
    origin = region(mask)
    origin.store.note(buffers.READ, buffers.WRITTEN)
    offset = origin.offset * origin.store.element.itemsize * 8
    return builder().reinterpret(buffers.retyped(origin.store, I1), offset, dims, strides)


def gather_by_bits(
    dst: Any,
    src0: Any,
    src1Pattern: Any,
    reduceMode: bool,
    mask: Any,
    GatherMaskParams: Any,
    rsvdCnt: Any,
) -> None:
    """Pack the elements whose bit is set at the start of `dst`."""
    block_stride, repeat, repeat_stride, pattern_stride = buffers.indices(GatherMaskParams)
    width = index(mask) if reduceMode else _BLOCKS * _block(src0)
    data = _repeats(src0, repeat, width, block_stride, repeat_stride).reshape(-1)
    pattern = bits(src1Pattern, (repeat, width), (pattern_stride * ROW_BYTES * 8, 1))
    chosen = Tile(builder().read(pattern), dtypes.bool_).astype(dtypes.float32).reshape(-1)
    target = flat(dst, minimum(data.dims[0], index(chosen.sum().astype(dtypes.int32))))
    write(target, take(data, sort_descending(chosen)[1])[: integer(target.count)])


def _blocks_at(table: Any, offsets: Any, count: int) -> Any:
    """One row for each of `count` byte offsets: the block that starts there."""
    starts = read(flat(offsets, count)).reshape(-1, 1) // region(table).store.element.itemsize
    positions = starts + functions.arange(_block(table), None)
    return take(read(flat(table)), positions.reshape(-1)).reshape(count, -1)


def gatherb(
    dst: Any, src0: Any, offset: Any, repeat_time: int, dst_blk_stride: int, dst_rep_stride: int
) -> None:
    block = _block(dst)
    dims, strides = (
        (repeat_time, _BLOCKS, block),
        (dst_rep_stride * block, dst_blk_stride * block, 1),
    )
    found = _blocks_at(src0, offset, repeat_time * _BLOCKS)
    write(_skipping(dst, 0, dims, strides), found.reshape(dims))


def bilinear_interpolation(
    dst: Any,
    src0: Any,
    src0_offset: Any,
    src1: Any,
    mask: int,
    h_repeat: int,
    repeat_mode: bool,
    dst_blk_stride: int,
    v_r_offset: int,
    v_repeat: int,
) -> None:
    """Sum `h_repeat` gathered repeats, weighted by block or, without `repeat_mode`, as wholes."""
    block, weights = _block(dst), _BLOCKS if repeat_mode else 1
    rows = _blocks_at(src0, src0_offset, v_repeat * h_repeat * _BLOCKS)
    factors = read(flat(src1, v_repeat * h_repeat * weights))
    terms = rows.reshape(v_repeat, h_repeat, _BLOCKS, block)
    total = (terms * factors.reshape(v_repeat, h_repeat, weights, 1)).sum(1)
    dims = (v_repeat, _whole_blocks(mask, block), block)
    write(_skipping(dst, 0, dims, (v_r_offset, dst_blk_stride * block, 1)), total[:, : dims[1]])


def _whole_blocks(mask: int, block: int) -> int:
    if mask % block:
        raise CompileError(f"a mask of {mask} ends inside a block, which is not supported here")
    return mask // block


def fill_repeats(
    dst: Any, value: Any, mask: Any, repeatTimes: Any, dstBlockStride: int, dstRepeatStride: int
) -> None:
    """`mask` is a number of elements, or words with a bit for each element."""
    block, is_count = _block(dst), not isinstance(mask, tuple | list)
    word = 2**mask - 1 if is_count else sum(part << 64 * at for at, part in enumerate(mask))
    for run in re.finditer("1+", f"{word:b}"[::-1]):
        for start in range(run.start() // block * block, run.end(), block):
            first, end = max(start, run.start()), min(start + block, run.end())
            at = start * dstBlockStride + first - start
            dims = (index(repeatTimes), end - first)
            write(_skipping(dst, at, dims, (dstRepeatStride * block, 1)), buffers.scalar(value))


def brcb(
    dst: Any, src: Any, repeat_times: int, dst_blk_stride: int, dst_repeat_stride: int
) -> None:
    """Each element becomes one block."""
    block = _block(dst)
    dims = (repeat_times, _BLOCKS, block)
    numbers = read(flat(src, repeat_times * _BLOCKS)).reshape(repeat_times, _BLOCKS, 1)
    strides = (dst_repeat_stride * block, dst_blk_stride * block, 1)
    write(_skipping(dst, 0, dims, strides), functions.full(dims, numbers, None))


def _repeats(src: Any, repeat: Any, mask: Any, block_stride: Any, repeat_stride: Any) -> Tile:
    """The `mask` elements that each repeat reads, block by block."""
    block = _block(src)
    if block_stride == 1 and mask % block:
        return _shaped(_skipping(src, 0, (repeat, 1, mask), (repeat_stride * block, mask, 1)))
    dims = (repeat, math.ceil(mask / block), min(mask, block))
    return _shaped(_skipping(src, 0, dims, (repeat_stride * block, block_stride * block, 1)))


def block_reduce(
    kind: str,
    dst: Any,
    src: Any,
    repeat: int,
    mask: int,
    dstPepStride: int,
    srcBlkStride: int,
    srcRepStride: int,
) -> None:
    if mask > _block(src):
        _whole_blocks(mask, _block(src))
    found = functions.TABLE[kind](_repeats(src, repeat, mask, srcBlkStride, srcRepStride), 2, False)
    write(_skipping(dst, 0, found.dims, (dstPepStride * _BLOCKS, 1)), found)


def whole_reduce(
    kind: str,
    dst: Any,
    src: Any,
    mask: int,
    repeattimes: int,
    dstrepstride: int,
    srcblkstride: int,
    srcrepstride: int,
    ReduceOrder: str = "ORDER_VALUE_INDEX",
) -> None:
    rows = _repeats(src, repeattimes, mask, srcblkstride, srcrepstride).reshape(repeattimes, -1)
    parts = ["VALUE"] if kind == "sum" else ReduceOrder.replace("ONLY_", "").split("_")[1:]
    for at, part in enumerate(parts):
        raw = f"int{rows.dtype.itemsize * 8}" if part == "INDEX" else None
        target = _skipping(dst, at, (repeattimes,), (dstrepstride * len(parts),), raw)
        write(target, functions.TABLE[f"arg{kind}" if raw else kind](rows, 1, False))


def _sum_all(dst: Any, tile: Tile) -> None:
    write(flat(dst, 1), functions.astype(tile, dtypes.float32).sum())


def sum_rows(dst: Any, src: Any, sumParams: Any) -> None:
    outer, inner, used = buffers.indices(sumParams)
    write(flat(dst, outer), _shaped(_skipping(src, 0, (outer, used), (inner, 1))).sum(1))


_KINDS = ("sum", "max", "min")
TABLE: Table = {
    **{f"block_reduce_{kind}": partial(block_reduce, kind) for kind in _KINDS},
    **{f"wholereduce{kind}": partial(whole_reduce, kind) for kind in _KINDS},
    "sort": lambda dst, src, actual_num: topk(dst, src, actual_num, actual_num),
    "topk": topk,
    "sort32": sort32,
    "merge_sort": merge_sort,
    "gather_mask": gather_mask,
    "gathermask_experiment": gather_by_bits,
    "fill_experiment": fill_repeats,
    "bilinear_interpolation": bilinear_interpolation,
    "gatherb": gatherb,
    "brcb_experiment": brcb,
    "sum_experiment": sum_rows,
    "reduce_sum_experiment": lambda dst, src, count: _sum_all(dst, read(flat(src, index(count)))),
    "reduce_sum_mask_experiment": lambda dst, src, mask, repeatTime, srcRepStride: _sum_all(
        dst, _repeats(src, repeatTime, mask, 1, srcRepStride)
    ),
}
