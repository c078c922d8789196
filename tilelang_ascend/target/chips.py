"""What differs between chips. docs/reference/hardware.md gives the source of each figure."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from ..errors import TileError
from ..ir.abi import SUB_BLOCKS
from ..ir.elementwise import COMPARISONS
from ..ir.types import BF16, F8E4M3, F8E5M2, F16, F32, I1, I4, I8, I16, I32, I64, Scalar

KB = 1024
ROW_BYTES = 32  # the unit in which UB and L1 are addressed
FRACTAL_ROWS = 16
SMALL_PRODUCT = 10  # fractals of L0C below which back-to-back accumulation needs a barrier
EVENT_IDS = 8
CROSS_CORE_IDS = 16
CROSS_CORE_COUNT = 15  # the most that a cross-core counter holds
SORTED_RUN = 32  # elements that one repeat of the sort instruction orders
SORT_TYPES = frozenset({F32, F16})
GATHER_TYPES = frozenset({F32, F16, BF16, I32, I16})  # of every chip
CORE_PIPES = {
    "cube": ("S", "M", "MTE1", "MTE2", "MTE3", "FIX"),
    "vector": ("S", "V", "MTE2", "MTE3"),
}


@dataclass(frozen=True)
class Registers:
    """A Vector core's SIMD registers. `narrow_ops` names, for each type that they mostly
    widen, the ops that they do on it as it is."""

    bytes: int
    count: int
    predicates: int
    narrow_ops: Mapping[Scalar, frozenset[str]] = field(compare=False)
    lane_bits: int = 64  # at most; a wider number takes the same lane of two registers


@dataclass(frozen=True)
class Simt:
    """A Vector core's threads, which reach GM through a cache that is taken out of UB."""

    warp_size: int
    schedulers: int
    cache_bytes: int
    line_bytes: int


@dataclass(frozen=True)
class Chip:
    """`paths` maps a transfer to its pipe. `layouts` gives fractal orders, inner order first."""

    name: str
    family: str
    cube_cores: int
    megahertz: int
    l2_megabytes: int
    capacity: Mapping[str, int] = field(compare=False)
    paths: Mapping[tuple[str, str], str] = field(compare=False)
    layouts: Mapping[str, str] = field(compare=False)
    types: frozenset[Scalar]
    arithmetic_types: frozenset[Scalar]
    matmul_types: frozenset[Scalar]
    scaled_types: frozenset[Scalar]  # of the MX product, to which i4 is float4_e2m1
    unordered_pipes: frozenset[str]  # where dependent instructions need a barrier
    approximates: frozenset[str]  # elementwise ops whose instruction gives only a few digits
    flushes: frozenset[str]  # those whose instruction takes a subnormal operand as 0
    cross_wait_stalls_core: bool
    cube_scalar_flags: bool
    registers: Registers | None  # `None` where the Vector unit works on UB directly
    simt: Simt | None
    product_keeps_turn: bool  # the vendor's mmadL1 itself remembers which half of L0 is next
    vendor_dialect: Literal["a2", "950"]  # which of the vendor's two compilers, and HIVMs, it has
    casts: Mapping[Scalar, tuple[Scalar, ...]] = field(compare=False)  # that take one instruction

    @property
    def register_bytes(self) -> int:
        return self.registers.bytes if self.registers else 0

    def beside_threads(self) -> Chip:
        """The chip as a kernel that uses SIMT finds it, without the cache's share of UB."""
        left = self.capacity["UB"] - (self.simt.cache_bytes if self.simt else 0)
        return replace(self, capacity={**self.capacity, "UB": left})

    @property
    def vector_cores(self) -> int:
        return SUB_BLOCKS * self.cube_cores

    def alignment(self, memory: str) -> int:
        return 512 if memory in ("L0A", "L0B", "L0C") else ROW_BYTES

    def has_flag(self, core: str, source: str, target: str) -> bool:
        pair = {source, target}
        if len(pair) < 2 or not pair <= set(CORE_PIPES[core]):
            return False
        return core == "vector" or (
            pair != {"M", "MTE3"} and ("S" not in pair or self.cube_scalar_flags)
        )


def fractal_columns(memory: str, element: Scalar) -> int:
    return 16 if memory == "L0C" else ROW_BYTES * 8 // element.bits


def fractal_shape(memory: str, layout: str, element: Scalar) -> tuple[int, int]:
    """The rows and columns of one fractal; the contiguous side of it is 32 bytes long."""
    columns = fractal_columns(memory, element)
    return (FRACTAL_ROWS, columns) if layout[0] == "z" else (columns, FRACTAL_ROWS)


_PATHS = {
    ("GM", "UB"): "MTE2",
    ("GM", "L1"): "MTE2",
    ("L1", "L0A"): "MTE1",
    ("L1", "L0B"): "MTE1",
    ("UB", "GM"): "MTE3",
    ("L0C", "GM"): "FIX",
    ("L0C", "L1"): "FIX",
    ("UB", "UB"): "V",
}

_CASTS = {
    F32: (F32, F16, BF16, I64, I32, I16, F8E4M3, F8E5M2),
    F16: (F32, I32, I16, I8, I4),
    BF16: (F32, I32),
    F8E4M3: (F32,),
    F8E5M2: (F32,),
    I64: (F32, I32),
    I32: (F32, I64, I16, I8),
    I16: (F32, F16, I32, I8),
    I8: (F16, I16, I32),
    I4: (F16,),
    I1: (F32, F16, I32, I16),
}

