"""The traced meaning of `tile.scaled_matmul`."""

from __future__ import annotations

from typing import Any

from ...errors import CompileError
from ...ir.builders.packing import as_four_bits
from ...ir.core import Value
from ...ir.index import Shape, ceil_div, lower, upper
from ...ir.numerics import SCALE_GROUP
from ...lang import dtypes
from ...lang.products import check_scaled_types
from ..coercion import as_tile, require_equal, to_dtype
from ..values import Tile, builder, describe


def scaled_matmul(*operands: Any) -> Tile:
    b, (left, left_scale, right, right_scale) = builder(), map(as_tile, operands)
    check_scaled_types(left, left_scale, right, right_scale)
    (m, k), n = left.dims, right.dims[1]
    groups = ceil_div(k, SCALE_GROUP)
    _require_shape("b", right, (k, n))
    _require_shape("a_scale", left_scale, (m, groups))
    _require_shape("b_scale", right_scale, (groups, n))
    if left.dtype.name == right.dtype.name == dtypes.E2M1:
        sides = [as_four_bits(b, side.value) for side in (left, right)]
    else:  # the Cube takes two operands of one width
        sides = [_as_float8(side) for side in (left, right)]
    product = b.scaled_matmul(sides[0], sides[1], left_scale.value, right_scale.value)
    return Tile(product, dtypes.float32)


def _as_float8(x: Tile) -> Value:
    return to_dtype(x, dtypes.as_dtype("float8_e4m3")) if x.dtype.name == dtypes.E2M1 else x.value


def _require_shape(name: str, x: Tile, shape: Shape) -> None:
    for size, wanted in zip(x.dims, shape):
        if not lower(size - wanted) <= 0 <= upper(size - wanted):
            raise CompileError(
                f"the `{name}` of this tile.scaled_matmul must have shape {describe(shape)}, not "
                f"{describe(x.dims)}: each scale serves {SCALE_GROUP} elements along k"
            )
        require_equal(size, wanted)
