"""Finds the user's CANN toolkit, and drives its C++ compiler."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from ..errors import CompileError, TileError
from .chips import Chip
from .toolchain import run_tool

ADVICE = "Install the CANN toolkit, and source its set_env.sh."
_HOME_VARIABLE = "ASCEND_HOME_PATH"
_PTO_VARIABLE = "PTO_LIB_PATH"  # a checkout of PTO to use in place of CANN's own package
_PTO_HEADER = "pto/pto-inst.hpp"
_ARCHITECTURES = {"vector": "dav-c220-vec", "cube": "dav-c220-cube", "mix": "dav-c220"}
_STACK_BYTES = 0x8000


def home() -> Path | None:
    return Path(os.environ[_HOME_VARIABLE]) if os.environ.get(_HOME_VARIABLE) else None


def library(name: str) -> Path | str:
    """Without a CANN folder, the system's loader is left to look for it."""
    return folder / "lib64" / name if (folder := home()) else name


def simulator(chip: Chip) -> Path:
    """The runtime that simulates `chip`."""
    found = (home() or Path()) / "tools" / "simulator" / chip.name / "lib" / "libruntime_camodel.so"
    if not home() or not found.is_file():
        raise TileError(f"CANN's simulator of {chip.name} is not at {found}. {ADVICE}")
    return found


def missing_for_cpp() -> str:
    """What keeps `compile_library` from running, if anything does."""
    if not home():
        return f"{_HOME_VARIABLE} is not set, so there is no `bisheng`, CANN's C++ compiler."
    if not _compiler():
        return "`bisheng`, CANN's C++ compiler, is not on PATH."
    if not any((folder / _PTO_HEADER).is_file() for folder in _header_folders()):
        return f"this CANN has no {_PTO_HEADER}; {_PTO_VARIABLE} can name a checkout of PTO."
    return ""


def _compiler() -> str | None:
    own = [str(folder / "bin")] if (folder := home()) else []
    return shutil.which("bisheng", path=os.pathsep.join([os.environ.get("PATH", ""), *own]))


def _header_folders() -> list[Path]:
    roots = (os.environ.get(_PTO_VARIABLE), home())
    return [Path(root) / "include" for root in roots if root]


def compile_library(text: str, chip: Chip, cores: str, simulated: bool = False) -> bytes:
    """A shared library of the kernel in `text`, and of the host function that launches it."""
    compiler, folder = _compiler(), home()
    assert compiler and folder
    runtime = [f"-L{simulator(chip).parent}", "-lruntime_camodel"] if simulated else ["-lruntime"]
    arguments = [
        *("-xcce", "-std=c++17", "-O2", f"--cce-aicore-arch={_ARCHITECTURES[cores]}"),
        *("-mllvm", f"-cce-aicore-stack-size={_STACK_BYTES:#x}"),
        *("-mllvm", f"-cce-aicore-function-stack-size={_STACK_BYTES:#x}"),
        *("-DMEMORY_BASE", *(f"-I{headers}" for headers in _header_folders())),
        *("-fPIC", "--shared", "kernel.cpp", "-o", "kernel.so"),
        *(f"-L{folder / 'lib64'}", *runtime, "-lascendcl"),
    ]
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "kernel.cpp").write_text(text, "utf-8", "surrogateescape")
        done = run_tool(Path(compiler).absolute(), arguments, folder=Path(name))
        made = Path(name) / "kernel.so"
        if done.returncode or not made.is_file() or not made.stat().st_size:
            raise CompileError(f"`bisheng` wrote no library:\n{done.stderr[-4000:]}")
        return made.read_bytes()
