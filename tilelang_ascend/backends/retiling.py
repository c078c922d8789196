"""A route needs memory of its own. Where the tiles were our choice, we leave it some."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..diagnostics import attempt, collecting, remark
from ..driver.compiled import Compiled, Estimator
from ..errors import CapacityError, amend
from ..ir import abi, tile
from ..ir.core import Op
from ..schedule.auto import auto_schedule
from ..schedule.hfusion.for_vendor import without_debugging

_T = TypeVar("_T")


def lower_with_room(
    program: Compiled, route: str, lower: Callable[[Op], _T], estimate: Estimator | None = None
) -> _T:
    """What `lower` makes of the program's tiled HFusion. If that is HIVM, `estimate` can compare
    tilings; without it, the first that fits is taken."""
    try:
        with attempt():
            return lower(without_debugging(program.stages["tiled"]()))
    except CapacityError as error:
        traced = without_debugging(program.stages["traced"]())
        if not any(tile.WHOLE in function.attrs for function in abi.functions(traced)):
            raise amend(error, before=f"with the scratch of the route `{route}`: ") from None

    def seconds(module: Op) -> float | None:
        with collecting():
            lowered = lower(module)
            if estimate and isinstance(lowered, Op):
                return estimate(Compiled("trial", program.chip, program.options, lowered))
            return None

    remark(f"the route `{route}` gets smaller tiles, which leave room for its scratch", traced.loc)
    return lower(auto_schedule(traced, program.chip, seconds)[0])
