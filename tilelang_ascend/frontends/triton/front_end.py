"""Calls Triton-Ascend's front end, which needs no CANN: Python to TTIR, and TTIR to Linalg."""

from __future__ import annotations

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

from ...errors import CompileError, Location

_DIAGNOSTIC = re.compile(r"^(.+?):(\d+):(\d+): error: (.*)$", re.MULTILINE)


class FrontEndError(CompileError, MLIRCompilationError):  # type: ignore[misc]
    """Also of Triton's own class, which its autotuner and users' tests catch."""

    def __init__(self, message: str, location: Location) -> None:
        Exception.__init__(self, message)
        self._message, self._locations = message, [location]


def definition_of(source: Any) -> Location:
    return Location(*get_jit_fn_file_line(source.fn))


def translate(source: Any, backend: Any, options: Any) -> dict[str, str]:
    """The text of each stage, by Triton's name for it."""
    context = ir.context()
    ir.load_dialects(context)
    context.disable_multithreading()  # its threads would not survive a fork
    metadata = dict(vars(options))
    with mock.patch.dict(os.environ, TRITON_DISABLE_LINE_INFO="0"):
        try:
            module = source.make_ir(options, backend.get_codegen_implementation(), {}, context)
        except Exception as error:
            filter_traceback(error)
            raise
        quiet = backend.parse_options(metadata | {"debug": False})  # or it dumps files
        try:
            module = ascend.make_ttir(module, metadata, quiet)
            linalg = ascend.ttir_to_linalg(module, metadata, quiet, named_ops=True)
        except subprocess.CalledProcessError as error:
            raise _refusal(error.stderr.decode(errors="replace"), source) from None
        except RuntimeError as error:
            raise _refusal(str(error), source) from None
        return {"ttir": str(module), "ttadapter": linalg}


def _refusal(output: str, source: Any) -> FrontEndError:
    found = _DIAGNOSTIC.search(output)
    reason = found[4] if found else output.strip().partition("\n")[0] or "it crashed"
    where = Location(found[1], int(found[2]), int(found[3])) if found else definition_of(source)
    return FrontEndError(f"Triton-Ascend's own front end refuses this kernel: {reason}", where)
