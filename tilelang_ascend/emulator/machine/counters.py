"""The counters behind cross-core flags."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from ...ir.numerics import Array
from ...target.launch import CUBE, SECOND_VECTOR, VECTOR
from .log import Event


def parties(mode: str, core: int, cores: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """The cores of a block that must all set a flag, and those whose counters then go up."""
    vectors = [index for index in (VECTOR, SECOND_VECTOR) if index in cores]
    if mode == "everyone":
        return list(cores), list(cores)
    own = [CUBE] if core == CUBE else vectors
    return own, own if mode != "pair" else vectors if core == CUBE else [CUBE]


class Counters:
    """The cross-core flags of the resident blocks."""

    def __init__(self, lanes: int, cores: tuple[int, ...]) -> None:
        self.cores = cores
        self.ready: dict[Any, Array] = defaultdict(lambda: np.zeros(lanes, np.int64))
        self.arrived: dict[Any, Array] = defaultdict(lambda: np.zeros(lanes, np.int64))

    def set(self, event: Event) -> None:
        mode, (flag,) = event.instruction.target, event.ins
        senders, receivers = parties(mode, event.core, self.cores)
        self.arrived[event.core, mode, flag][event.lanes.ids] += 1
        counts = [self.arrived[sender, mode, flag] for sender in senders]
        complete = np.minimum.reduce(counts)
        complete = complete.min() if mode in ("all", "everyone") else complete
        for count in counts:
            count -= complete
        for receiver in receivers:
            self.ready[receiver, flag] += complete

    def take(self, event: Event) -> bool:
        count, lanes = self.ready[event.core, event.ins[0]], event.lanes.ids
        if not count[lanes].all():
            return False
        count[lanes] -= 1
        return True
