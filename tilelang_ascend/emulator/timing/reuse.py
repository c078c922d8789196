"""How much of each instruction's GM traffic misses L2.

L2 starts empty and drops what was used longest ago. A tile is known by its first byte. It is still
there if the distinct bytes touched since its last use, on average, fit.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...ir.core import Op
from ...ir.numerics import Array
from ...target.launch import SECOND_VECTOR
from ..machine.log import Chunk
from ..machine.refs import Access, Ref
from .slices import loaded
from .survey import Branch, Leaf, Loop, Node, Survey, TooLarge

_MOST_POINTS = 2**17
_FEWEST_ITERATIONS = 12
_SPACE_BITS = 44

Misses = dict[tuple[Op, int], float]


class Touches(NamedTuple):
    """`share` is the part of the op's traffic that these are, where the rest only repeats them.

    Where only the start of a steady walk through memory was sampled, `walk` has its steps and their
    length in bytes.
    """

    op: Op
    space: int
    times: Array
    starts: Array
    sizes: Array
    core: int
    share: float = 1
    walk: tuple[int, float] | None = None


def sampled_touches(surveys: Sequence[Survey]) -> list[Touches]:
    """Where the nest is too large, inner loops are cut short and stand for their whole length."""
    limits: list[int] = []
    samplers = [replace(survey, limits=limits, most_points=_MOST_POINTS) for survey in surveys]
    while True:
        try:
            with np.errstate(all="ignore"):
                trees = [list(sampler.tree()) for sampler in samplers]
            break
        except TooLarge as excess:
            lengths = excess.shape[-2::-1]
            long = [depth for depth, length in enumerate(lengths) if length > _FEWEST_ITERATIONS]
            depth = long[-1] if long else int(np.argmax(lengths))
            fitting = lengths[depth] * _MOST_POINTS // math.prod(excess.shape)
            limits[depth] = max(fitting, _FEWEST_ITERATIONS if long else 1)
    launch = surveys[0].launch
    waves = np.arange(launch.blocks) // launch.resident
    return [found for pair in zip(samplers, trees) for found in _touches(*pair, waves, 1, ())]


def _touches(
    survey: Survey, nodes: Sequence[Node], time: Any, span: float, cut: tuple[Loop, ...]
) -> Iterator[Touches]:
    """The nodes run in order, in the `span` that follows `time`, inside the loops `cut` short."""
    parts = [1 if isinstance(node, Leaf) else 100 for node in nodes]
    for at, node in enumerate(nodes):
        length, before = span * parts[at] / sum(parts), span * sum(parts[:at]) / sum(parts)
        if isinstance(node, Branch):
            for side in node.sides:
                yield from _touches(survey, side, time + before, length, cut)
        elif isinstance(node, Loop):
            each = length / node.scope.shape[0]
            times = time + before + node.scope.counter() * each
            yield from _touches(survey, node.body, times, each, cut + (node,) * (node.share < 1))
        elif node.op.name.startswith(("hivm.", "memref.copy")) and not node.op.blocks:
            for value, ref in survey.inputs(node):
                in_gm = isinstance(ref, Ref) and isinstance(ref.space, int)
                if in_gm and not loaded(survey.slices.feeding([value], in_memory=True)):
                    yield _of_view(node, ref, time + before, cut, survey.core)


def _of_view(leaf: Leaf, ref: Ref, time: Any, cut: Sequence[Loop], core: int) -> Touches:
    """A loop that was cut short would have gone on to new tiles, or round the same ones again."""
    width, shape = ref.element.bits / 8, leaf.scope.shape
    starts, sizes, share = ref.base + ref.offset * width, math.prod(ref.sizes) * width, 1.0
    walk = None
    for loop in cut:
        along = np.moveaxis(leaf.scope.ranked(starts), -len(loop.scope.shape), 0)
        if len(along) > 1 and len(loop.scope.shape) == len(shape):
            walk = len(along), float(np.abs(np.diff(along, axis=0)).mean())
        if len(loop.scope.shape) <= 2:  # nothing comes after the outermost loop to reuse its tiles
            continue
        if len(along) == 1 or (along[:-1] == along[-1]).any(0).all():
            share *= loop.share
        else:
            sizes = sizes / loop.share
    reached = np.broadcast_to(leaf.scope.reached, shape)
    times, starts, sizes = (np.broadcast_to(x, shape)[reached] for x in (time, starts, sizes))
    return Touches(leaf.op, int(ref.space), times, starts, sizes, core, share, walk)


def logged_touches(log: Sequence[Chunk]) -> list[Touches]:
    found = []
    for number, chunk in enumerate(log):
        for at, event in enumerate(chunk.events):
            for x in (*event.ins, *event.outs) if event.instruction.transfer else ():
                if isinstance(x, Access) and isinstance(x.space, int):
                    columns = number + at / len(chunk.events), x.start, x.count * x.element.bits / 8
                    times, starts, sizes = (np.full(event.lanes.count, c) for c in columns)
                    op = event.instruction.op
                    found.append(Touches(op, x.space, times, starts, sizes, event.core))
    return found


def by_lines(touches: Sequence[Touches], line: int) -> list[Touches]:
    """The touches as they decide who waits for HBM.

    A miss brings a whole line, so the next reads of that line do not wait. But when a block's two
    Vector cores read the same bytes at once, both do.
    """
    return [
        found._replace(
            starts=found.starts // line * line + (found.core == SECOND_VECTOR),
            sizes=np.where(found.sizes > 0, np.maximum(found.sizes, line), 0),
            share=found.share * (_used_of_lines(*found.walk, line) if found.walk else 1),
        )
        for found in touches
    ]


def _used_of_lines(steps: int, stride: float, line: int) -> float:
    """A sample that stops within a line has paid for all of it."""
    lines = steps * min(stride, line) / line
    return lines / math.ceil(lines) if lines else 1


def miss_rates(
    touches: Sequence[Touches],
    sizes: Mapping[int, int],
    capacity: int,
    stores: Set[tuple[Op, int]] = frozenset(),
) -> Misses:
    """The share of bytes that come from HBM or go there, for each op and the argument it moves.

    An argument that is in `sizes`, and fits, is fetched at most once.
    """
    touches = [found for found in touches if found.sizes.any()]
    if not touches:
        return {}
    users = {user: at for at, user in enumerate(dict.fromkeys((t.op, t.space) for t in touches))}
    order = np.argsort(np.concatenate([t.times for t in touches]), kind="stable")
    who = np.concatenate([np.full(len(t.times), users[t.op, t.space]) for t in touches])[order]
    tiles = np.concatenate([t.starts.astype(np.int64) + (t.space << _SPACE_BITS) for t in touches])
    tiles, weights = tiles[order], np.maximum(np.concatenate([t.sizes for t in touches])[order], 0)
    clock, by_tile = np.cumsum(weights), np.argsort(tiles, kind="stable")
    idle = np.full(len(tiles), np.inf)  # bytes moved since the tile's last use
    again = np.flatnonzero(np.diff(tiles[by_tile]) == 0)
    idle[by_tile[again + 1]] = clock[by_tile[again + 1]] - clock[by_tile[again]]
    arrives = idle > _lifetime(idle, weights, capacity)
    missed = arrives.astype(np.float64)
    for space in {space for _, space in users if sizes.get(space, math.inf) <= capacity}:
        # Tiles that overlap each other are not all new.
        new = np.isinf(idle) & (tiles >> _SPACE_BITS == space)
        missed[new] = min(1, sizes[space] / max(weights[new].sum(), 1))
    is_store = np.array([user in stores for user in users])[who]
    # A tile that was read, and is then stored, must go back to HBM: once for each stay in L2.
    arrivals, stays = by_tile[arrives[by_tile]], np.cumsum(arrives[by_tile]) - 1
    dirty, firsts = np.unique(stays[is_store[by_tile]], return_index=True)
    missed[by_tile[is_store[by_tile]][firsts]] = missed[arrivals[dirty]]
    missed *= np.concatenate([np.full(len(t.times), t.share) for t in touches])[order]
    rates = np.bincount(who, weights * missed) / np.maximum(np.bincount(who, weights), 1)
    return dict(zip(users, rates.tolist()))


def _lifetime(idle: Array, weights: Array, capacity: int) -> float:
    """How many bytes pass, on average, before the distinct ones among them fill the cache."""
    total = float(weights.sum())
    low, high = float(capacity), max(total, capacity)
    while high > 1.01 * low:
        middle = math.sqrt(low * high)
        fits = (np.minimum(idle, middle) * weights).sum() <= capacity * total
        low, high = (middle, high) if fits else (low, middle)
    return high


def scattered_miss_rate(moved: float, size: int, capacity: int) -> float:
    """For addresses that come from data: as if they were spread evenly over the tensor."""
    return min(1, max(size / max(moved, 1), 1 - capacity / max(size, 1)))
