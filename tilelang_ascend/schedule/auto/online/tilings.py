"""Proposes tiles for a nest with a chain. The figures are rough, and only shortlist."""

from __future__ import annotations

import itertools

from ....ir.index import round_up
from ....target.chips import FRACTAL_ROWS, Chip
from ..footprint import Tiling
from ..nest import Chain, Loop, Nest, cube_loops, points
from .masks import visible_where

_ROWS, _KEYS = (16, 32, 64, 128, 256), (32, 64, 128, 256, 512)
_DEEPEST = 256  # of a step of a product that makes scores
_LEAST_SHARE = 1024  # keys that are worth a block of their own
_FILLING = 2  # steps that a pipeline takes to fill
_L2_BYTES, _CORE_BYTES = 2900, 190  # a cycle: for the chip, and for a block's three cores
_CUBE_BYTES = 8192  # multiply-adds a cycle, times the bytes of an operand
_SCORE_CYCLES, _SUM_CYCLES, _STEP_CYCLES = 0.08, 0.02, 350  # of the Vector cores


def _ceil(a: int, b: int) -> int:
    return -(-a // b)


def _blocks(nest: Nest, sizes: Tiling) -> int:
    tiled = [loop for loop in nest.loops if sizes[loop] > 1]
    count = points(loop for loop in nest.loops if loop not in tiled)
    for loop in tiled:
        count *= _ceil(loop.typical, sizes[loop])
    return count


def shares_of(nest: Nest, sizes: Tiling, cores: int) -> int:
    """Between how many blocks to divide the walk, so as to fill `cores`."""
    if not nest.chain or not all(isinstance(loop.extent, int) for loop in nest.all_loops):
        return 1
    if any(term.node.element.bits != 32 for term in (nest.chain.peak, *nest.chain.sums)):
        return 1  # the casts in its decay would hide the recurrence
    (keys,) = nest.chain.peak.over
    most = keys.typical // max(_LEAST_SHARE, 2 * sizes[keys])
    return max(min(cores // _blocks(nest, sizes), most), 1)


def chain_tilings(nest: Nest, chain: Chain, chip: Chip) -> list[Tiling]:
    row, column, keys = cube_loops(chain.product)
    base = dict.fromkeys(nest.all_loops, 1)
    base |= {column: max(int(column.most), 1)} if column else {}
    for product in chain.scores:
        if depth := cube_loops(product)[2]:
            base[depth] = depth.at_most(_DEEPEST)

    def choices(loop: Loop | None, sides: tuple[int, ...]) -> list[dict[Loop, int]]:
        if loop is None:
            return [{}]
        even = (_ceil(loop.typical, _ceil(loop.typical, side)) for side in sides)
        return [{loop: n} for n in sorted({loop.at_most(round_up(n, FRACTAL_ROWS)) for n in even})]

    pairs = itertools.product(choices(row, _ROWS), choices(keys, _KEYS))
    tilings = [base | rows | steps for rows, steps in pairs]
    return sorted(tilings, key=lambda sizes: _rank(nest, chain, sizes, chip))


def _rank(nest: Nest, chain: Chain, sizes: Tiling, chip: Chip) -> tuple[float, float]:
    """By how much it seems to overflow, and then its cycles."""
    m, d, n = (round_up(sizes[x] if x else 1, FRACTAL_ROWS) for x in cube_loops(chain.product))
    depth = sum(points(product.over) for product in chain.scores)
    width, direct = chain.product.inputs[1].node.element.bits // 8, ("L0C", "UB") in chip.paths
    # Direct paths keep two tiles of scores and of sums in UB. Otherwise it holds strips of them.
    in_ub = 4 * m * n + 7 * m * d if direct else 6 * m * d
    in_l1 = width * (m * depth + n * d + 2 * min(m, 128) * n + 2 * min(n, 128) * depth)
    overflow = max(in_ub / chip.capacity["UB"], in_l1 / chip.capacity["L1"], 1)
    shares, length = shares_of(nest, sizes, chip.cube_cores), chain.peak.over[0].typical
    blocks = _blocks(nest, sizes) * shares
    length = min((length + m) // 2, length) if visible_where(chain.peak.inputs[0]) else length
    moved = n * (depth + d) * width + (0 if direct else m * (n * (8 + 2 * width) + 8 * d))
    step = max(
        m * n * (depth + d) * width / _CUBE_BYTES,
        moved / min(_L2_BYTES / min(blocks, chip.cube_cores), _CORE_BYTES),
        m * (n * _SCORE_CYCLES + d * _SUM_CYCLES) + _STEP_CYCLES,
    )
    steps = _ceil(length, n * shares) + _FILLING
    return overflow, _ceil(blocks, chip.cube_cores) * steps * step
