"""Print a stage of compilation.

SOURCE is a script, whose launches are shown; or SCRIPT:KERNEL with --arg for each argument; or
an MLIR file.
"""

from __future__ import annotations

import argparse
import contextlib
import sys

from ._programs import configure_source, programs_of


def configure(parser: argparse.ArgumentParser) -> None:
    configure_source(parser)
    add = parser.add_argument
    add("--stage", default="hivm", help="ast, traced, hfusion, hivm (default), or a pass's name")
    add("--generic", action="store_true", help="print MLIR's generic form")
    add("--locations", action="store_true", help="print each op's source line")


def execute(arguments: argparse.Namespace) -> int:
    with contextlib.redirect_stdout(sys.stderr):
        programs = programs_of(arguments)
    for program in programs:
        if arguments.stage == "ast" and program._compiled.python:
            print(program._compiled.python())
        else:
            print(
                program.mlir(
                    arguments.stage, generic=arguments.generic, locations=arguments.locations
                )
            )
    return 0
