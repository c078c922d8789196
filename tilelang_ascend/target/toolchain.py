"""Finds and drives Huawei's tools: the wheel `ascendnpu-ir`, or CANN's copies on PATH."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..errors import CapacityError, CompileError, TileError
from .chips import Chip

TILE_LEVEL = ("--enable-hfusion-compile=true", "--enable-triton-kernel-compile=true")
UNIT_STRIDES = "--hivm-lift-lowest-stride"  # gives each operand a last axis of stride 1
# The 950's compiler takes these steps from register code to its own ops.
_REGISTER_STEPS = """
    normalize-arith lift-arith-indexcast peel-loops-containing-transpose canonicalize
    normalize-vector cse arith-vector-mask-analyze convert-vector-to-hivmave
    convert-arith-to-hivmave ave-i1op-soft-impl hivm-complex-reduction-intermediate-lowering
    canonicalize ave-plt-to-pltm ave-process-vsstb optimize-reduction-loop ave-process-wide-vextf
    legalize-opt-hivmave ave-replace-with-vector-scalar ave-process-membar annotation-lowering
    combine-ave-ops hivmave-scalar-broadcast-to-vload ave-plt-to-pltm hivm-legalize-loop-iter-arg
    analyze-vector-layout analyze-alignment-bitwidth canonicalize ave-normalize-ops
    remove-vector-layout-attr
"""
_LONGEST_RUN = 300  # seconds
_QUOTED_LINES = 12
_SUFFIXES = {"a2": "", "950": "-a5"}
_DUMP = re.compile(r"(?m)^// -----// IR Dump.*\n")

# The driver ends by calling `hivmc`, which only CANN has. To get at the IR before that, this
# script takes its place in a temporary folder. Its version selects the current syntax.
_STAND_IN = """#!/bin/sh
[ "$1" = --version ] && { echo "hivmc 0.2.0 (000000 2000-01-01)"; exit 0; }
input=$1
while [ $# -gt 0 ]; do [ "$1" = -o ] && cp "$input" "$2"; shift; done
exit 0
"""


def find(name: str) -> Path:
    """One of the vendor's programs, from the wheel or else from PATH."""
    wheel = importlib.util.find_spec("ascendnpuir")
    folders = [str(Path(wheel.origin).parent / "bin")] if wheel and wheel.origin else []
    found = shutil.which(name, path=os.pathsep.join([*folders, os.environ.get("PATH", "")]))
    if found is None:
        raise TileError(
            f"this needs Huawei's `{name}`. Install it with `pip install ascendnpu-ir==1.2.0` "
            "(Linux only), or put CANN's tools on PATH."
        )
    return Path(found).absolute()


def optimiser(chip: Chip) -> Path:
    return find(f"bishengir-opt{_SUFFIXES[chip.vendor_dialect]}")


def verify(text: str, chip: Chip) -> None:
    """Raise `CompileError` unless the vendor's parser and verifier accept `text`."""
    optimise(text, chip)


def optimise(text: str, chip: Chip, flags: Sequence[str] = ()) -> str:
    """What `bishengir-opt` makes of `text`."""
    return _accepted(run_tool(optimiser(chip), flags, text)).stdout


def naming(chip: Chip) -> str:
    """The step that tells `bishengir-opt` its chip, and that `hivmc` takes the current syntax."""
    return f"--hacc-append-device-spec=target={chip.name}"


def call_library(text: str, chip: Chip) -> str:
    """For planned HIVM: set the core up on entry, and turn each op into a call or an intrinsic."""
    steps = [naming(chip), "--hivm-init-entry-kernel", UNIT_STRIDES]
    if chip.register_bytes:
        steps += [f"--{step}" for step in _REGISTER_STEPS.split()]
    return optimise(text, chip, [*steps, "--hivm-mark-disable-load", "--convert-hivm-to-std"])


def lower(text: str, chip: Chip, flags: Sequence[str] = TILE_LEVEL, locations: bool = False) -> str:
    """The vendor's planned and synchronised HIVM, just before its ops become library calls."""
    stop = "convert-vector-to-hivmave" if chip.register_bytes else "convert-hivm-to-std"
    printing = ["--mlir-disable-threading", "--mlir-print-ir-module-scope"]
    printing.append(f"--mlir-print-ir-before={stop}")
    printing += ["--mlir-print-debuginfo", "--mlir-print-local-scope"] if locations else []
    dumps = _DUMP.split(_without_back_end(text, chip, [*flags, *printing])[0])
    if len(dumps) < 2:
        raise CompileError("bishengir-compile ended before it reached HIVM")
    return dumps[-1][: dumps[-1].rfind("\n}") + 3]  # notes about retries may follow the module


def retries(text: str, chip: Chip, flags: Sequence[str]) -> list[str]:
    """The options that the driver turned off by itself, to make `text` fit."""
    printed = _without_back_end(text, chip, flags)[0]
    return list(dict.fromkeys(re.findall(r"automatically set ([\w-]+) to false", printed)))


def handed_on(text: str, chip: Chip, flags: Sequence[str]) -> str:
    """What `hivmc` would be given."""
    return _without_back_end(text, chip, flags)[1]


def _without_back_end(text: str, chip: Chip, flags: Sequence[str]) -> tuple[str, str]:
    """What the driver prints, and what it hands on."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for script in (folder / "hivmc", folder / "hivmc-a5"):
            script.write_text(_STAND_IN)
            script.chmod(0o700)
        (folder / "kernel.mlir").write_text(text, "utf-8", "surrogateescape")
        printed = _drive(folder, chip, flags, first_on_path=[name]).stderr
        made = sorted(folder.glob("kernel*.o"))
        return printed, "".join(path.read_text("utf-8", "surrogateescape") for path in made)


def back_end(chip: Chip) -> str:
    """The program that turns HIVM into a device object. Only CANN has it."""
    return f"hivmc{_SUFFIXES[chip.vendor_dialect]}"


def compile_object(text: str, chip: Chip, flags: Sequence[str]) -> bytes:
    """The device object for `text`, made by the real back end."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel.mlir").write_text(text, "utf-8", "surrogateescape")
        _drive(folder, chip, flags)
        for made in sorted(folder.glob("kernel*.o")):
            if data := made.read_bytes():
                return data
    raise CompileError(f"`{back_end(chip)}` ended without writing an object")


