"""Sends production-style kernels down each route to a device.

A kernel counts if the route exports it, and what would ship passes every check on the emulator
with the results of plain Python. Nothing here runs on a device.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from pathlib import Path

import tilelang_ascend as tile

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "helpers"))

from production_kernels import CASES
from shipping import shipped

ROUTES = {"pto": ["a2"], "hivm": ["a2", "950"], "hfusion": ["a2", "950"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--route", action="append", choices=ROUTES, help="default: each")
    warnings.simplefilter("ignore", tile.DeviceWarning)
    for route in parser.parse_args().route or ROUTES:
        for target in ROUTES[route]:
            right = 0
            for name, case in CASES.items():
                try:
                    case.verify(shipped(case.compile(target), route))
                    right += 1
                except (tile.TileError, AssertionError) as error:
                    print(f"  {name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}")
            print(f"{route} on {target}: {right} of {len(CASES)}", flush=True)


if __name__ == "__main__":
    main()
