"""Build device objects with Huawei's toolchain.

For each launch this writes SYMBOL.mlir and SYMBOL.json, which says how to launch it. If CANN's
hivmc is on PATH it also writes SYMBOL.o. SOURCE is as for `compile`.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

from ..errors import TileError
from ..runtime.program import Program
from ..schedule.hfusion.for_vendor import placed_by_hand
from ._programs import configure_source, programs_of


def configure(parser: argparse.ArgumentParser) -> None:
    configure_source(parser)
    parser.add_argument("-o", "--output", default="build", type=Path, help="default: build")
    parser.add_argument(
        "--route",
        choices=("auto", "hfusion", "hivm"),
        default="auto",
        help="hfusion lets the vendor plan; hivm keeps our addresses and flags; auto takes hivm "
        "for a kernel with pins",
    )


def execute(arguments: argparse.Namespace) -> int:
    from ..backends.routes import export
    from ..runtime.program import estimated_seconds
    from ..target import toolchain

    with contextlib.redirect_stdout(sys.stderr):
        programs = programs_of(arguments)
    route = "hfusion" if arguments.route == "auto" else arguments.route
    if arguments.route == "auto" and any(map(_is_placed, programs)):
        route = "hivm"
    units = [
        (program._compiled.chip, unit)
        for program in programs
        for unit in export(program._compiled, route, estimated_seconds).units
    ]
    seen: Counter[str] = Counter()
    objects = []
    for _, unit in units:
        name = re.sub(r"\W", "_", unit.symbol)
        seen[name] += 1
        stem = arguments.output / (name if seen[name] == 1 else f"{name}-{seen[name]}")
        objects.append(stem.with_suffix(".o"))
        _write(stem.with_suffix(unit.suffix), unit.text.encode("utf-8", "surrogateescape"))
        _write(stem.with_suffix(".json"), f"{json.dumps(unit.description, indent=2)}\n".encode())
        objects[-1].unlink(missing_ok=True)  # it would not match the files beside it
    for (chip, unit), path in zip(units, objects):
        if not shutil.which(toolchain.back_end(chip)):
            raise TileError(
                f"no device object was built: `{toolchain.back_end(chip)}`, the last stage of "
                "Huawei's compiler, is not on PATH. It comes with the CANN toolkit, not with the "
                "wheel. Install CANN, source its set_env.sh, and run this again."
            )
        _write(path, toolchain.compile_object(unit.text, chip, unit.flags))
    return 0


def _is_placed(program: Program) -> bool:
    tiled = program._compiled.stages.get("tiled")
    return tiled is None or placed_by_hand(tiled()) is not None


def _write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise TileError(f"cannot write {path}: {error.strerror}") from None
    print(f"wrote {path}")
