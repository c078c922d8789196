"""Checks what Huawei's last stage would be given, since we cannot run that stage.

No compute op may be left, and each routine that is called must be in the library with the
parameters that it is called with.
"""

from __future__ import annotations

import re
from pathlib import Path

from ..errors import CompileError
from ..ir.mlir import parse
from ..ir.ops import CROSS_CORE_OPS, IN_CORE_SYNC, SET_UP
from ..ir.types import I1, INDEX, MemRef, Scalar, Type, Vector
from ..target.bitcode import signatures
from ..target.chips import Chip

_COMPUTE_OP = re.compile(r'(?m)^\s*(?:%\S+ = )?"?((?:hivm\.hir|ave\.hir|vector|linalg|math)\.\w+)')
_DECLARATION = re.compile(r"(?m)^\s*func\.func private @(\w+)(\(.*\).*?) attributes (.*)$")
_LIBRARY = re.compile(r'#hivm\.(ai[cv])_bitcode<"(.*?)">')
# Huawei's compiler passes these so many last scalars, which their routines do not take.
_SPARE_ARGUMENTS = {r"copy_ubuf_to_ubuf_\w+": 2}
_SPARE_ON_A2 = {r"reduce_m.._with_index_[a-z]+_ra_\w+": 1}
_QUERIES = ("get_block_idx", "get_block_num", "get_sub_block_idx", "get_sub_block_num")
_LEFT_TO_THE_LAST_STAGE = {
    *(*IN_CORE_SYNC, *CROSS_CORE_OPS, *SET_UP),
    *(f"hivm.hir.{name}" for name in (*_QUERIES, "pointer_cast", "bitcast", "dcci")),
    *("math.absf", "math.absi", "math.sqrt"),  # the scalar unit has these
}
_PREFIX = "_mlir_ciface_"


def without_spare_arguments(text: str, chip: Chip) -> str:
    for routines, count in (_SPARE_ARGUMENTS | ({} if chip.registers else _SPARE_ON_A2)).items():
        for name in re.findall(rf"private @({routines})\(.*<ub>>(?:, \w+){{{count}}}\)", text):
            text = re.sub(rf"(call @{name}\(.*?)(, %[\w-]+){{{count}}}\) :", r"\1) :", text)
            text = re.sub(rf"(@{name}\(.*<ub>>)(, \w+){{{count}}}\)", r"\1)", text)
    return text


def check_calls(text: str) -> None:
    for name in _COMPUTE_OP.findall(text):
        if name not in _LEFT_TO_THE_LAST_STAGE:
            raise CompileError(f"Huawei's compiler has no routine or instruction for `{name}`")
    for name, (parameters, defined) in routines_of(text).items():
        (declared,) = parse(f"func.func private @routine{parameters}").body.ops
        type_ = declared.attrs["function_type"]
        # A register of 64-bit numbers is a pair, which is returned through a pointer.
        pairs = [r for r in type_.results if isinstance(r, Vector) and r.element.bits == 64]
        given = ["ptr"] * len(pairs) + [*map(_as_passed, type_.inputs)]
        wanted = ["i8" if b == "i1" else b for b in defined]
        if len(given) != len(wanted) or any(a and a != b for a, b in zip(given, wanted)):
            raise CompileError(
                f"Huawei's routine `{name}` takes ({', '.join(defined)}), but would be called with "
                f"{parameters}"
            )


def routines_of(text: str) -> dict[str, tuple[str, tuple[str, ...]]]:
    """How `text` declares each routine, and how the library that it names defines it."""
    files = {core.upper(): Path(file) for core, file in _LIBRARY.findall(text)}
    if not files:
        raise CompileError("Huawei's compiler did not find its library, so no call can be checked")
    found = {}
    for name, parameters, attributes in _DECLARATION.findall(text):
        if f"call @{name}(" not in text:  # the 950's compiler leaves its placeholders behind
            continue
        library = signatures(files["AIC" if "<AIC>" in attributes else "AIV"])
        defined = library.get(_PREFIX + name.removeprefix(_PREFIX))
        if defined is None:
            raise CompileError(f"Huawei's library has no routine `{name}`")
        found[name] = parameters, defined
    return found


def _as_passed(type_: Type) -> str:
    """Nothing for a register or an 8-bit float, which the library has types of its own for."""
    if isinstance(type_, MemRef):
        return "ptr"
    if not isinstance(type_, Scalar) or (type_.is_float and type_.bits <= 8):
        return ""
    return {INDEX: "i64", I1: "i8"}.get(type_, str(type_))  # a bool is passed as a byte
