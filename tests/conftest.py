import os

os.environ["TILE_ASCEND_VERIFY"] = "1"  # verify the IR after every pass
os.environ["TILE_ASCEND_CACHE"] = "off"  # or a second run would test no pass
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import re

import pytest
from extras import NEEDS, have
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path):
    """A file that needs an extra throughout may import it at the top."""
    if not collection_path.match("test_*.py"):
        return None
    text = collection_path.read_text(encoding="utf-8")
    mark = re.search(r"(?m)^pytestmark = pytest.mark.needs\((.*)\)", text)
    return True if mark and not all(map(have, re.findall(r"\w+", mark[1]))) else None


def pytest_collection_modifyitems(config, items):
    def can_run(item):
        return all(have(need) for mark in item.iter_markers("needs") for need in mark.args)

    config.hook.pytest_deselected(items=[item for item in items if not can_run(item)])
    items[:] = filter(can_run, items)


def pytest_terminal_summary(terminalreporter):
    for need, (_, words) in NEEDS.items():
        if not have(need):
            terminalreporter.write_line(f"left out: the tests and checks that need {words}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"{item.nodeid} was skipped, which CI forbids"
    return report
