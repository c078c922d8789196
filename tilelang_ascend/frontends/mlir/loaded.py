"""Programs that come from files, whose sizes may be open and whose ops nobody has vouched for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...emulator.report.report import Report
from ...errors import CompileError, Location, TileError, entry_point
from ...ir.core import Op
from ...ir.types import INDEX
from ...runtime.program import Program

_KEPT_PROGRAMS = 64


@contextmanager
def blaming(where: Location) -> Iterator[None]:
    """The verifier cannot know every rule of every op; what slips past it still gets a line."""
    try:
        yield
    except (TileError, Warning):
        raise
    except Exception as error:
        op = _innermost_op(error)
        raise CompileError(
            f"{f'this {op.name}' if op else 'this file'} is malformed, or in a form that is not "
            f"supported ({type(error).__name__}: {str(error)[:200]})",
            op.loc if op else where,
        ) from error


def _innermost_op(error: BaseException) -> Op | None:
    found, step = None, error.__traceback__
    while step:
        names = step.tb_frame.f_locals
        op = names.get("op") or getattr(names.get("self"), "op", None)
        found, step = op if isinstance(op, Op) else found, step.tb_next
    return found


class LoadedProgram(Program):
    """A program whose ops reach the emulator much as the file wrote them."""

    def __init__(self, program: Program) -> None:
        vars(self).update(vars(program))

    @entry_point
    def mlir(self, stage: str = "hivm", *, generic: bool = False, locations: bool = False) -> str:
        with blaming(self._launches[0].entry.loc):
            return super().mlir(stage, generic=generic, locations=locations)

    @entry_point
    def __call__(self, *args: Any) -> Report:
        with blaming(self._launches[0].entry.loc):
            return super().__call__(*args)

    @entry_point
    def estimate(self, *args: Any) -> Report:
        with blaming(self._launches[0].entry.loc):
            return super().estimate(*args)


class DynamicProgram(Program):
    """A function with dynamic dimensions, compiled anew for each set of shapes.

    Whatever takes no arguments, such as `mlir`, speaks of the shapes of the latest call.
    """

    def __init__(self, name: str, function: Op, build: Callable[[dict[int, Any]], Program]) -> None:
        self._name, self._function, self._build = name, function, build
        self._programs: dict[Any, Program] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not name.startswith("_") or name.startswith(("_repr", "_ipy")):
            raise AttributeError(name)
        if not self._programs:
            raise TileError(
                f"{self._name} has dynamic dimensions; call it, or `estimate` it, with arguments "
                "first"
            )
        return getattr(next(reversed(self._programs.values())), name)

    @entry_point
    def __call__(self, *args: Any) -> Report:
        return self._specialised(args)(*args)

    @entry_point
    def estimate(self, *args: Any) -> Report:
        return self._specialised(args).estimate(*args) if args else super().estimate()

    def _specialised(self, args: Sequence[Any]) -> Program:
        """`args` starts with the function's own arguments."""
        parameters, known = self._function.body.args, {}
        if len(args) < len(parameters):
            count = len(parameters) + len(self._function.body.terminator.operands)
            raise TileError(f"{self._name} takes {count} arguments, but got {len(args)}")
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
        key = tuple(known.items())
        with blaming(self._function.loc):
            program = self._programs.pop(key, None) or self._build(known)
        self._programs[key] = program
        if len(self._programs) > _KEPT_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return program
