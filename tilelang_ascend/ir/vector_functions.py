"""How a module marks the 950's vector functions, which the Vector unit runs as one instruction."""

from __future__ import annotations

from typing import Any

from .attributes import UNIT, Enum
from .core import Op

SIMD, SIMT = "SIMD", "SIMT"
_REGISTER_CODE = "hivm.vector_function"
_MODE = "hivm.vf_mode"


def marks_of(mode: str) -> dict[str, Any]:
    """The attributes of such a function, and of a call to it."""
    kind = {_REGISTER_CODE: UNIT} if mode == SIMD else {_MODE: Enum(_MODE, mode)}
    return {**kind, "no_inline": UNIT}


def mode_of(op: Op) -> str | None:
    """`SIMD` or `SIMT` for a vector function or a call to one."""
    if op.name not in ("func.func", "func.call") or "hacc.entry" in op.attrs:
        return None
    return SIMT if op.case(_MODE) == SIMT else SIMD if _REGISTER_CODE in op.attrs else None
