"""What one kernel cannot do, or cannot do well. Each rule raises the `Cut` that mends it."""

from __future__ import annotations

import math
from dataclasses import replace

from ...ir.index import typical
from ...target.chips import Chip
from .footprint import grid_loops, rows_fit, unit_loops
from .fuse import Cut
from .graph import (
    LONGEST_FUSED_SCAN,
    Node,
    worth_storing,
)
from .nest import Chain, Nest, Term, beneath, cube_loops, points

_WIDEST_PRODUCT = 256  # columns of one Cube tile
_CHEAP_PROLOGUE = 1 << 19  # element-ops that all cores repeat in less time than a launch takes
_THINNEST_TILE = 64  # below this the Cube waits for its operands
_LEAST_DEPTH = 1024  # of a share of a product
_WORTH_A_LAUNCH = 6000  # steps along the inner axis of a thin tile
_LEAST_SHARE = 4096  # elements that are worth a core of their own
_BURST = 64  # elements of a row below which a block's transfers are slow


def check_nest(nest: Nest, chip: Chip) -> None:
    """May rewrite a reduction or a product of the graph as the sum of partial results."""
    alone = len(nest.outputs) == 1
    if nest.chain:
        return _check_chain(nest, nest.chain)
    if alone:
        _check_depth(nest, chip)
    _check_products(nest)
    return _check_reductions(nest, chip, may_share=alone)


def _check_chain(nest: Nest, chain: Chain) -> None:
    product, scores = chain.product, chain.scores
    for other in nest.find("matmul"):
        if other is not product and other not in scores:
            raise Cut(other.node, "two products want different tiles")
    follows = [term for term in nest.find("reduce", "scan") if not term.chain]
    if {*nest.loops} != {*product.loops} or any(x.over != product.columns for x in follows):
        raise Cut(product.node, "its user needs more than one of its tiles at a time")
    for each in (*scores, product):
        _check_prologues(each, sides=(1,))  # a left operand is computed once for all steps


def _check_products(nest: Nest) -> None:
    products = nest.find("matmul")
    for product in reversed(products):
        _check_prologues(product)
    across = {loop for term in nest.find("reduce", "scan") for loop in term.over}
    for product in products:
        row, column, _ = cube_loops(product)
        narrow = {column} if column and column.most <= _WIDEST_PRODUCT else set()
        if not {*nest.loops} <= {*product.loops}:
            reason = "its user broadcasts it, so the product would be repeated"
        elif not across | ({*product.loops} - {*nest.loops}) <= narrow:
            reason = "a reduction follows, over more than one Cube tile holds"
        elif (row, column) != cube_loops(products[0])[:2]:
            reason = "two products want different tiles"
        else:
            continue
        raise Cut(product.node, reason)


def _check_depth(nest: Nest, chip: Chip) -> None:
    """A small result of a long contraction is summed from the shares of many cores."""
    for term in (term for term in nest.find("matmul") if not term.share and not term.inputs[2:]):
        sides = [loop for loop in cube_loops(term)[:2] if loop]
        tiles = points(term.loops) // points(sides)
        thin, square = (
            tiles * math.prod(-(-loop.typical // size) for loop in sides)
            for size in (_THINNEST_TILE, 2 * _THINNEST_TILE)
        )
        depth = max((loop.typical for loop in term.over), default=1)
        shares = min(chip.cube_cores // square, depth // _LEAST_DEPTH)
        # Without shares there would be thinner tiles, each of which has less to load.
        speed_up = shares * math.sqrt(square / thin)
        saved = depth * (1 - 1 / speed_up) if shares > 1 else 0
        if saved >= _WORTH_A_LAUNCH and term.node.element.bits == 32:
            reason = f"the result has too few tiles, so {shares} cores divide the inner axis"
            raise Cut(_share_out(term.node, shares), reason)


def _check_reductions(nest: Nest, chip: Chip, may_share: bool) -> None:
    results = [output.store.value for output in nest.outputs]
    for scan in nest.find("scan"):
        alone = results == [scan.node] and scan is nest.outputs[0].term
        if scan.over[0].most > LONGEST_FUSED_SCAN and not alone:
            raise Cut(scan.node, "the scan is too long for one tile")
    reductions = [term for term in nest.find("reduce") if not finishes(term.node)]
    if not reductions or nest.find("matmul") or rows_fit(nest, chip):
        return
    grid, unit = grid_loops(nest), unit_loops(nest)
    blocks = math.prod(-(-loop.typical // (_BURST if loop in unit else 1)) for loop in grid)
    if 2 * blocks > chip.vector_cores:
        return
    reason = f"its rows do not fit UB, and whole rows would keep only {blocks} core"
    reason += "s" * (blocks > 1) + " busy"
    inner = [term for term in reductions if term.node not in results]
    spread = [term for term in inner if not {*nest.loops} <= {*term.loops}]
    term = (spread or inner or reductions)[0]
    if term.node.kind == "partial":
        return
    wide = math.prod(-(-loop.typical // (_BURST if loop in unit else 1)) for loop in term.loops)
    work = points(term.loops + term.over) // _LEAST_SHARE
    longest = max(loop.typical for loop in term.over)
    shares = min(chip.vector_cores // wide, work // wide, longest)
    if shares > 1 and may_share:
        raise Cut(_share_out(term.node, shares), reason)
    if term.node not in results or not may_share:
        raise Cut(term.node, reason)


def finishes(node: Node) -> bool:
    return node.kind == "reduce" and node.inputs[0].kind == "partial"


def _share_out(node: Node, shares: int) -> Node:
    """Make a reduction finish the partial results of many cores, and return those."""
    shape, position = (shares, *node.shape), node.position - 0.5
    partial = replace(node, kind="partial", shape=shape, position=position)
    partial.label = f"partial {node.label}"
    combiner = node.detail[0] if node.kind == "reduce" else "add"
    node.label = node.label if node.kind == "reduce" else "sum"
    node.kind, node.inputs, node.detail = "reduce", [partial], (combiner, (0,))
    return partial


def _check_prologues(product: Term, sides: tuple[int, ...] = (0, 1)) -> None:
    row, column, depth = cube_loops(product)
    for side in sides:
        node, term, across = product.node.inputs[side], product.inputs[side], (column, row)[side]
        ops = sum(other.kind == "map" for other in beneath(term))
        others = [loop for loop in product.loops if loop not in term.loops and loop is not across]
        repeats = points(others) * -(-(across.typical if across else 1) // _WIDEST_PRODUCT)
        if ops and points(term.loops) * (ops + 2) * (repeats - 1) > _CHEAP_PROLOGUE:
            raise Cut(worth_storing(node), f"the product's tiles would compute it {repeats} times")
        if len(product.over) > 1 and depth and depth.typical < 16 and _is_scattered(term, product):
            raise Cut(node, "the product's inner axis is scattered in memory")


def _is_scattered(term: Term, product: Term) -> bool:
    steps = [(term.form.step(loop), loop.extent) for loop in product.over]
    steps.sort(key=lambda pair: (typical(pair[0]), typical(pair[1])))
    return any(a * extent != b for (a, extent), (b, _) in zip(steps, steps[1:]))
