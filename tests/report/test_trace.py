"""The trace for Perfetto."""

import itertools
import json
from collections import defaultdict

import numpy as np
import pytest
from reported import linear, linear_report, run_script
from support import normal

from tilelang_ascend.emulator.report import trace


def events_of(report, folder):
    report.save_trace(folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def lanes_of(events, phases="X"):
    names = {
        (e["pid"], e.get("tid")): e["args"]["name"] for e in events if "name" in e.get("args", ())
    }
    lanes = defaultdict(list)
    for event in (event for event in events if event["ph"] in phases):
        lanes[names[event["pid"], None], names[event["pid"], event["tid"]]].append(event)
    return lanes


def test_a_trace_has_a_lane_for_each_core_and_pipe(tmp_path):
    report = linear_report()
    lanes = lanes_of(events_of(report, tmp_path))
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
    scalar = [sum(e["dur"] for e in events) for (_, pipe), events in lanes.items() if pipe == "S"]
    assert max(scalar) == pytest.approx(report.busy("S") * 1e6, abs=5e-3)


def test_each_cube_core_is_beside_its_vector_cores(tmp_path):
    events = events_of(linear_report(), tmp_path)
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    ranks = {e["pid"]: e["args"]["sort_index"] for e in events if e["name"] == "process_sort_index"}
    expected = [
        c for n in range(4) for c in (f"Cube {n}", f"Vector {2 * n}", f"Vector {2 * n + 1}")
    ]
    assert [names[pid] for pid in sorted(names, key=ranks.get)][1:] == expected


def test_flags_are_arrows_from_one_bar_to_a_later_one(tmp_path):
    events = events_of(linear_report(), tmp_path)
    bars, arrows = lanes_of(events), defaultdict(dict)
    for lane, ends in lanes_of(events, "sf").items():
        for end in ends:
            assert any(bar["ts"] <= end["ts"] <= bar["ts"] + bar["dur"] for bar in bars[lane])
            arrows[end["id"]][end["ph"]] = lane, end["ts"]
    assert all(arrow["s"][1] < arrow["f"][1] for arrow in arrows.values())
    assert {(arrow["s"][0], arrow["f"][0]) for arrow in arrows.values()} >= {
        (("Cube 1", "MTE1"), ("Cube 1", "M")),
        (("Cube 1", "FIX"), ("Vector 2", "MTE2")),
        (("Cube 1", "FIX"), ("Vector 3", "MTE2")),
        (("Vector 3", "V"), ("Vector 3", "MTE3")),
    }


def test_vector_functions_go_by_their_ops(tmp_path):
    import flash_attention

    q = normal(np.float16, 1, 64, 16)
    report = flash_attention.attention.compile(q, q, q, q, target="950").estimate()
    names = {bar["name"] for bar in lanes_of(events_of(report, tmp_path))["Vector 0", "V"]}
    assert "call" not in names and any({"sub", "exp"} <= set(n.split(" + ")) for n in names)


def test_a_long_trace_is_cut_short_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "_MOST_EVENTS", 4000)
    report = linear_report(2**20)
    lanes = lanes_of(events_of(report, tmp_path))
    (rest,) = lanes["Cube 0", "the rest"]
    assert rest["ts"] + rest["dur"] == pytest.approx(report.seconds * 1e6, rel=0.05)
    assert sum(map(len, lanes.values())) < 6000


def test_a_launch_of_no_blocks_can_be_drawn(tmp_path):
    a, b = normal(np.float16, 0, 64), normal(np.float16, 64, 64)
    report = linear(a, b, np.empty((0, 64), np.float32))
    report.save_html(tmp_path / "page.html")
    assert report.seconds == 0 and not lanes_of(events_of(report, tmp_path))


def test_a_scripts_launches_lie_end_to_end(tmp_path):
    source = """
@tile.kernel
def double(X):
    for i in tile.grid(X.shape[0], 256):
        X[i] = X[i] * 2

for size in (1000, 1000, 5000):
    double(np.ones(size, np.float32))
raise SystemExit(3)
"""
    status, _, saved = run_script(tmp_path, source, f"--trace={tmp_path / 'trace.json'}")
    assert (status, saved["format"]) == (3, 1)
    assert [report["paths"][0]["bytes"] for report in saved["reports"]] == [4000, 4000, 20000]
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [e["dur"] for e in lanes_of(events)["Launches (estimated)", "kernel"]] == pytest.approx(
        [report["seconds"] * 1e6 for report in saved["reports"]], abs=2e-3
    )
