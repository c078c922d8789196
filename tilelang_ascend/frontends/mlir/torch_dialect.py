"""Lowers the Torch dialect to Linalg with `torch-mlir`, in a process of its own."""

from __future__ import annotations

import importlib.util
import re
from pathlib import Path

from ...errors import CompileError, Location
from ...target.toolchain import run_tool

_PIPELINE = (
    "builtin.module(torchdynamo-export-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)
_LONGEST_RUN = 600  # seconds
_IGNORED = re.compile(r'//[^\n]*|"[^"\n]*"(?!\()')
# These only tell how dynamic sizes are related, and the lowering does not take them.
_SHAPE_NOTES = re.compile(r"(?m)^ *(?:%\w+ = torch\.symbolic_int|torch\.bind_symbolic_shape) .*")
_INPUT = "<stdin>"


def is_torch(text: str) -> bool:
    return "!torch." in text and "!torch." in _IGNORED.sub("", text)


def _tool(file: str) -> Path:
    package = importlib.util.find_spec("torch_mlir")
    for folder in package.submodule_search_locations or () if package else ():
        if (tool := Path(folder, "_mlir_libs", "torch-mlir-opt")).exists():
            return tool
    raise CompileError(
        f"{file} is in the Torch dialect, which needs torch-mlir: `pip install torch-mlir`"
    )


def to_linalg(text: str, file: str) -> tuple[str, dict[str, str]]:
    """The lowered text, and the real name of the file that its locations call by another."""
    flags = f"--pass-pipeline={_PIPELINE}", "--mlir-print-debuginfo", "--allow-unregistered-dialect"
    source = _SHAPE_NOTES.sub("", text.removeprefix("\ufeff"))
    done = run_tool(_tool(file), flags, source, seconds=_LONGEST_RUN)
    if done.returncode:
        found = re.search(rf"(?m)^(?:{_INPUT}:(\d+):\d+|.*?): error: (.*)", done.stderr)
        where = Location(file, int(found[1])) if found and found[1] else None
        reason = found[2] if found else done.stderr.strip().partition("\n")[0]
        raise CompileError(f"torch-mlir cannot lower this file: {reason[:400]}", where)
    return done.stdout, {_INPUT: file}
