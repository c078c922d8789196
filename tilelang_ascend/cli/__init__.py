"""The `tile-ascend` command. Each subcommand is a module with `configure` and `execute`."""

from __future__ import annotations

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import TileError
from ._console import tolerant_streams


def main(argv: Sequence[str] | None = None) -> int:
    with tolerant_streams():
        return _execute(argv)


def _execute(argv: Sequence[str] | None) -> int:
    parser = argparse.ArgumentParser(
        prog="tile-ascend", description="Write, check and tune Ascend NPU kernels without a device."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"{__name__}.{found.name}")
            summary = (module.__doc__ or "").partition("\n")[0]
            command = commands.add_parser(found.name, help=summary, description=module.__doc__)
            module.configure(command)
            command.set_defaults(execute=module.execute)
    arguments = parser.parse_args(argv)
    try:
        # A command shows what a failing script compiled, and then fails too.
        return int(arguments.execute(arguments) or vars(arguments).get("script_status", 0))
    except TileError as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1
