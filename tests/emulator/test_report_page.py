"""Traces, pages, and the command line's files. Pages are opened in headless Chromium."""

import itertools
import json
import re
import subprocess
from collections import defaultdict
from html import unescape

import numpy as np
import pytest
from extras import chromium
from support import normal

import tilelang_ascend as tile
from tilelang_ascend.cli import main
from tilelang_ascend.emulator.report import trace
from tilelang_ascend.emulator.report.listing import lines_of
from tilelang_ascend.emulator.report.timeline import lifetimes, timelines

f16, f32 = np.float16, np.float32


@tile.kernel
def linear(A, B, C):
    for m in tile.grid(A.shape[0], 64):
        y = A[m, :] @ B[:, :]  # </code><script>document.title = "taken"</script>
        C[m, :] = tile.exp(y)


def linear_report(rows=256):
    specs = tile.Spec((rows, 64), f16), tile.Spec((64, 64), f16), tile.Spec((rows, 64), f32)
    return linear.compile(*specs).estimate()


def lanes_of(path):
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["pid"], e.get("tid")): e["args"]["name"] for e in events if "name" in e["args"]}
    lanes = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        lanes[names[event["pid"], None], names[event["pid"], event["tid"]]].append(event)
    return lanes


def test_a_trace_has_a_lane_for_each_core_and_pipe(tmp_path):
    report = linear_report()
    report.save_trace(tmp_path / "trace.json")
    lanes = lanes_of(tmp_path / "trace.json")
    assert {core for core, pipe in lanes if pipe == "M"} == {f"Cube {n}" for n in range(4)}
    assert {core for core, pipe in lanes if pipe == "V"} == {f"Vector {n}" for n in range(8)}
    for events in lanes.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in itertools.pairwise(events))
        assert events[-1]["ts"] + events[-1]["dur"] <= report.seconds * 1e6 + 1e-3
    (product,), (exp,) = lanes["Cube 0", "M"], lanes["Vector 0", "V"]
    assert product["dur"] == pytest.approx(report.busy("M") * 1e6, abs=2e-3)
    assert product["ts"] < exp["ts"] and "tile.exp(y)" in exp["args"]["source"]
    stores = [e for (_, pipe), events in lanes.items() if pipe == "MTE3" for e in events]
    assert sum(event["args"]["bytes"] for event in stores) == report.bytes("UB", "GM")


def test_a_long_trace_is_cut_short_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "_MOST_EVENTS", 2000)
    report = linear_report(2**20)
    report.save_trace(tmp_path / "trace.json")
    lanes = lanes_of(tmp_path / "trace.json")
    (rest,) = lanes["Cube 0", "the rest"]
    assert rest["ts"] + rest["dur"] == pytest.approx(report.seconds * 1e6, rel=0.05)
    assert sum(map(len, lanes.values())) < 3000


def test_each_line_gets_its_traffic_and_time():
    report = linear_report()
    lines = {line.text.split()[0]: line for line in lines_of(report._times).values()}
    assert lines["y"].moved["GM", "L1"] == report.bytes("GM", "L1")
    assert lines["y"].seconds["M"] == pytest.approx(report.busy("M"))
    assert lines["C[m,"].moved["UB", "GM"] == 256 * 64 * 4
    assert lines["C[m,"].seconds["V"] == pytest.approx(report.busy("V"))


def test_a_buffer_lives_from_its_write_to_its_last_read():
    ((spans, _),) = timelines(linear_report()._times[0].with_extents(), [0], 100)
    by_unit = {span.task.unit: span for span in spans}
    (life,) = lifetimes(spans)["L0C"]
    assert life.last - life.first == 64 * 64 * 4
    assert (life.start, life.end) == (by_unit["M"].start, by_unit["FIX"].end)


PROBE = """<script>
const plot = document.querySelector(".zoom"), box = plot.parentNode.getBoundingClientRect();
const drawn = [...plot.querySelectorAll("rect")].map(bar => bar.getBoundingClientRect());
const before = plot.viewBox.baseVal.width;
plot.dispatchEvent(new WheelEvent("wheel", {deltaY: -1, ctrlKey: true, bubbles: true}));
const facts = {
  title: document.title,
  text: document.body.innerText,
  charts: document.querySelectorAll("svg[role=img]").length,
  bars: drawn.filter(bar => bar.width > 0 && bar.height > 0 && bar.right <= box.right + 1).length,
  zoom: before / plot.viewBox.baseVal.width,
  sideways: document.documentElement.scrollWidth > innerWidth,
};
document.body.innerHTML = "<pre></pre>";
document.body.firstChild.textContent = JSON.stringify(facts);
</script>"""


@pytest.mark.needs("browser")
def test_the_page_works_in_a_browser(tmp_path):
    browser = chromium()
    report, path = linear_report(), tmp_path / "page.html"
    report.save_html(path)
    text = path.read_text()
    assert not re.search(r"\b(src|href)=|url\(|@import", text)
    path.write_text(text.replace("</body>", PROBE + "</body>"))
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", path.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    facts = json.loads(unescape(re.search(r"<body><pre>(.*)</pre>", dom, re.S)[1]))
    assert (facts["title"], facts["charts"], facts["sideways"]) == ("linear", 3, False)
    assert facts["bars"] > 15 and facts["zoom"] == pytest.approx(1.25)
    assert report.to_dict()["bottleneck"] in facts["text"]
    assert '<script>document.title = "taken"</script>' in facts["text"]
    assert "64 KiB" in facts["text"] and "TOP/s" in facts["text"]


def test_a_launch_of_no_blocks_can_be_drawn(tmp_path):
    report = linear(normal(f16, 0, 64), normal(f16, 64, 64), np.empty((0, 64), f32))
    report.save_html(tmp_path / "page.html")
    report.save_trace(tmp_path / "trace.json")
    assert report.seconds == 0 and not lanes_of(tmp_path / "trace.json")


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(tile.TileError, match=r"cannot write .*missing"):
        linear_report().save_html(tmp_path / "missing" / "page.html")


SCRIPT = """
import numpy as np
import tilelang_ascend as tile

@tile.kernel
def double(X):
    for i in tile.grid(X.shape[0], 256):
        X[i] = X[i] * 2

for size in (1000, 1000, 5000):
    double(np.ones(size, np.float32))
raise SystemExit(3)
"""


def test_the_command_line_writes_every_launch_even_if_the_script_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    assert main(["run", "--html=a.html", "--trace=b.json", "--json=c.json", "script.py"]) == 3
    saved = json.loads((tmp_path / "c.json").read_text())
    assert saved["format"] == 1
    assert [report["paths"][0]["bytes"] for report in saved["reports"]] == [4000, 4000, 20000]
    launches = lanes_of(tmp_path / "b.json")["Launches (estimated)", "kernel"]
    assert [e["dur"] for e in launches] == pytest.approx(
        [report["seconds"] * 1e6 for report in saved["reports"]], abs=2e-3
    )
    assert (tmp_path / "a.html").read_text().count("<section>") == 2


@pytest.mark.parametrize("path", ["missing/a.html", "script.py", "."])
def test_the_command_line_refuses_a_bad_path_before_it_runs(tmp_path, monkeypatch, capsys, path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text(SCRIPT)
    assert main(["run", "--html", path, "script.py"]) not in (0, 3)
    assert "--html" in capsys.readouterr().err
    assert (tmp_path / "script.py").read_text() == SCRIPT
