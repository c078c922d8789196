"""`tile-ascend compare`."""

import json
import re
from pathlib import Path

import pytest
from reported import run_script

from tilelang_ascend.cli import main

RELEASED = Path(__file__).parents[1] / "saved" / "format-1" / "report.json"
BEFORE = """
@tile.kernel
def add(X, Y, Out, BLOCK: tile.Const):
    for i in tile.grid(X.shape[0], BLOCK):
        x = X[i]
        y = x * 2
        Out[i] = x + y

x = np.ones(2**18, np.float32)
add(x, x, x * 0, BLOCK=4096)
"""
AFTER = "\n\n" + BEFORE.replace("y = x * 2", "y = Y[i] * 2").replace("4096", "2048")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    scripts = {"before": BEFORE, "after": AFTER, "broken": BEFORE.replace("4096", "2**18")}
    for name, source in scripts.items():
        (folder / name).mkdir()
        run_script(folder / name, source)
    return {name: str(folder / name / "script.json") for name in scripts}


def test_it_compares_by_kernel_path_and_line(files, capsys):
    assert main(["compare", files["before"], files["after"]]) == 0
    shown = capsys.readouterr().out
    assert shown.count("add(float32[262144], ") == 1
    assert re.search(r"\n  GM -> UB bytes +1,048,576 +2,097,152 +\+100.0%", shown)
    assert re.search(r"\n  UB -> GM bytes +1,048,576 +1,048,576 +same", shown)
    # The lines have moved, and only the edited one has new traffic.
    assert re.search(r"line 10: y = Y\[i\] \* 2 .*\n +GM -> UB bytes +- +1,048,576 +new", shown)
    assert shown.count("\n    GM -> UB") == 1 and "old line" not in shown


@pytest.mark.parametrize(
    ("old", "new", "option", "fault"),
    [
        ("before", "after", "--max-traffic-growth=99%", "GM -> UB +100.0%"),
        ("before", "after", "--max-traffic-growth=100", None),
        ("before", "after", "--max-time-growth=2", "time +"),
        ("before", "after", "--max-time-growth=200", None),
        ("after", "before", "--max-time-growth=0", None),
        ("before", "before", "--max-traffic-growth=0", None),
        ("before", "broken", "--max-time-growth=5", "it raised"),
    ],
)
def test_growth_past_a_threshold_fails(files, capsys, old, new, option, fault):
    assert main(["compare", option, files[old], files[new]]) == bool(fault)
    errors = capsys.readouterr().err
    assert fault in errors if fault else not errors


def test_a_faster_kernel_does_not_hide_a_slower_one(tmp_path, capsys):
    report = json.loads(RELEASED.read_text())
    for name, times in (("old", (1, 9)), ("new", (2, 1))):
        reports = [report | {"kernel": k, "seconds": t} for k, t in zip("ab", times)]
        (tmp_path / name).write_text(json.dumps({"format": 1, "reports": reports}))
    assert main(["compare", "--max-time-growth=5", str(tmp_path / "old"), str(tmp_path / "new")])
    assert capsys.readouterr().err == "FAILED a on Ascend910B1: time +100.0%\n"


def test_a_released_report_opens_whole(tmp_path, capsys):
    import linear_gelu

    import tilelang_ascend as tile

    specs = [((40, 50), "f2"), ((50, 20), "f2"), ((20,), "f4"), ((40, 20), "f2")]
    now = linear_gelu.linear_gelu.compile(*(tile.Spec(*spec) for spec in specs)).estimate()
    (tmp_path / "now.json").write_text(json.dumps(now.to_dict()))
    assert main(["compare", str(RELEASED), str(tmp_path / "now.json")]) == 0
    kernel = capsys.readouterr().out.partition("All kernels")[0]
    for path in json.loads(RELEASED.read_text())["paths"]:
        ends = path["source"], path["destination"]
        assert re.search(
            f"{' -> '.join(ends)} bytes +{path['bytes']:,} +{now.bytes(*ends):,}", kernel
        )
    assert re.search(r"time +6.1 us +\d", kernel) and "lists no lines" in kernel


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (None, "cannot read"),
        ("<html>", "not a saved report"),
        ("[]", "not a saved report"),
        ('{"format": 1, "traceEvents": []}', "not a saved report"),
        ('{"format": 1, "reports": [{"kernel": "k", "seconds": "1"}]}', "not a saved report"),
        ('{"format": 2, "reports": []}', "format 2"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, capsys, text, reason):
    if text:
        (tmp_path / "bad.json").write_text(text)
    assert main(["compare", str(RELEASED), str(tmp_path / "bad.json")]) == 1
    errors = capsys.readouterr().err
    assert reason in errors and "bad.json" in errors
