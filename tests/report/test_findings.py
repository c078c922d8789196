"""A page hides no finding, warning or error, and counts what it leaves out."""

import html
import re
import warnings

import pytest
from reported import run_script

from tilelang_ascend.emulator.report import page as pages

SCATTER = """
@tile.kernel
def scatter(X, Index, Out, BLOCK: tile.Const = 1):
    for b in tile.grid(8):
        Out[Index[b], :] = X[b, :]

x = np.arange(512, dtype="f4").reshape(8, 64)
racy, clean = np.int32([0, 1, 2, 3, 3, 5, 6, 7]), np.arange(8, dtype="i4")
"""


def run(folder, source, *options):
    with warnings.catch_warnings(record=True):
        warnings.simplefilter("always")
        status, page, saved = run_script(folder, source, *options)
    body = page.partition("<body>")[2]
    return status, html.unescape(body.partition('id="launches"')[0]), body, saved


def test_a_later_clean_launch_does_not_hide_a_race(tmp_path):
    calls = "scatter(x, racy, x * 0)\nscatter(x, clean, x * 0)"
    _, top, body, saved = run(tmp_path, SCATTER + calls, "--checks=warn")
    (finding,) = saved["reports"][0]["findings"]
    assert finding["message"] in top and "1 of 2 calls" in top
    assert re.search(r"Out\[Index\[b\], :\] = X\[b, :\]</code><a [^>]*>RaceError<", body)


def test_a_launch_that_raised_is_on_the_page_once(tmp_path):
    status, top, _, saved = run(tmp_path, SCATTER + "scatter(x, racy, x * 0)")
    (failure,) = saved["failures"]
    assert (status, saved["reports"]) == (1, [])
    (finding,) = failure["findings"]
    assert (failure["kernel"], finding["kind"]) == ("scatter", "RaceError")
    assert finding["message"] in top and "1 finding and 0 warnings" in top


def test_an_error_that_the_script_caught_is_on_the_page(tmp_path):
    calls = (
        "try:\n    scatter(x, racy, x * 0)\nexcept tile.RaceError:\n    scatter(x, clean, x * 0)"
    )
    status, top, _, saved = run(tmp_path, SCATTER + calls)
    assert (status, len(saved["reports"])) == (0, 1) and "RaceError" in top


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("scatter(np.ones((8, 2**17), 'f4'), clean, np.ones((8, 2**17), 'f4'))", "UB overflow"),
        ("scatter(x, clean, x * 0)\nassert not x.any(), '<b>wrong</b>'", "<b>wrong</b>"),
    ],
)
def test_the_error_that_ended_the_script_is_on_the_page(tmp_path, ending, kind):
    status, top, body, _ = run(tmp_path, SCATTER + ending)
    assert status == 1 and kind in top and "<b>wrong" not in body


def test_a_short_launch_keeps_its_finding_and_what_is_left_out_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "_MOST_TIMELINES", 1)
    calls = "scatter(x, racy, x * 0)\nfor n in (2, 3) * 25:\n    scatter(x, clean, x * 0, BLOCK=n)"
    _, top, body, _ = run(tmp_path, SCATTER + calls, "--checks=warn")
    assert "RaceError" in top and "51 calls" in top
    assert body.count('data-launch="') == 3 and "timelines of the 2 shortest are left out" in body


def test_a_warning_is_on_the_page_and_at_its_line(tmp_path):
    source = SCATTER + "scatter(x * 0, racy, x * 0)"  # the racing blocks store equal values
    _, top, body, saved = run(tmp_path, source)
    (warning,) = saved["reports"][0]["warnings"]
    assert warning["message"] in top and re.search(r"</code><a [^>]*>DeviceWarning<", body)


def test_a_warning_that_belongs_to_no_launch_is_on_the_page(tmp_path):
    source = "import warnings\nwarnings.warn(tile.DeviceWarning('this tensor is on the host'))"
    _, top, _, saved = run(tmp_path, source)
    assert "this tensor is on the host" in top and len(saved["warnings"]) == 1


def test_what_a_launch_found_before_it_raised_is_on_the_page(tmp_path):
    source = """
@tile.kernel(sync="manual")
def stuck(X):
    for i in tile.grid(1):
        x = tile.alloc((64,), X.dtype, tile.UB)
        tile.copy(X[:], x)
        tile.copy(x, X[:])
    for i in tile.grid(1):
        assert X[0] > 1

stuck(np.ones(64, "f4"))
"""
    status, top, _, saved = run(tmp_path, source, "--checks=warn")
    *earlier, error = saved["failures"][0]["findings"]
    assert (status, earlier[0]["kind"]) == (1, "RaceError")
    assert earlier[0]["message"] in top and error["message"] in top


def test_a_script_that_launches_nothing_says_so(tmp_path):
    assert "No kernel was launched" in run(tmp_path, "")[1]
