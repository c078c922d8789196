"""Each kernel of the gallery passes its property test, and compiles once for all sizes."""

import runpy
from pathlib import Path

import pytest
from support import TARGETS

ROOT = Path(__file__).parents[2]
PATHS = [path for path in sorted(ROOT.glob("examples/*/*.py")) if path.parent.name != "models"]
GALLERY = {path.stem: runpy.run_path(str(path)) for path in PATHS}
CASES = [(name, target) for name in GALLERY for target in GALLERY[name].get("TARGETS", TARGETS)]


@pytest.mark.parametrize(("name", "target"), CASES)
def test_gallery(name, target):
    example = GALLERY[name]
    example["test"](4, target)
    tiles = example.get("TILES_950", {}) if target == "950" else {}
    assert "tile.size" in example[name].compile(*example["specs"](), target=target, **tiles).mlir()


def test_the_table_lists_every_kernel():
    table = (ROOT / "docs" / "results" / "gallery.md").read_text(encoding="utf-8")
    assert [name for name in GALLERY if f"[`{name}`]" not in table] == []
