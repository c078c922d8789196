"""Calls to the 950's vector functions."""

from __future__ import annotations

from ..errors import CompileError
from ..ir import abi
from ..ir.core import Op
from ..ir.vector_functions import SIMD, mode_of
from .machine.decoder import Decoder, Step, Suspends, decodes
from .ops import control
from .simd.calls import register_call
from .simt.calls import threads_call


@decodes("func.call")
def _call(decoder: Decoder, op: Op) -> Step | Suspends | None:
    name = op.attrs["callee"].name
    callee = abi.function_named(decoder.module, name)
    mode = callee and mode_of(callee)
    if callee is None or not mode or any(o.name.startswith("hivm.") for o in callee.walk()):
        return control.call(decoder, op)
    if not decoder.chip.registers:
        raise CompileError(
            f"`{name}` is a {mode} vector function, which {decoder.chip.name} cannot run"
        )
    return (register_call if mode == SIMD else threads_call)(decoder, op, callee)
