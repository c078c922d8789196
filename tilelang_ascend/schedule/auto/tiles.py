"""Proposes tile sizes for a nest, the most promising first.

The figures here are rough, and only shortlist: the time model picks among the best few, and the
memory planner has the last word on what fits.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from ...ir.index import round_up, typical
from ...target.chips import FRACTAL_ROWS, Chip
from .footprint import (
    Tiling,
    grid_loops,
    reused_loops,
    share_length,
    single_loops,
    ub_bytes,
    unit_loops,
)
from .graph import RUNNING
from .nest import Form, Loop, Nest, Term, cube_loops, points
from .online.tilings import chain_tilings

_CORE_BYTES = 40  # a cycle, between GM and one core
_CHIP_BYTES = 900  # a cycle, between GM and all cores
_ROW_COST = 128  # bytes that a transfer could have moved in the time a new row takes
_TRANSFER_CYCLES = 150
_OP_CYCLES = 30
_VECTOR_BYTES = 256  # a cycle
_CUBE_BYTES = 8192  # multiply-adds a cycle, times the bytes of an operand
_USABLE = 0.8  # of UB, since the count of live bytes leaves out temporaries
_CUBE_SIDES = (16, 32, 64, 128, 256)


def _ceil(a: int, b: int) -> int:
    return -(-a // b)


def tilings(nest: Nest, chip: Chip) -> list[Tiling]:
    """Tilings that hold whole rows come before those that load them again."""
    if nest.chain:
        return chain_tilings(nest, nest.chain, chip)
    grid, room = grid_loops(nest), chip.capacity["UB"]
    if chip.register_bytes and nest.find("matmul"):
        room *= 2  # an epilogue's temporaries stay in registers
    proposed = _cube_tilings(nest, chip) if nest.find("matmul") else _vector_tilings(nest, chip)
    unique = list({tuple(s[loop] for loop in nest.all_loops): s for s in proposed}.values())
    reused = reused_loops(nest)

    def rank(sizes: Tiling) -> tuple[float, bool, float]:
        walks = any(sizes[loop] < loop.typical for loop in reused if loop not in grid)
        return max(ub_bytes(nest, sizes)[0], room), walks, _cycles(nest, sizes, chip)

    # Tilings that differ only in depth are near rivals, so the best of each kind go first.
    ranked, sides = sorted(unique, key=rank), nest.loops if nest.find("matmul") else nest.all_loops
    kinds = [tuple(sizes[loop] for loop in sides) for sizes in ranked]
    order = sorted(range(len(ranked)), key=lambda at: kinds.index(kinds[at]) < at)
    return [ranked[at] for at in order]


def reloads(nest: Nest, sizes: Tiling) -> bool:
    return any(sizes[loop] < loop.typical for loop in reused_loops(nest))


def _whole_loops(nest: Nest) -> list[Loop]:
    """Only a running sum or product that is stored as it is can be carried from tile to tile."""
    alone = nest.outputs[0].term if len(nest.outputs) == 1 else None
    return [
        loop
        for term in nest.find("scan")
        if term is not alone or term.node.detail[0] not in RUNNING
        for loop in term.over
    ]


def _all_of(loop: Loop) -> int:
    """The tile that holds a loop whole: at all its sizes, or else at the usual ones."""
    if loop.most == math.inf:
        return round_up(loop.typical, 32)
    return int(loop.most if isinstance(loop.extent, int) else max(loop.most, 2))


def _vector_tilings(nest: Nest, chip: Chip) -> Iterator[Tiling]:
    grid, unit, single = grid_loops(nest), unit_loops(nest), single_loops(nest)
    forms = [term.form for term in nest.reads] + [output.form for output in nest.outputs]
    widest = max(forms, key=lambda form: points(form.loops))
    free = [loop for loop in reversed(nest.all_loops) if loop not in single]
    along_memory = sorted(free, key=lambda loop: typical(widest.step(loop)) or math.inf)
    inner = [loop for loop in free if loop not in grid]
    limits = [base << shift for shift in range(14, 3, -1) for base in (4, 3)]
    bursts = (
        (8, 64, 256, 1) if _whole_loops(nest) else (8, 64, 256)
    )  # a whole row may leave no room
    for whole, burst, limit in itertools.product((inner, _whole_loops(nest)), bursts, limits):
        sizes = dict.fromkeys(nest.all_loops, 1)
        sizes |= {loop: loop.at_most(burst) for loop in unit if loop not in single}
        sizes |= {loop: _all_of(loop) for loop in whole}
        for loop in along_memory:
            if loop not in whole and (burst <= 8 or loop not in unit or loop not in grid):
                _grow(nest, sizes, loop, limit, loop in unit)
        for loop in (loop for loop in along_memory if loop not in whole and burst <= 8):
            _grow(nest, sizes, loop, limit, loop in unit)
        yield _balanced(
            sizes, [x for x in along_memory if x in grid], unit, chip.vector_cores, nest
        )


def _grow(nest: Nest, sizes: dict[Loop, int], loop: Loop, limit: int, is_unit: bool) -> None:
    """Make a loop's tile as long as it can be while no tile has more than `limit` elements."""
    tiles = {nest.loops, *(term.loops for term in nest.terms)}
    others = max(
        (math.prod(sizes[x] for x in tile if x is not loop) for tile in tiles if loop in tile),
        default=1,
    )
    most = max(limit // others, sizes[loop])
    shares = dict(share_length(term) for term in nest.terms if term.share)
    extent = max(typical(shares.get(loop, loop.extent)), 1)
    even = _ceil(extent, _ceil(extent, most))
    sizes[loop] = loop.at_most(round_up(even, 32 if is_unit and even > 32 else 1))


def _balanced(
    sizes: dict[Loop, int], grid: list[Loop], unit: list[Loop], cores: int, nest: Nest
) -> Tiling:
    """Shrink the outermost tile until the blocks come to whole rounds of the cores."""
    loop = next((loop for loop in reversed(grid) if sizes[loop] > 1), None)
    if loop and isinstance(loop.extent, int) and (count := blocks(nest, sizes)) > cores // 2:
        others = count // _ceil(loop.typical, sizes[loop])
        size = _ceil(loop.typical, max(round_up(count, cores) // others, 1))
        sizes[loop] = min(round_up(size, 32 if loop in unit else 1), sizes[loop])
    return sizes


def _cube_tilings(nest: Nest, chip: Chip) -> Iterator[Tiling]:
    products, grid = nest.find("matmul"), grid_loops(nest)
    row, column, _ = cube_loops(products[0])
    width = max(1, *(product.inputs[0].node.element.bits // 8 for product in products))

    def choices(loop: Loop | None) -> list[int]:
        if loop is None or loop not in grid:
            return [_all_of(loop) if loop else 1]
        even = (_ceil(loop.typical, _ceil(loop.typical, side)) for side in _CUBE_SIDES)
        return sorted({loop.at_most(round_up(size, FRACTAL_ROWS)) for size in even})

    for m, n, most in itertools.product(choices(row), choices(column), (1024, 256, 64)):
        tall, wide = round_up(m, FRACTAL_ROWS), round_up(n, FRACTAL_ROWS)
        if tall * wide * 4 * len(products) > chip.capacity["L0C"] and m > FRACTAL_ROWS:
            continue
        room = chip.capacity["L1"] // (2 * len(products) * (tall + wide) * width)
        deepest = min(most, max(1 << max(room, 1).bit_length() - 1, 32))
        sizes = dict.fromkeys(nest.all_loops, 1)
        sizes |= {loop: size for loop, size in ((row, m), (column, n)) if loop}
        for product in products:
            if depth := cube_loops(product)[2]:
                sizes[depth] = depth.at_most(deepest)
        yield sizes


def blocks(nest: Nest, sizes: Tiling) -> int:
    return math.prod(_ceil(loop.typical, sizes[loop]) for loop in grid_loops(nest))


def _cycles(nest: Nest, sizes: Tiling, chip: Chip) -> float:
    grid, products, count = grid_loops(nest), nest.find("matmul"), blocks(nest, sizes)
    cores = chip.cube_cores if products else chip.vector_cores
    shares = points(single_loops(nest))

    def trips(loops: tuple[Loop, ...]) -> float:
        inner = math.prod(_ceil(x.typical, sizes[x]) for x in loops if x not in grid)
        return max(inner / shares, 1)

    def transfer(form: Form, term: Term) -> tuple[float, float]:
        """The cycles and the bytes of one block."""
        tile, width = math.prod(sizes[x] for x in form.loops), max(term.node.element.bits // 8, 1)
        row = next((sizes[loop] for loop, step in form.steps if step == 1), 1)
        moved = tile * width + tile // row * _ROW_COST
        times = trips(form.loops)
        return times * (_TRANSFER_CYCLES + moved / _CORE_BYTES), times * tile * width

    loads = [transfer(term.form, term) for term in nest.reads]
    stores = [transfer(output.form, output.term) for output in nest.outputs]
    vector = cube = 0.0
    for term in nest.find("map", "reduce", "scan", "gather"):
        loops = tuple({*term.loops, *term.over})
        work = math.prod(sizes[loop] for loop in loops) * 4 / _VECTOR_BYTES
        vector += trips(loops) * (_OP_CYCLES + work)
    for term in products:
        tiled = [loop for loop in cube_loops(term) if loop]
        work = math.prod(round_up(sizes[loop], FRACTAL_ROWS) for loop in tiled)
        work *= FRACTAL_ROWS ** (3 - len(tiled)) * term.inputs[0].node.element.bits // 8
        cube += trips(term.over) * (_OP_CYCLES + work / _CUBE_BYTES)
    pipes = [sum(time for time, _ in loads), sum(time for time, _ in stores), vector, cube]
    rounds, steps = _ceil(count, cores), max(trips(term.loops) for term in nest.terms)
    overlaps = bool(products) or sum(ub_bytes(nest, sizes)) <= _USABLE * chip.capacity["UB"]
    busy = max(pipes) if overlaps else sum(pipes)
    shared = (
        count * sum(moved for _, moved in loads + stores) / _CHIP_BYTES / (4 if products else 1)
    )
    return max(rounds * busy, shared) + (sum(pipes) - busy) / steps
