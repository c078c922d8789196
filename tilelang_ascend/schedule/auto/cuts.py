"""Cuts a graph into kernels.

Each store starts as a kernel that fuses all it needs. Where that would repeat costly work, idle
most cores or overwrite what is still to be read, a node goes to GM and becomes a store itself.
Neighbouring kernels that share work are then joined.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ...ir.types import I1, I8
from ...target.chips import Chip
from .footprint import grid_loops
from .fuse import Cut, fuse
from .graph import (
    COSTLY,
    Buffer,
    Graph,
    Node,
    Store,
    Window,
    dense,
    reachable,
    under_views,
)
from .limits import check_nest, finishes
from .nest import Nest, Term
from .online.chains import links_of_chains

_JUST_AFTER = 0.01  # positions of stores are multiples of a quarter


@dataclass
class Plan:
    """`reasons` says, for each intermediate, what it holds and why it is in GM."""

    nests: list[Nest]
    reasons: dict[Buffer, tuple[Node, str]]


def cut_graph(graph: Graph, chip: Chip) -> Plan:
    return _Cutter(graph, chip).plan()


class _Cutter:
    def __init__(self, graph: Graph, chip: Chip) -> None:
        self.chip, self.given = chip, graph.stores
        self.cuts: dict[Node, Store] = {}
        self.reasons: dict[Buffer, tuple[Node, str]] = {}
        self.users: dict[Node, list[Node]] = {}
        for node in reachable([store.value for store in graph.stores]):
            for source in dict.fromkeys(node.inputs):
                self.users.setdefault(source, []).append(node)
        last = {store.window.buffer: store for store in graph.stores}
        # A computed value that stays in an output can be read back from there.
        self.homes = {
            store.value: store
            for store in reversed(last.values())
            if not store.atomic and under_views(store.value).kind in ("map", *COSTLY)
        }

    def plan(self) -> Plan:
        # Going forwards, each cut is judged with the graph before it already in pieces.
        anchors = [node for node in self.users if node.kind in ("matmul", "reduce")]
        links = links_of_chains(
            [*anchors, *(s.value for s in self.given if s.value.kind in COSTLY)]
        )
        anchors = [node for node in anchors if node not in links]
        for node in sorted(anchors, key=lambda node: node.position):
            while node not in self.cuts and not self.attempt(_into_scratch(node)):
                pass
        while True:
            count = len(self.cuts)
            nests = self.separate()
            if len(self.cuts) > count:
                continue
            nests = self.joined(nests)
            for cut in self.conflicts(nests):
                self.cut(cut)
            if len(self.cuts) == count:
                return Plan(nests, self.reasons)

    def cut(self, cut: Cut) -> None:
        node = cut.node
        if node not in self.cuts:
            self.cuts[node] = _into_scratch(node)
            self.reasons[self.cuts[node].window.buffer] = node, cut.reason

    def attempt(self, store: Store) -> Nest | None:
        """The store's nest; or else make the cut that it needs first."""
        try:
            return self.fuse([store])
        except Cut as cut:
            later = self.after_epilogue(cut.node) if cut.node.kind == "matmul" else cut.node
            if later.position < store.value.position and later not in self.cuts:
                cut.node = later
            assert cut.node not in self.cuts, f"{cut.node.label} is cut twice: {cut.reason}"
            self.cut(cut)
            return None

    def fuse(self, stores: Sequence[Store]) -> Nest:
        start = min(store.position for store in stores)

        def lookup(node: Node) -> tuple[Window, float] | None:
            for store in (self.cuts.get(node), self.homes.get(node)):
                if store and store not in stores and store.position < start:
                    return store.window, store.position + _JUST_AFTER
            if node.kind != "load":
                return None
            writes = [s.position for s in self.given if s.window.buffer is node.detail.buffer]
            latest = max((at for at in writes if at < node.position), default=-1)
            return node.detail, latest + _JUST_AFTER

        nest = fuse(stores, lookup)
        check_nest(nest, self.chip)
        return nest

    def separate(self) -> list[Nest]:
        """A nest for each store, the last first, cutting wherever one asks for it."""
        nests: dict[Store, Nest] = {}
        while True:
            read = {term.buffer for nest in nests.values() for term in nest.reads}
            needed = self.given + [s for s in self.cuts.values() if s.window.buffer in read]
            pending = [store for store in needed if store not in nests]
            if not pending:
                return [nests[store] for store in sorted(nests, key=lambda store: store.position)]
            store = max(pending, key=lambda store: store.position)
            if nest := self.attempt(store):
                nests[store] = nest

    def joined(self, nests: list[Nest]) -> list[Nest]:
        result: list[Nest] = []
        for nest in nests:
            while result and (both := self.join(result[-1], nest)):
                nest = both
                result.pop()
            result.append(nest)
        read = {term.buffer for nest in result for term in nest.reads}
        for nest in result:
            nest.outputs = [
                output
                for output in nest.outputs
                if output.store in self.given or output.store.window.buffer in read
            ]
        return [nest for nest in result if nest.outputs]

    def join(self, first: Nest, second: Nest) -> Nest | None:
        stores = [output.store for output in first.outputs + second.outputs]
        if len({store.window.buffer for store in stores}) < len(stores):
            return None
        partials = {store.window.buffer for store in stores if store.value.kind == "partial"}
        if not {*first.buffers} & {*second.buffers} - partials:
            return None
        if any(term.buffer in partials for term in second.reads):
            return None
        try:
            both = self.fuse(stores)
        except Cut:
            return None
        grid, whole = {*grid_loops(both)}, {*both.loops}
        once = all({*output.form.loops} in (grid, whole) for output in both.outputs)
        saves = len(both.reads) < len(first.reads) + len(second.reads)
        apart = len(first.find("matmul")) + len(second.find("matmul"))
        alike = not apart or all({*output.form.loops} == whole for output in both.outputs)
        rival = first.find("matmul") and second.find("matmul") and len(both.find("matmul")) == apart
        safe = not any(self.overwritten(term, both) for term in both.reads)
        return both if once and saves and alike and safe and not rival else None

    def overwritten(self, read: Term, nest: Nest) -> bool:
        """Whether `read` would see other data in `nest` than it sees in the program."""
        own = {output.store: output for output in nest.outputs}
        start = min(store.position for store in own)
        for store in [*self.given, *self.cuts.values()]:
            if store.window.buffer is not read.buffer:
                continue
            if store in own:
                in_place = read.kind == "load" and read.form == own[store].form
                if not in_place or store.position < read.as_of:
                    return True
            elif read.as_of < store.position < start:
                return True
        return False

    def conflicts(self, nests: list[Nest]) -> list[Cut]:
        """What only shows between kernels: work that is done twice, and data that is gone."""
        counts = Counter(term.node for nest in nests for term in nest.find(*COSTLY))
        shared = [
            Cut(self.after_epilogue(node), "several kernels need it")
            for node, count in counts.items()
            if count > 1 and not finishes(node)
        ]
        stale = [
            Cut(
                term.node.inputs[0] if term.kind == "gather" else term.node,
                "it is overwritten before all of it has been used",
            )
            for nest in nests
            for term in nest.reads
            if self.overwritten(term, nest)
        ]
        return [cut for cut in shared if cut.node not in self.cuts] or stale

    def after_epilogue(self, node: Node) -> Node:
        """The end of the elementwise chain that `node` alone feeds, while it gets no wider."""
        best = node
        while node not in self.homes and len(users := self.users.get(node, [])) == 1:
            node = users[0]
            if node.kind not in ("map", "reshape") or node in self.cuts:
                break
            if node.kind == "map" and node.element.bits <= best.element.bits:
                best = node
        return best


def _into_scratch(node: Node) -> Store:
    buffer = Buffer("", I8 if node.element is I1 else node.element, node.size)
    window = Window(buffer, 0, node.shape, dense(node.shape))
    return Store(node, window, node.loc, node.position + 0.25)