_NARROW_OPS = {
    BF16: frozenset({"add", "sub", "mul", "max", "min", *COMPARISONS}),
    F8E4M3: frozenset(),
    F8E5M2: frozenset(),
}
_A2 = Chip(
    name="Ascend910B1",
    family="a2",
    cube_cores=24,
    megahertz=1850,
    l2_megabytes=192,
    capacity={"UB": 192 * KB, "L1": 512 * KB, "L0A": 64 * KB, "L0B": 64 * KB, "L0C": 128 * KB},
    paths=_PATHS | {("GM", "L0A"): "MTE2", ("GM", "L0B"): "MTE2", ("L1", "GM"): "MTE3"},
    layouts={"L1": "zN", "L0A": "zZ", "L0B": "nZ", "L0C": "zN"},
    types=frozenset({F32, F16, BF16, I4, I8, I16, I32, I64}),
    arithmetic_types=frozenset({F32, F16, I16, I32, I64}),
    matmul_types=frozenset({F32, F16, BF16, I8, I4}),
    scaled_types=frozenset(),
    unordered_pipes=frozenset({"V", "MTE2", "MTE3"}),
    approximates=frozenset({"rsqrt", "rec"}),
    flushes=frozenset(),
    cross_wait_stalls_core=True,
    cube_scalar_flags=False,
    registers=None,
    simt=None,
    product_keeps_turn=False,
    vendor_dialect="a2",
    casts=_CASTS,
)
_A3 = replace(_A2, family="a3", megahertz=1800)
_950 = replace(
    _A2,
    family="950",
    megahertz=1650,
    l2_megabytes=128,
    capacity={**_A2.capacity, "UB": 248 * KB, "L0C": 256 * KB},
    paths=_PATHS | {("L0C", "UB"): "FIX", ("UB", "L1"): "MTE3", ("L1", "UB"): "MTE1"},
    layouts={**_A2.layouts, "L0A": "zN"},
    types=_A2.types | {F8E4M3, F8E5M2},
    arithmetic_types=_A2.arithmetic_types | {I8},
    matmul_types=_A2.matmul_types - {I4} | {F8E4M3, F8E5M2},
    scaled_types=frozenset({F8E4M3, F8E5M2, I4}),
    unordered_pipes=frozenset({"MTE2", "MTE3"}),
    approximates=frozenset(),
    flushes=frozenset({"div", "rsqrt"}),
    cross_wait_stalls_core=False,
    cube_scalar_flags=True,
    registers=Registers(256, 32, 8, _NARROW_OPS),
    simt=Simt(warp_size=32, schedulers=4, cache_bytes=32 * KB, line_bytes=128),
    product_keeps_turn=True,
    vendor_dialect="950",
)

_VARIANTS = [
    (_A2, "910", "B1"),
    (replace(_A2, megahertz=1800), "910", "B2 B2C"),
    (replace(_A2, megahertz=1800, cube_cores=20), "910", "B3"),
    (replace(_A2, megahertz=1500, cube_cores=20, l2_megabytes=96), "910", "B4 B4-1"),
    (_A3, "910_", "9381 9382 9392"),
    (replace(_A3, megahertz=1850), "910_", "9391"),
    (replace(_A3, cube_cores=20), "910_", "9372"),
    (replace(_A3, megahertz=1500, cube_cores=20, l2_megabytes=168), "910_", "9362"),
    *(
        (replace(_950, cube_cores=cores), prefix, names)
        for prefix, cores, names in (
            ("950PR_", 4, "950z"),
            ("950PR_", 28, "9579 957a 957b 957c 957d"),
            ("950PR_", 32, "9589 958a 958b 958c 958d"),
            ("950PR_", 36, "9599 959a 959b"),
            ("950DT_", 8, "950x 950y"),
            ("950DT_", 28, "9571 9572 9573 9574 9575 9576 9577 9578"),
            ("950DT_", 32, "9581 9582 9583 9584 9585 9586 9587 9588"),
            ("950DT_", 36, "9591 9592 9595 9596 95A1 95A2"),
            ("910_", 4, "950z"),
            ("910_", 28, "9579 957b 957d"),
            ("910_", 32, "9581 9589 958a 958b"),
            ("910_", 36, "9599"),
        )
    ),
]
CHIPS = {
    f"Ascend{prefix}{name}".lower(): replace(chip, name=f"Ascend{prefix}{name}")
    for chip, prefix, names in _VARIANTS
    for name in names.split()
}
MATMUL_TYPES = frozenset(t for chip in CHIPS.values() for t in chip.matmul_types)  # of any chip
ALIASES = {"a2": "Ascend910B1", "a3": "Ascend910_9382", "950": "Ascend950PR_9589"}


def where_to_find(has: Callable[[Chip], bool]) -> str:
    """For an error about what a chip lacks: the targets that have it."""
    names = [f'"{alias}"' for alias in ALIASES if has(chip_named(alias))]
    return f"; the target {' or '.join(names)} has it" if names else ""


def chip_named(target: object) -> Chip:
    name = str(target).lower()
    chip = CHIPS.get(ALIASES.get(name, name).lower()) or CHIPS.get(f"ascend{name}")
    if chip is None:
        raise TileError(
            f'unknown target {target!r}. Use "a2", "a3", "950", or a chip name such as '
            '"Ascend910B3"; `tile-ascend targets` lists them.'
        )
    return chip
