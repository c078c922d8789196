"""Calls Triton-Ascend's front end, which needs no CANN: Python to TTIR, and TTIR to its Linalg."""

from __future__ import annotations

import dataclasses
import os
import re
import subprocess
from typing import Any
from unittest import mock

from triton._C.libtriton import ir
from triton.backends.ascend import compiler as ascend
from triton.compiler.code_generator import get_jit_fn_file_line
from triton.compiler.compiler import filter_traceback
from triton.compiler.errors import MLIRCompilationError

from ...diagnostics import warn
from ...errors import CompileError, Location
from ...target.toolchain import run_tool

_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):(\d+): error: (.*)$", re.MULTILINE)
_WITH_LINES = {"TRITON_DISABLE_LINE_INFO": "0"}


class FrontEndError(CompileError, MLIRCompilationError):  # type: ignore[misc]
    """Also of Triton's own class, which its autotuner and users' tests catch."""

    def __init__(self, message: str, location: Location) -> None:
        Exception.__init__(self, message)
        self._message, self._locations = message, [location]


def definition_of(source: Any) -> Location:
    return Location(*get_jit_fn_file_line(source.fn))


def to_ttir(source: Any, backend: Any, options: Any) -> str:
    context = ir.context()
    ir.load_dialects(context)
    context.disable_multithreading()  # its threads would not survive a fork
    # Triton-Ascend drops the overflow assertions in the end.
    options = dataclasses.replace(options, sanitize_overflow=False)
    with mock.patch.dict(os.environ, _WITH_LINES):
        try:
            module = source.make_ir(options, backend.get_codegen_implementation(), {}, context)
        except Exception as error:
            filter_traceback(error)
            raise
    try:
        return str(ascend.make_ttir(module, dict(vars(options)), _quiet(options)))
    except RuntimeError as error:
        in_generic_form(str(module), source)  # raises with the verifier's words, and their line
        raise _refusal(str(error), source) from None


def in_generic_form(ttir: str, source: Any) -> str:
    flags = ["--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-disable-threading"]
    done = run_tool(ascend._get_triton_adapter_opt_path(), flags, ttir)
    if done.returncode:
        raise _refusal(done.stderr, source)
    return done.stdout


def to_vendor_linalg(ttir: str, source: Any, options: Any) -> str | None:
    """What the 3.2.0 wheel would give Huawei's compiler; `None` and a warning if it fails."""
    settings = dict(vars(options))
    try:
        with mock.patch.dict(os.environ, _WITH_LINES | {"LLVM_DISABLE_SYMBOLIZATION": "1"}):
            linalg: str = ascend.ttir_to_linalg(ttir, settings, _quiet(options), named_ops=True)
            return linalg
    except subprocess.CalledProcessError as error:
        reason, where = _diagnostic(error.stderr.decode(errors="replace"), source)
        how = "crashes on it" if error.returncode < 0 else f"refuses it: {reason}"
        warn(f"this kernel runs here, but Triton-Ascend 3.2.0's own front end {how}", where)
        return None


def _quiet(options: Any) -> Any:
    return dataclasses.replace(options, debug=False)  # or it dumps files


def _diagnostic(output: str, source: Any) -> tuple[str, Location]:
    if found := _DIAGNOSTIC.search(output):
        return found[4], Location(found[1], int(found[2]), int(found[3]))
    return output.strip().partition("\n")[0] or "it crashed", definition_of(source)


def _refusal(output: str, source: Any) -> FrontEndError:
    reason, where = _diagnostic(output, source)
    return FrontEndError(f"Triton-Ascend's own front end refuses this kernel: {reason}", where)
