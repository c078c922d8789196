"""Decodes the functions of a launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..ir import abi
from ..ir.core import Op
from ..target.launch import Launch
from . import calls  # noqa: F401  (fill the table of rules)
from .checks.taint import mark_steps
from .machine.decoder import Decoder, Steps
from .ops import (  # noqa: F401  (fill the table of rules)
    control,
    cube,
    library,
    rearranging,
    transfers,
    vector,
    views,
)
from .ops.flags import meets_all_blocks
from .stack_scalars import without_stack


@dataclass(frozen=True)
class Decoded:
    steps: Steps
    initial: list[Any]
    parameters: list[int]


@dataclass(frozen=True, eq=False)
class Executable(Launch):
    """A launch with its functions decoded."""

    _decoded: dict[tuple[Op, bool], Decoded] = field(default_factory=dict)

    @cached_property
    def grid_barrier(self) -> Op | None:
        return next(filter(None, map(meets_all_blocks, self.functions.values())), None)

    def decoded(self, core: int, marks: bool) -> Decoded:
        function = self.functions[core]
        if (function, marks) not in self._decoded:
            decoder = Decoder(self.module, self.chip, mark_steps if marks else None)
            parameters = [decoder.slot(arg) for arg in function.body.args]
            self._decoded[function, marks] = Decoded(
                decoder.block(function.body), decoder.initial, parameters
            )
        return self._decoded[function, marks]


def decode(launches: Sequence[Launch]) -> list[Executable]:
    """The launches of one module. Raises `CompileError` for an op that cannot be run."""
    module = without_stack(launches[0].module)
    by_name = {function.attrs["sym_name"]: function for function in abi.functions(module)}
    executables = []
    for launch in launches:
        functions = {core: by_name[f.attrs["sym_name"]] for core, f in launch.functions.items()}
        fields: dict[str, Any] = vars(launch) | {"module": module, "functions": functions}
        executables.append(Executable(**fields))
        for core in functions:
            executables[-1].decoded(core, marks=False)
    return executables
