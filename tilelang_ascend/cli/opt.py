"""Run passes on the IR of any stage, and print the result.

`tile-ascend compile --stage NAME` prints the IR to start from.
"""

from __future__ import annotations

import argparse
import sys

from ..diagnostics import collecting
from ..frontends.mlir.load import read_module, target_of
from ..ir.mlir import print_mlir
from ..options import Options
from ..runtime.session import default_target
from ..schedule.pipeline import run_alone
from ..target.chips import chip_named


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE.mlir")
    add("--passes", default="", metavar="A,B", help="their names, in order")
    add("--target", help="by default the file's own, or else a2")
    add("--generic", action="store_true", help="print MLIR's generic form")
    add("--locations", action="store_true", help="print each op's source line")


def execute(arguments: argparse.Namespace) -> int:
    module = read_module(arguments.file)
    names = [name.strip() for name in arguments.passes.split(",") if name.strip()]
    chip = chip_named(arguments.target or target_of(module) or default_target())
    with collecting() as said:
        result = run_alone(module, names, chip, Options())
    print(print_mlir(result, arguments.generic, arguments.locations))
    for text in (*said.remarks, *said.warnings):
        print(text, file=sys.stderr)
    return 0
