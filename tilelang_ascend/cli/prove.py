"""Prove that a kernel stays in bounds and has no race between blocks, at all its sizes.

SOURCE is SCRIPT:KERNEL with --arg for each argument, as in --arg rows,cols<=4096:float32; or a
script, whose programs are proved; or an MLIR file. The status is 0 only if all is proved.
"""

from __future__ import annotations

import argparse
import contextlib
import sys

from ._programs import configure_source, programs_of


def configure(parser: argparse.ArgumentParser) -> None:
    configure_source(parser)
    parser.add_argument(
        "--seconds", type=float, default=60, help="the solver's time for each program (60)"
    )


def execute(arguments: argparse.Namespace) -> int:
    with contextlib.redirect_stdout(sys.stderr):
        programs = programs_of(arguments)
    status = 0
    for program in programs:
        proof = program.prove(seconds=arguments.seconds)
        print(proof)
        status |= not proof.holds
    return status
