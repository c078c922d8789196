"""`tile.load`: a program from an MLIR file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import CompileError, TileError, entry_point
from ..ir import abi
from ..ir.parser import parse
from ..ir.verifier import verify
from ..options import Options
from ..target.chips import chip_named
from .compiler import check_options, compile_hfusion
from .program import Program


@entry_point
def load(
    path: str | os.PathLike[str],
    target: str | None = None,
    grid: Sequence[int] | None = None,
    options: Options | None = None,
) -> Program:
    """Read an HFusion or HIVM file. The target is by default the file's own, or else "a2"."""
    try:
        text = Path(path).read_bytes().decode("utf-8", "surrogateescape")
    except OSError as error:
        raise TileError(f"cannot read {path}: {error.strerror}") from None
    module = parse(text, str(path))
    verify(module)
    chip, options = chip_named(target or module.attrs.get(abi.TARGET, "a2")), check_options(options)
    functions = abi.functions(module)
    if not functions:
        raise CompileError("this file has no function", module.loc)
    if all(abi.GRID in function.attrs for function in functions):
        return compile_hfusion(Path(path).stem, module, chip, options)
    return Program(Path(path).stem, module, chip, options, grid=grid or ())
