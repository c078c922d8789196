"""Programs from files that cannot be compiled until a call fixes some of their sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...driver.compiled import Compiled, Source
from ...emulator.report.report import Report
from ...errors import TileError, entry_point
from ...ir.index import Index
from ...ir.types import INDEX
from ...options import Options
from ...runtime.blame import blaming_file
from ...runtime.cache import Specializer
from ...runtime.open_sizes import open_program
from ...runtime.program import Program
from ...runtime.proofs import Proof
from ...target.chips import Chip
from .open_dims import OpenDims


class DynamicProgram(Program):
    """A function with dynamic dimensions, some of which set a buffer or steer it.

    Whatever takes no arguments, such as `mlir`, speaks of the shapes of the latest call.
    """

    def __init__(self, name: str, dims: OpenDims, chip: Chip, options: Options) -> None:
        self._title, self._dims, self._chip, self._options = name, dims, chip, options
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

    @entry_point
    def prove(self, *, seconds: float = 60) -> Proof:
        return self._latest.prove(seconds=seconds)

    def _specialised(self, args: Sequence[Any]) -> Program:
        """`args` starts with the function's own arguments."""
        body = self._dims.function.body
        parameters = body.args
        if len(args) < len(parameters):
            count = len(parameters) + len(body.terminator.operands)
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
            elif parameter.type is INDEX and not isinstance(given, int | np.integer):
                raise TileError(f"argument `%arg{position}` is {given!r}, but must be an index")
        sizes = {
            size: int(args[at] if axis is None else args[at].shape[axis])
            for (at, axis), size in self._dims.sizes.items()
        }
        return open_program(self._programs, (), sizes, self._chip, self._options, self._source)

    def _source(self, forms: Mapping[str, Index]) -> Source:
        with blaming_file(self._dims.module.loc):
            return Source(self._title, self._dims.translate(forms), from_file=True)
