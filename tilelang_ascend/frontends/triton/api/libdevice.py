"""`triton.language.extra.cann.libdevice`: the older `ascend.libdevice`, and what was added."""

from __future__ import annotations

from typing import Any

import triton.language as tl
from triton.language import core, semantic
from triton.language.extra.ascend import libdevice as older

from ....errors import TileError


def fast_dividef(x: Any, y: Any, _builder: Any = None) -> Any:
    x, y = (semantic.to_tensor(value, _builder) for value in (x, y))
    return semantic.fdiv(x, y, False, _builder)


def fast_expf(x: Any, _builder: Any = None) -> Any:
    return tl.exp(semantic.to_tensor(x, _builder), _builder=_builder)


def tanh(x: Any, _builder: Any = None) -> Any:
    x = semantic.to_tensor(x, _builder)
    wide = semantic.cast(x, tl.float32, _builder) if x.dtype.is_bf16() else x
    return semantic.cast(older.tanh(wide, _builder=_builder), x.dtype, _builder)


def float_as_int(x: Any, _builder: Any = None) -> Any:
    return semantic.bitcast(x, tl.int32, _builder)


def fmod(x: Any, y: Any, _builder: Any = None) -> Any:
    """With the sign of `x`, as in C. That of `%` follows `y`."""
    x, y = (semantic.to_tensor(value, _builder) for value in (x, y))
    rest = semantic.mod(*(tl.abs(value, _builder=_builder) for value in (x, y)), _builder)
    return older.copysign(rest, x, _builder=_builder)


def div_rz(x: Any, y: Any, _builder: Any = None) -> Any:
    raise TileError("`libdevice.div_rz` is not supported: our division rounds to nearest")


_FUNCTIONS = (fast_dividef, fast_expf, tanh, float_as_int, fmod, div_rz)
MEMBERS: dict[str, Any] = {
    **{name: value for name, value in vars(older).items() if not name.startswith("_")},
    **{f.__name__: core.builtin(f) for f in _FUNCTIONS},
    "isfinited": tl.math.isfinited,
    "finitef": tl.math.finitef,
    "atan2": tl.math.atan2,
    "flip": tl.flip,
}
