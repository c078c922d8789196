"""Property-based tests for kernels. Needs the `testing` extra. See docs/guide/testing.md."""

import importlib.util

if importlib.util.find_spec("hypothesis") is None:
    raise ImportError("tile.testing needs Hypothesis, the extra `testing`")

from .assertions import assert_fits, assert_reads_once, assert_traffic, assert_writes_once
from .case import Case, Counterexample
from .search import Summary, check
from .steered import lengths, offsets, page_tables, permutations
from .strategies import arrays, cases, sizes

__all__ = [
    "Case", "Counterexample", "Summary", "arrays", "assert_fits", "assert_reads_once",
    "assert_traffic", "assert_writes_once", "cases", "check", "lengths", "offsets",
    "page_tables", "permutations", "sizes",
]  # fmt: skip
