"""The shape of the tree, which import-linter cannot state."""

from __future__ import annotations

import graphlib
from collections import Counter
from pathlib import Path

import grimp
import pytest

pytestmark = pytest.mark.needs("dev")

ROOT = Path(__file__).parents[2]


def test_no_import_cycle_even_for_types():
    graph = grimp.build_graph("tilelang_ascend", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len([*graphlib.TopologicalSorter(imports).static_order()]) > 300


def test_no_folder_is_crowded():
    files = [path for top in ("tilelang_ascend", "tests") for path in (ROOT / top).rglob("*.py")]
    sizes = Counter(path.parent for path in files if path.name != "__init__.py")
    assert {folder: size for folder, size in sizes.items() if size > 20} == {}
