"""The Python blocks of each page run, in order, as one script; and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*/*.md"))]


def blocks_of(page):
    return re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8"))


def with_needs(page):
    """A page says what its code needs in a comment: `<!-- needs: torch vendor -->`."""
    needs = re.findall(r"<!-- needs: (.*?) -->", page.read_text(encoding="utf-8"))
    return pytest.param(page, marks=pytest.mark.needs(*" ".join(needs).split()), id=page.name)


@pytest.mark.parametrize("page", [with_needs(page) for page in PAGES if blocks_of(page)])
def test_code_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(blocks_of(page)), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`]*`", "", page.read_text(encoding="utf-8"))
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [
        page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme
    ] == []
