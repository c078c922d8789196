"""Build kernels for a device with Huawei's toolchain.

For each launch this writes the route's text (SYMBOL.cpp or SYMBOL.mlir) and SYMBOL.json, which says
how to launch it. With CANN it also writes the binary. What a route would ship is first run on the
emulator, and must give the kernel's results. SOURCE is as for `compile`.
"""

from __future__ import annotations

import argparse
import contextlib
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from ._programs import Calls, configure_source, given_arguments, programs_of

if TYPE_CHECKING:
    from ..device.building import Shipment


def configure(parser: argparse.ArgumentParser) -> None:
    configure_source(parser)
    parser.add_argument("-o", "--output", default="build", type=Path, help="default: build")
    parser.add_argument(
        "--route",
        choices=("auto", "pto", "hivm", "hfusion"),
        default="auto",
        help="pto keeps every address, pin and flag; hivm all but those of L0A and L0B; hfusion "
        "none. auto takes the first of these that accepts the kernel",
    )
    parser.add_argument(
        "--no-check", action="store_true", help="do not run the route's code on the emulator"
    )


def execute(arguments: argparse.Namespace) -> int:
    from ..device.building import Folder, ship, ship_by_best_route
    from ..device.rehearsal import made_up_example, run_quietly

    calls = Calls()
    with contextlib.redirect_stdout(sys.stderr), calls.recording():
        programs = programs_of(arguments)
    shipments = []
    for compiled in programs:
        program, given = calls.first_of(compiled) or (compiled, None)
        if arguments.no_check:
            example = None
        elif given is None:
            example = made_up_example(program, given_arguments(arguments))
        else:
            example = run_quietly(program, given)
        auto, route = arguments.route == "auto", arguments.route
        shipments.append(
            ship_by_best_route(program, example) if auto else ship(program, route, example)
        )
        data = "made-up data" if given is None else "the script's arguments"
        _tell(shipments[-1], "as asked" if arguments.no_check else "", data, program.remarks)
    folder = Folder(arguments.output, keep=Path(arguments.source))
    for shipment in shipments:
        for path in folder.write_sources(shipment.export):
            print(f"wrote {path}")
    for path in folder.write_binaries():
        print(f"wrote {path}")
    return 0


def _tell(shipment: Shipment, unchecked: str, data: str, known: list[str]) -> None:
    exported = shipment.export
    unchecked = unchecked or "as no made-up data passes the checks; build a script that calls it"
    check = f"checked on {data}" if shipment.rehearsed else f"NOT checked, {unchecked}"
    print(f"{exported.shipped.name}: route {exported.route}, {check}")
    notes = [f"not {route}: {error}" for route, error in shipment.passed_over.items()]
    notes += [remark for remark in exported.shipped.remarks if remark not in known]
    notes += map(str, shipment.rehearsed.report.warnings if shipment.rehearsed else ())
    for note in notes:
        print(textwrap.indent(note, "  "))
