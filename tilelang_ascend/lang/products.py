"""The block-scaled product of the OCP microscaling (MX) formats."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import CompileError
from ..ir import numerics
from . import dtypes
from .dispatch import primitive
from .eager import tile_of
from .tiles import Tile

_ELEMENTS = ("float8_e4m3fn", "float8_e5m2", dtypes.E2M1)


def check_scaled_types(a: Any, a_scale: Any, b: Any, b_scale: Any) -> None:
    for name, given, wanted in (
        ("a", a, _ELEMENTS),
        ("a_scale", a_scale, (dtypes.E8M0,)),
        ("b", b, _ELEMENTS),
        ("b_scale", b_scale, (dtypes.E8M0,)),
    ):
        if given.ndim != 2 or given.dtype.name not in wanted:
            raise CompileError(
                f"the `{name}` of tile.scaled_matmul must be a matrix of {' or '.join(wanted)}, "
                f"but it has {given.ndim} axes of {given.dtype}"
            )


@primitive
def scaled_matmul(a: Tile, a_scale: Tile, b: Tile, b_scale: Tile) -> Tile:
    """`a @ b` as (m, n) float32, where every 32 elements along k share a scale. It needs the 950.

    `a` is (m, k) and `b` is (k, n), each in float8_e4m3, float8_e5m2 or float4_e2m1. The scales are
    (m, g) and (g, n) in float8_e8m0, where g is `cdiv(k, 32)`. A scale that is NaN gives NaN.
    """
    check_scaled_types(a, a_scale, b, b_scale)
    (m, k), n = a.shape, b.shape[1]
    groups = -(-k // numerics.SCALE_GROUP)
    if (a_scale.shape, b_scale.shape) != ((m, groups), (groups, n)):
        raise CompileError(
            f"the scales for shapes {a.shape} and {b.shape} must have shapes {(m, groups)} and "
            f"{(groups, n)}, not {a_scale.shape} and {b_scale.shape}"
        )
    left, right, *scales = (numerics.widened(np.asarray(x)) for x in (a, b, a_scale, b_scale))
    return tile_of(numerics.scaled_matmul(left, right, *scales))
