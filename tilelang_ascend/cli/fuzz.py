"""Test the compiler on random kernels, and print a shrunk case of each kind of fault."""

from __future__ import annotations

import argparse
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import Any

from ..errors import TileError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--count", type=int, default=100, help="how many kernels (default 100)")
    parser.add_argument("--seed", type=int, default=0, help="the first kernel's seed (default 0)")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--python", action="store_true", help="draw scalars, aliases and helpers")
    what.add_argument("--mutate", action="store_true", help="damage each kernel first")
    what.add_argument("--vendor", action="store_true", help="also use Huawei's compiler")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=int, default=1, help="how many processes (default 1)")
    where.add_argument("--dask", metavar="ADDRESS", help="run on the Dask scheduler there")


def _executor(arguments: argparse.Namespace, stack: ExitStack) -> Any:
    if arguments.dask:
        try:
            from distributed import Client
        except ImportError:
            raise TileError(
                '--dask needs the extra `dask`: pip install ".[dask]" in the checkout'
            ) from None
        return stack.enter_context(Client(arguments.dask))  # type: ignore[no-untyped-call]
    return stack.enter_context(ProcessPoolExecutor(arguments.jobs)) if arguments.jobs > 1 else None


def execute(arguments: argparse.Namespace) -> int:
    from ..fuzz.campaign import ALL_ROUTES, MUTANTS, OWN_ROUTES, PYTHON_ROUTES, fuzz

    seeds = range(arguments.seed, arguments.seed + arguments.count)
    kinds: Counter[str] = Counter()
    faults: set[str] = set()
    warnings.simplefilter("ignore", SyntaxWarning)  # Python's own remarks on damaged kernels
    with ExitStack() as stack:
        routes = MUTANTS if arguments.mutate else ALL_ROUTES if arguments.vendor else OWN_ROUTES
        routes, grammar = (PYTHON_ROUTES, "python") if arguments.python else (routes, "tiles")
        for trial in fuzz(seeds, routes, _executor(arguments, stack), grammar):
            verdict = trial.verdict
            kinds[verdict.kind] += 1
            if verdict.is_fault and verdict.signature not in faults:
                faults.add(verdict.signature)
                print(f"# seed {trial.seed}, {trial.setting}\n{verdict.kind}: {verdict.message}")
                print(trial.source if verdict.kind == "lost" else trial.shrunk(), flush=True)
    print(f"{len(seeds)} kernels: " + ", ".join(f"{n} {kind}" for kind, n in kinds.most_common()))
    return int(bool(faults))
