"""The routes to a device. Each keeps a part of what was checked, and refuses what it cannot."""

from __future__ import annotations

from collections.abc import Callable

from .._cpython import heavy
from ..driver.compiled import Compiled, Estimator
from ..errors import TileError, in_stage
from .export import Export
from .hfusion import export_hfusion
from .hivm import export_hivm
from .pto import export_pto

# Those that keep more come first.
ROUTES: dict[str, Callable[[Compiled, Estimator], Export]] = {
    "pto": export_pto,
    "hivm": export_hivm,
    "hfusion": export_hfusion,
}


@heavy
def export(program: Compiled, route: str, estimate: Estimator) -> Export:
    if not isinstance(route, str) or route not in ROUTES:
        raise TileError(f"there is no route {route!r}; there are {', '.join(ROUTES)}")
    with in_stage(f"the route `{route}`"):
        return ROUTES[route](program, estimate)
