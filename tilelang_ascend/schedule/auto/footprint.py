"""Which loops of a nest may go to the grid, and how much UB a tiling needs."""

from __future__ import annotations

import math
from collections.abc import Mapping

from ...ir import abi
from ...ir.index import Index, ceil_div, maximum, minimum, product, round_up, typical
from ...target.chips import FRACTAL_ROWS, ROW_BYTES, Chip
from .nest import Loop, Loops, Nest, Term, points

Tiling = Mapping[Loop, int]

_CHEAP_REDUCTION = 4096  # elements that each block may as well reduce for itself


def grid_loops(nest: Nest) -> Loops:
    """The loops whose tiles need nothing from each other, and repeat no costly reduction."""
    inner: set[Loop] = set()
    for term in nest.find("reduce", "scan"):
        inner |= {*term.over}
        finishes = term.node.inputs[0].kind == "partial"
        if not finishes and points({*term.loops, *term.over}) > _CHEAP_REDUCTION:
            inner |= {*nest.loops} - {*term.loops}
    return tuple(loop for loop in nest.loops if loop not in inner)


def reused_loops(nest: Nest) -> list[Loop]:
    """Loops that are walked more than once."""
    reductions = [term for term in nest.find("reduce") if not term.chain]
    walks = [*nest.loops, *(loop for term in reductions for loop in term.over)]
    return [loop for loop in nest.all_loops if walks.count(loop) > 1]


def strip(nest: Nest, sizes: Tiling, cores: int) -> dict[Loop, int]:
    """A grid loop along which a block takes several tiles, so as to repeat a reduction less."""
    counts = {loop: -(-loop.typical // sizes[loop]) for loop in grid_loops(nest)}
    repeats = [x for x in counts if any(x not in term.loops for term in nest.find("reduce"))]
    loop = max(repeats, key=counts.__getitem__, default=None)
    if loop is None or nest.find("matmul", "scan") or len(nest.outputs) > 1:
        return {}
    strips = max(cores // (math.prod(counts.values()) // counts[loop]), 1)
    return {loop: sizes[loop] * -(-counts[loop] // strips)} if counts[loop] > strips else {}


def shortened(nest: Nest, lengths: Tiling, cores: int) -> dict[Loop, Index]:
    """A length for the outermost open tile, which each launch works out, so that its blocks come to
    whole rounds of the cores. The buffers stay as long as `lengths` says."""
    grid, products = grid_loops(nest), nest.find("matmul")
    walked = [x for x in grid if not isinstance(x.extent, int) and lengths[x] > 1]
    along = unit_loops(nest)
    loop = min(walked, key=lambda loop: loop in along, default=None)
    unit = FRACTAL_ROWS if products else 32 if loop in along else 1
    if loop is None or lengths[loop] <= unit:
        return {}
    cores //= abi.SUB_BLOCKS if products else 1
    others = product(ceil_div(x.extent, lengths[x]) for x in grid if x is not loop)
    rounds = ceil_div(others * ceil_div(loop.extent, lengths[loop]), cores)
    tiles = maximum(rounds * cores // maximum(others, 1), 1)
    units = (maximum(loop.extent, 1) - 1) // (tiles * unit) + 1
    return {loop: minimum(units * unit, lengths[loop])}


def single_loops(nest: Nest) -> set[Loop]:
    """Loops that are taken one point at a time: those that count shares of a reduction."""
    return {loop for term in nest.terms for loop in term.share}


def share_length(reduction: Term) -> tuple[Loop, Index]:
    """The loop that a partial reduction divides between cores, and the length of a share."""
    loop = max(reduction.over, key=lambda loop: loop.typical)
    shares = points(reduction.share)
    unit = 64 if -(-loop.typical // shares) >= 512 else 1
    return loop, ceil_div(loop.extent, shares * unit) * unit


def unit_loops(nest: Nest) -> list[Loop]:
    """The loops that run along memory in the largest transfers."""
    forms = [term.form for term in nest.reads] + [output.form for output in nest.outputs]
    most = max(points(form.loops) for form in forms)
    large = [form for form in forms if form.steps and 4 * points(form.loops) > most]
    return list(
        dict.fromkeys(min(form.steps, key=lambda step: typical(step[1]))[0] for form in large)
    )


def tile_bytes(term: Term, sizes: Tiling, unit: list[Loop]) -> int:
    loops = sorted(term.loops, key=lambda loop: loop in unit)
    *outer, last = [sizes[loop] for loop in loops if sizes[loop] > 1] or [1]
    return math.prod(outer) * round_up(last * max(term.node.element.bits // 8, 1), ROW_BYTES)


def ub_bytes(nest: Nest, sizes: Tiling) -> tuple[int, int]:
    """The most that is live at once, and what second slots for the transfers would add."""
    unit = unit_loops(nest)
    last = {source: term for term in nest.terms for source in term.inputs}
    stored = {output.term for output in nest.outputs}
    direct = {t for p in nest.find("matmul") for t in p.inputs if t.kind == "load"}
    direct |= {t for t in nest.find("matmul") if t not in last}
    size = {
        term: 0 if term in direct or term.kind == "scalar" else tile_bytes(term, sizes, unit)
        for term in nest.terms
    }
    live = peak = 0
    for term in nest.terms:
        dying = [size[s] for s in {*term.inputs} if last[s] is term and s not in stored]
        reuses = term.kind == "map" and size[term] in dying
        peak = max(peak, live + (0 if reuses else size[term]))
        live += size[term] - sum(dying)
    moved = [term for term in nest.terms if term.buffer or term in stored or term.kind == "matmul"]
    halves = 2 if nest.find("matmul") else 1  # a Cube core has two Vector cores
    return peak // halves, sum(size[term] for term in moved) // halves


def rows_fit(nest: Nest, chip: Chip) -> bool:
    """Whether one block can hold all that it reduces, so that nothing is loaded twice."""
    grid, unit = grid_loops(nest), unit_loops(nest)
    sizes = {
        loop: loop.at_most(8 if loop in unit else 1) if loop in grid else loop.typical
        for loop in nest.all_loops
    }
    return ub_bytes(nest, sizes)[0] <= chip.capacity["UB"]
