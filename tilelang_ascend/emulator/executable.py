"""Finds the launches of a HIVM module and decodes their functions."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..errors import CompileError
from ..ir import abi
from ..ir.core import Op
from ..ir.index import constant_of
from ..ir.vector_functions import SIMT, mode_of
from ..target.chips import Chip
from . import calls  # noqa: F401  (fill the table of rules)
from .machine.decoder import Decoder, Steps
from .machine.log import CUBE, SECOND_VECTOR, VECTOR
from .ops import control, cube, library, routines, transfers, vector, views  # noqa: F401  (fill the table of rules)
from .ops.flags import meets_all_blocks
from .stack_scalars import without_stack

_VENDOR_BLOCK_LOOP = "autoblockify.subloop"
_VENDOR_BLOCK_COUNT = "logical_block_num"  # marks that loop's bound, even once it is pipelined


@dataclass(frozen=True)
class Decoded:
    steps: Steps
    initial: list[Any]
    parameters: list[int]


@dataclass(eq=False)
class Launch:
    """One kernel: a function for the Cube, for the Vector cores, or for both."""

    name: str
    module: Op
    chip: Chip
    functions: dict[int, Op]
    blocks: int
    workspace_bytes: int
    _decoded: dict[tuple[Op, bool], Decoded] = field(default_factory=dict)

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

    @cached_property
    def meeting(self) -> Op | None:
        return next(filter(None, map(meets_all_blocks, self.functions.values())), None)

    def decoded(self, core: int, marks: bool) -> Decoded:
        function = self.functions[core]
        if (function, marks) not in self._decoded:
            decoder = Decoder(self.module, self.chip, marks)
            parameters = [decoder.slot(arg) for arg in function.body.args]
            self._decoded[function, marks] = Decoded(
                decoder.block(function.body), decoder.initial, parameters
            )
        return self._decoded[function, marks]


def entry_functions(module: Op) -> list[Op]:
    called = {op.attrs["callee"].name for op in module.find("func.call")}
    return [
        function
        for function in abi.functions(module)
        if function.case("hacc.function_kind") != "HOST"
        and function.attrs["sym_name"] not in called
    ]


def launches_of(module: Op, chip: Chip, blocks: int = 1) -> list[Launch]:
    """`blocks` is for functions that do not say how many they are launched with."""
    module = without_stack(module)
    threaded = {f.attrs["sym_name"] for f in abi.functions(module) if mode_of(f) == SIMT}
    groups: dict[str, dict[int, Op]] = {}
    for function in entry_functions(module):
        name = function.attrs["sym_name"].removesuffix("_mix_aic").removesuffix("_mix_aiv")
        is_cube = (
            function.case(abi.CORE_TYPE, "AIC" if function.find("hivm.hir.mmadL1") else "") == "AIC"
        )
        groups.setdefault(name, {})[CUBE if is_cube else VECTOR] = function
    if not groups:
        raise CompileError("this module has no device function", module.loc)
    found = []
    for name, functions in groups.items():
        if len(functions) == 2:
            functions = {
                CUBE: functions[CUBE],
                VECTOR: functions[VECTOR],
                SECOND_VECTOR: functions[VECTOR],
            }
        attrs = next(iter(functions.values())).attrs
        workspace = attrs.get(abi.WORKSPACE_BYTES) or _declared_workspace(module, name)
        called = {op.attrs["callee"].name for f in functions.values() for op in f.find("func.call")}
        own = chip.beside_threads() if called & threaded else chip
        launch = Launch(name, module, own, functions, attrs.get(abi.BLOCKS, blocks), workspace)
        if any(map(_loops_over_blocks, functions.values())):
            launch.blocks = min(launch.blocks, launch.resident)
        found.append(launch)
        for core in functions:
            found[-1].decoded(core, marks=False)
    return found


def _loops_over_blocks(function: Op) -> bool:
    """Whether the vendor's compiler has made each core loop over its share of the grid."""
    return any(
        _VENDOR_BLOCK_LOOP in loop.attrs
        or any(_VENDOR_BLOCK_COUNT in user.attrs for user in loop.operands[1].users)
        for loop in function.find("scf.for")
    )


def _declared_workspace(module: Op, name: str) -> int:
    """The vendor's compiler states it as a host function that returns a constant."""
    for function in abi.functions(module):
        if function.attrs["sym_name"] == f"{name}_infer_workspace_shape_function":
            return int(constant_of(function.body.terminator.operands[0]) or 0)
    return 0
