"""Run a script, a module or an MLIR file, printing the report of each launch."""

from __future__ import annotations

import argparse
from contextlib import nullcontext
from typing import Any

from ..frontends.host import emulating
from ..target.chips import chip_named
from ._console import is_mlir
from ._echo import echoing_reports
from ._outputs import add_options, writing
from ._scripts import exit_status

_CHECKS = {"on": True, "strict": True, "warn": "warn", "off": False}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--target", help="for launches that name none (default: a2)")
    add("--checks", choices=_CHECKS, help="warn: report each distinct finding and go on")
    add("--nan-check", action="store_true", help="name the first op to produce NaN or infinity")
    add("--vendor-check", action="store_true", help="put Triton kernels through Huawei's compiler")
    add("--dialect", choices=("ascendc_pto", "npuir"), help="of TileLang (default: detect it)")
    add("--quiet", action="store_true", help="print no reports")
    add_options(parser)
    add("-m", dest="is_module", action="store_true", help="SCRIPT names a module")
    add("script", metavar="SCRIPT")
    add("args", nargs=argparse.REMAINDER, metavar="ARGS")


def execute(arguments: argparse.Namespace) -> int:
    overrides: dict[str, Any] = {"nan_check": True} if arguments.nan_check else {}
    if arguments.checks:
        overrides["checks"] = _CHECKS[arguments.checks]
    if arguments.dialect:
        overrides["dialect"] = arguments.dialect
    if arguments.target:
        overrides["target"] = chip_named(arguments.target).name
    if arguments.vendor_check:
        overrides["vendor_check"] = True
    with (
        writing(arguments),
        emulating(overrides),
        nullcontext() if arguments.quiet else echoing_reports(),
    ):
        if is_mlir(arguments.script) and not arguments.is_module:
            from ._mlir_files import run_mlir

            return run_mlir(arguments.script, arguments.args, arguments.target, arguments.quiet)
        return exit_status(arguments.script, arguments.args, arguments.is_module)
