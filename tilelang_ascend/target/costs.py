"""The constants of the time model, in cycles of one core unless named otherwise.

Each is marked *published* (docs/results/time-model.md names the source), *fitted* (to the rows that
the validation table marks) or *guess* (nothing that we know of measures it).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..errors import CompileError
from .chips import Chip

REPEAT_BYTES = 256  # published: what the Vector unit takes at a time


@dataclass(frozen=True)
class Costs:
    hbm_bytes_per_second: float
    l2_bytes_per_second: float
    line_bytes: int  # GM rows that straddle these units move more than their payload
    bytes_per_cycle: Mapping[tuple[str, str], float]
    row_cycles: Mapping[str, float]  # for each contiguous run in GM, by the memory on the chip
    least_transfer_cycles: float
    l2_latency: float
    hbm_latency: float
    on_chip_latency: float
    products_per_cycle: Mapping[int, int]  # by the bits of an operand
    product_start: float
    product_latency: float
    vector_start: float
    vector_latency: float
    cycles_per_repeat: float
    slow_elements_per_cycle: float  # exp, log, sqrt and division
    two_source_cycles: float  # a repeat that reads two tiles, which start in one group of banks
    reduce_cycles: float  # to fold one repeat into one element
    queue_depths: Mapping[str, int]
    issue_width: int = 2  # published: arithmetic instructions a cycle in a vector function
    gathered_per_cycle: float = 5  # published
    sorted_per_cycle: float = 2  # guess: for one pass of a merge sort
    scalar_access: float = 10.5  # fitted: a scalar add loop takes 34 an element
    scalar_op: float = 0.5  # guess: two a cycle
    scalar_division: float = 10  # guess: also for a square root or a logarithm
    scalar_gm_access: float = 40  # guess: mostly hits in the scalar unit's cache
    issue: float = 4  # guess: the scalar unit's work to prepare and queue an instruction
    flag_latency: float = 10  # guess
    cross_core_latency: float = 200  # guess: as a trip to L2
    block_seconds: float = 1.4e-6  # fitted: to start one more block on a core that has had one
    vector_launch_seconds: float = 2e-6  # published, as the vendor's own modelling guess
    cube_launch_seconds: float = 5e-6  # likewise

    def without_guesses(self) -> Costs:
        """Makes free what is guessed about issue, flags and launches."""
        free = replace(self, issue=0, flag_latency=0, cross_core_latency=0)
        return replace(free, vector_launch_seconds=0, cube_launch_seconds=0)


_A2 = Costs(
    hbm_bytes_per_second=1.49e12,  # fitted; the published peak is 1.6e12 or 1.8e12
    l2_bytes_per_second=5.2e12,  # published
    line_bytes=512,  # published
    bytes_per_cycle={  # published
        ("GM", "UB"): 59,
        ("UB", "GM"): 109,
        **{("GM", memory): 110 for memory in ("L1", "L0A", "L0B")},
        **{(memory, "GM"): 86 for memory in ("L1", "L0C")},
        ("L1", "L0A"): 256,
        ("L1", "L0B"): 128,
        ("L0C", "L1"): 128,
    },
    row_cycles={"UB": 0.7, "L1": 1.6},  # fitted
    least_transfer_cycles=21,  # fitted
    l2_latency=200,  # fitted
    hbm_latency=420,  # fitted
    on_chip_latency=47,  # fitted
    products_per_cycle={32: 1024, 16: 4096, 8: 8192, 4: 16384},  # published
    product_start=9,  # fitted
    product_latency=53,  # fitted
    vector_start=4,  # guess: the part of the fitted 22 that independent instructions cannot hide
    vector_latency=18,  # fitted
    cycles_per_repeat=1,  # published
    slow_elements_per_cycle=32,  # published
    two_source_cycles=2,  # published, for an add of buffers that were not placed to avoid it
    reduce_cycles=7,  # published
    queue_depths={"V": 64, "M": 16, "MTE1": 32, "FIX": 32, "MTE2": 32, "MTE3": 16},  # published
)
_950 = replace(
    _A2,
    hbm_bytes_per_second=1.6e12,  # published
    line_bytes=128,  # published
    bytes_per_cycle={  # published
        ("GM", "UB"): 100,
        ("UB", "GM"): 128,
        ("GM", "L1"): 100,
        ("L0C", "GM"): 100,
        ("L1", "L0A"): 256,
        ("L1", "L0B"): 256,
        **dict.fromkeys([("L0C", "L1"), ("L0C", "UB"), ("UB", "L1"), ("L1", "UB")], 128),
    },
    row_cycles={"UB": 0.8, "L1": 1.1},  # fitted
    least_transfer_cycles=39,  # fitted
    l2_latency=400,  # fitted
    hbm_latency=500,  # fitted
    on_chip_latency=27,  # fitted
    products_per_cycle={32: 256, 16: 4096, 8: 8192, 4: 16384},  # published
    product_start=2,  # fitted
    product_latency=90,  # fitted
    vector_start=33,  # fitted
    vector_latency=0,
    cycles_per_repeat=2,  # fitted: outside a vector function, each op loads and stores
    slow_elements_per_cycle=16,  # published
    reduce_cycles=1,  # published
    queue_depths={**_A2.queue_depths, "V": 32, "MTE2": 16},  # published
    cross_core_latency=100,  # guess
)
_BY_FAMILY = {"a2": _A2, "a3": _A2, "950": _950}
_HBM_BY_PREFIX = {"Ascend910B4": 0.8e12, "Ascend950DT": 4e12}  # published


def costs_of(chip: Chip) -> Costs:
    if chip.family not in _BY_FAMILY:
        raise CompileError(f"the time model has no costs for the chip family {chip.family!r}")
    costs = _BY_FAMILY[chip.family]
    for prefix, rate in _HBM_BY_PREFIX.items():
        if chip.name.startswith(prefix):
            return replace(costs, hbm_bytes_per_second=rate)
    return costs
