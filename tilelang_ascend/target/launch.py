"""Finds the launches of a HIVM module: which function runs on which core, for how many blocks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from ..errors import CompileError
from ..ir import abi, tile
from ..ir.core import Op
from ..ir.index import Index, constant_of, evaluate, minimum, read_formula
from ..ir.ops import MATMULS
from ..ir.vector_functions import SIMT, mode_of
from .chips import Chip

_L = TypeVar("_L", bound="Launch")

CUBE, VECTOR, SECOND_VECTOR = range(1 + abi.SUB_BLOCKS)
CORE_NAMES = ("the Cube core", "Vector core 0", "Vector core 1")
_VENDOR_BLOCK_LOOP = "autoblockify.subloop"
_VENDOR_BLOCK_COUNT = "logical_block_num"  # marks that loop's bound, even once it is pipelined


@dataclass(frozen=True, eq=False)
class Launch:
    """One kernel: a function for the Cube, for the Vector cores, or for both."""

    name: str
    module: Op
    chip: Chip
    functions: dict[int, Op]
    count: Index  # of blocks, which may follow open sizes
    workspace_bytes: int  # for each block

    @property
    def blocks(self) -> int:
        assert isinstance(self.count, int), "the sizes of this launch are still open"
        return self.count

    def at(self: _L, sizes: Mapping[str, int]) -> _L:
        return replace(self, count=evaluate(self.count, sizes))

    @property
    def entry(self) -> Op:
        return next(iter(self.functions.values()))

    @property
    def cores(self) -> tuple[int, ...]:
        return tuple(self.functions)

    @property
    def resident(self) -> int:
        """How many blocks the chip runs at once."""
        return self.chip.cube_cores if CUBE in self.functions else self.chip.vector_cores


def entry_functions(module: Op) -> list[Op]:
    called = abi.callees(module)
    return [
        function
        for function in abi.functions(module)
        if function.case("hacc.function_kind") != "HOST"
        and function.attrs["sym_name"] not in called
    ]


def launches_of(module: Op, chip: Chip, blocks: Index = 1) -> list[Launch]:
    """`blocks` is for functions that do not say how many they are launched with."""
    kernels: dict[str, dict[int, Op]] = {}
    for function in entry_functions(module):
        core = function.case(abi.CORE_TYPE, "AIC" if function.find(*MATMULS) else "")
        kernel = kernels.setdefault(abi.kernel_name(function), {})
        kernel[CUBE if core == "AIC" else VECTOR] = function
    if not kernels:
        raise CompileError("this module has no device function", module.loc)
    return [_launch(name, module, chip, functions, blocks) for name, functions in kernels.items()]


def _launch(name: str, module: Op, chip: Chip, functions: dict[int, Op], blocks: Index) -> Launch:
    if len(functions) == 2:
        cube, vector = functions[CUBE], functions[VECTOR]
        functions = {CUBE: cube, VECTOR: vector, SECOND_VECTOR: vector}
    entry = next(iter(functions.values()))
    attrs = entry.attrs
    count = read_formula(attrs[tile.BLOCKS], entry) if tile.BLOCKS in attrs else blocks
    workspace = attrs.get(tile.WORKSPACE_BYTES) or declared_workspace(module, name)
    if any(map(uses_threads, functions.values())):
        chip = chip.beside_threads()
    launch = Launch(name, module, chip, functions, count, workspace)
    if any(map(_loops_over_blocks, functions.values())):
        return replace(launch, count=minimum(count, launch.resident))
    return launch


def uses_threads(function: Op) -> bool:
    callees = (abi.function_named(function.block.op, name) for name in abi.callees(function))
    return any(callee and mode_of(callee) == SIMT for callee in callees)


def is_block_loop(loop: Op) -> bool:
    """Whether each iteration of `loop` is one logical block."""
    return tile.BLOCK_LOOP in loop.attrs or _VENDOR_BLOCK_LOOP in loop.attrs


def _loops_over_blocks(function: Op) -> bool:
    """Whether the vendor's compiler has made each core loop over its share of the grid."""
    return any(
        _VENDOR_BLOCK_LOOP in loop.attrs
        or any(_VENDOR_BLOCK_COUNT in user.attrs for user in loop.operands[1].users)
        for loop in function.find("scf.for")
    )


def declared_workspace(module: Op, name: str) -> int:
    """The vendor's compiler states it as a host function that returns a constant."""
    for function in abi.functions(module):
        if function.attrs["sym_name"] == f"{name}_infer_workspace_shape_function":
            return int(constant_of(function.body.terminator.operands[0]) or 0)
    return 0