def _drive(
    folder: Path, chip: Chip, flags: Sequence[str], first_on_path: Sequence[str] = ()
) -> subprocess.CompletedProcess[str]:
    driver = find("bishengir-compile")  # for a 950 it looks for its `-a5` twin on PATH
    path = os.pathsep.join([*first_on_path, str(driver.parent), os.environ.get("PATH", "")])
    # With a space in place of `=`, a 950 target would go through the A2 compiler.
    arguments = ["kernel.mlir", f"--target={chip.name}", *flags, "-o", "kernel.o"]
    environment = {**os.environ, "PATH": path}
    return _accepted(run_tool(driver, arguments, folder=folder, environment=environment))


def run_tool(
    tool: Path,
    arguments: Sequence[str],
    text: str = "",
    folder: Path | None = None,
    environment: dict[str, str] | None = None,
    seconds: float = _LONGEST_RUN,
) -> subprocess.CompletedProcess[str]:
    """Run an MLIR tool on `text`. What its exit status means is left to the caller."""
    try:
        return subprocess.run(
            [tool, *arguments],
            input=text,
            cwd=folder,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=seconds,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompileError(f"{tool.name} did not run to its end: {error}") from None


def _accepted(done: subprocess.CompletedProcess[str]) -> subprocess.CompletedProcess[str]:
    if done.returncode:
        lines = done.stderr.splitlines()
        errors = [line for line in lines if re.search(r"(?i)\berror\b|assert", line)]
        quoted = list(dict.fromkeys(errors or lines))[:_QUOTED_LINES]
        ending = "crashed" if done.returncode < 0 else "refused this module"
        overflows = any(" overflow" in line for line in quoted)  # the tools have no error codes
        raise (CapacityError if overflows else CompileError)(
            "\n".join([f"{Path(done.args[0]).name} {ending}:", *(q[:400] for q in quoted)])
        )
    return done
