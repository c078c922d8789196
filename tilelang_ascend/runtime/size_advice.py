"""Finds values of its constants with which a kernel that overflows would fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..driver.compiled import Source
from ..errors import CapacityError, Overflow, TileError
from ..options import Options
from ..target.chips import Chip
from .cache import build_program
from .session import overriding, session

_MOST_TRIALS = 24
_FITS = (0, 0)


def size_advice(
    trace: Callable[[dict[str, Any]], Source], consts: dict[str, Any], chip: Chip, options: Options
) -> str:
    """Halve the largest constant that makes a difference, until the kernel fits."""
    frugal = replace(options, cv_pipeline=False, hoist=False)  # as an overflow ends up compiled

    def excess(trial: dict[str, Any]) -> tuple[int, int] | None:
        """The bytes needed and available. `None` if the kernel then makes no sense."""
        try:
            with overriding(on_compile=None):
                build_program(lambda: trace(trial), chip, frugal)
        except Overflow as error:
            return error.needed, error.capacity
        except CapacityError:
            return 1, 0
        except TileError:
            return None
        return _FITS

    sizes = [name for name, value in consts.items() if type(value) is int and value > 1]
    if sizes and session().size_advice:
        best, least = consts, excess(consts)
        idle: set[str] = set()  # those whose last halving changed nothing
        for _ in range(_MOST_TRIALS):
            left = [name for name in sizes if best[name] > 1]
            if not left:
                break
            name = max(left, key=lambda name: (name not in idle, best[name]))
            trial = best | {name: best[name] // 2}
            found = excess(trial)
            if found == _FITS:
                changes = (f"{n}={v}" for n, v in trial.items() if v is not consts[n])
                return f"It fits with {', '.join(changes)}."
            if found is None:
                sizes.remove(name)
            elif found == least and name not in idle:
                idle.add(name)
            else:
                if least and found[1] != least[1]:  # now it is another memory that overflows
                    idle.clear()
                best, least = trial, found
    return "Use smaller tiles, or walk the long axis with tile.steps."
