"""Programs from files whose sizes are open."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...driver.compiled import Compiled
from ...emulator.report.report import Report
from ...errors import TileError, entry_point
from ...ir.core import Op
from ...ir.types import INDEX
from ...runtime.cache import Specializer
from ...runtime.program import Program


class DynamicProgram(Program):
    """A function with dynamic dimensions, compiled anew for each set of shapes.

    Whatever takes no arguments, such as `mlir`, speaks of the shapes of the latest call.
    """

    def __init__(
        self, name: str, function: Op, specialise: Callable[[Specializer, dict[int, Any]], Program]
    ) -> None:
        self._title, self._function, self._specialise = name, function, specialise
        self._programs = Specializer()

    @property
    def _latest(self) -> Program:
        if self._programs.latest is None:
            raise TileError(
                f"{self._title} has dynamic dimensions; "
                "call it, or `estimate` it, with arguments first"
            )
        return self._programs.latest

    @property
    def _compiled(self) -> Compiled:  # type: ignore[override]
        return self._latest._compiled

    @entry_point
    def __call__(self, *args: Any) -> Report:
        return self._specialised(args)(*args)

    @entry_point
    def estimate(self, *args: Any) -> Report:
        return self._specialised(args).estimate(*args) if args else self._latest.estimate()

    def _specialised(self, args: Sequence[Any]) -> Program:
        """`args` starts with the function's own arguments."""
        parameters, known = self._function.body.args, {}
        if len(args) < len(parameters):
            count = len(parameters) + len(self._function.body.terminator.operands)
            raise TileError(f"{self._title} takes {count} arguments, but got {len(args)}")
        for position, (parameter, given) in enumerate(zip(parameters, args)):
            if parameter.is_tensor or parameter.is_memref:
                shape, wanted = tuple(getattr(given, "shape", ())), parameter.shaped.shape
                if len(shape) != len(wanted) or any(
                    w not in (s, None) for s, w in zip(shape, wanted)
                ):
                    raise TileError(
                        f"argument `%arg{position}` has shape {shape}, but the program takes "
                        f"{parameter.type}"
                    )
                known[position] = shape
            elif parameter.type is INDEX and isinstance(given, int | np.integer):
                known[position] = int(given)  # type: ignore[assignment]
        return self._specialise(self._programs, known)
