"""The parts of a report add up, and its buffers are the kernel's."""

import re
from collections import Counter

import flash_attention
import moe_dispatch
import numpy as np
import pytest
from reported import linear_report, run_script

import tilelang_ascend as tile
from tilelang_ascend.emulator.report.buffers import buffers_of, lifetimes
from tilelang_ascend.emulator.report.timeline import timelines
from tilelang_ascend.emulator.timing.bottleneck import duration

f32 = tile.float32


def attention(target="a2", **consts):
    q = tile.Spec((2, 500, 64), tile.float16)
    return flash_attention.attention.compile(q, q, q, q, BM=64, target=target, **consts).estimate()


def steered_by_data():
    experts = np.arange(40, dtype=np.int32) % 3
    return moe_dispatch.assign_rows(experts, experts * 0, np.empty(3, np.int32), BLOCK=2)


@tile.kernel
def two_grids(X, Y):
    for i in tile.grid(X.shape[0], 4096):
        Y[i] = tile.exp(X[i])
    for i in tile.grid(X.shape[0], 512):
        X[i] = Y[i] + 1


REPORTS = {
    "attention": attention,
    "causal on the 950": lambda: attention("950", CAUSAL=True),
    "steered by data": steered_by_data,
    "two launches": lambda: two_grids.compile(*[tile.Spec((10**6,), f32)] * 2).estimate(),
}


@pytest.mark.parametrize("name", REPORTS)
def test_the_lines_add_up_and_all_forms_agree(name):
    report = REPORTS[name]()
    saved, text, page = report.to_dict(), str(report), report._repr_html_()
    lines, seconds = saved["lines"], report.seconds
    assert saved["start_seconds"] + sum(x["seconds"] for x in lines) == pytest.approx(seconds)
    for unit, busy in saved["busy"].items():
        assert sum(line["busy"].get(unit, 0) for line in lines) == pytest.approx(busy)
        assert busy <= (seconds - saved["start_seconds"]) * 1.001
    assert all(line["seconds"] > 0 for line in lines if line["paths"])
    moved = Counter()
    for path in (path for line in lines for path in line["paths"]):
        moved[path["source"], path["destination"]] += path["bytes"]
    assert moved == {(p["source"], p["destination"]): p["bytes"] for p in saved["paths"]}

    shares = {"start-up": saved["start_seconds"], **saved["busy"]}
    for unit, busy in ((unit, busy) for unit, busy in shares.items() if busy):
        assert re.search(f"{unit} +{duration(busy)} +{busy / seconds:.0%}\n", text)
        assert f"{duration(busy)}, {busy / seconds:.0%}" in page
    if saved["limit"] not in ("HBM", "L2"):
        said = set(re.findall(r"\d+%", saved["bottleneck"]))
        assert said and said <= {f"{busy / seconds:.0%}" for busy in shares.values()}
    assert all(advice["message"] in text for advice in saved["advice"])


def test_each_line_gets_its_own_work():
    report = linear_report()
    lines = {line["source"].split()[0]: line for line in report.to_dict()["lines"]}
    assert lines["y"]["busy"]["M"] == pytest.approx(report.busy("M"))
    assert lines["C[m,"]["busy"]["V"] == pytest.approx(report.busy("V"))
    assert lines["C[m,"]["paths"] == [{"source": "UB", "destination": "GM", "bytes": 256 * 64 * 4}]


def squared(x):
    return x * x


def fourth(x):
    return squared(squared(x))


def test_a_helpers_work_is_charged_to_the_line_that_calls_it():
    @tile.kernel
    def power(X):
        for i in tile.grid(X.shape[0], 256):
            X[i] = fourth(X[i])

    lines = power.compile(tile.Spec((1024,), f32)).estimate().to_dict()["lines"]
    assert [x["source"].strip() for x in lines if "V" in x["busy"]] == ["X[i] = fourth(X[i])"]


TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def spread(x):
    return tl.max(x, 0) - tl.sum(x, 0)

@triton.jit
def rows(X, Out, N: tl.constexpr):
    x = tl.load(X + tl.program_id(0) * N + tl.arange(0, N))
    tl.store(Out + tl.program_id(0), spread(x))

rows[(4,)](torch.ones(4, 256, device="npu"), torch.ones(4, device="npu"), N=256)
"""


@pytest.mark.needs("triton")
def test_tritons_library_is_charged_to_the_authors_line(tmp_path):
    import json
    import subprocess
    import sys

    (tmp_path / "k.py").write_text(TRITON)
    command = [sys.executable, "-m", "tilelang_ascend", "run", "--json=k.json", "k.py"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (report,) = json.loads((tmp_path / "k.json").read_text())["reports"]
    assert report["constants"] == {"N": "256"}
    assert all(line["file"].endswith("k.py") and line["line"] >= 8 for line in report["lines"])
    assert "spread(x)" in max(report["lines"], key=lambda x: x["busy"].get("V", 0))["source"]


def lives_of(report):
    (time,) = report._times
    (timeline,) = timelines(time.with_extents(), [0], 100)
    return timeline.work, lifetimes(timeline.work, buffers_of(time.launch))


def test_a_buffer_lives_from_its_write_to_its_last_read():
    spans, lives = lives_of(linear_report())
    by_unit, (life,) = {span.task.unit: span for span in spans}, lives["L0C"]
    assert (life.buffer.name, life.last - life.first) == ("y", 64 * 64 * 4)
    assert (life.start, life.end) == (by_unit["M"].start, by_unit["FIX"].end)


def test_a_lifetime_ends_when_a_shorter_tile_takes_its_address():
    @tile.kernel
    def copy(X, Y):
        for _ in tile.grid(1):
            for i in tile.steps(X.shape[0], 1024):
                x = tile.pin(X[i], tile.UB, buffers=1)
                Y[i] = x

    spans, lives = lives_of(copy.compile(*[tile.Spec((1024 + 100,), f32)] * 2).estimate())
    whole, ragged = lives["UB"]
    assert (whole.first, whole.last, ragged.first, ragged.last) == (0, 4096, 0, 400)
    assert [whole.end, ragged.end] == [span.end for span in spans if span.task.unit == "MTE3"]


def test_buffers_are_named_by_their_variables_and_reach_the_peak():
    report = attention()
    buffers = set(buffers_of(report._times[0].launch).values())
    assert {"q", "peak", "total", "acc", "scores: K[h, n, :]"} <= {b.name for b in buffers}
    for memory in ("UB", "L1"):
        top = max(b.address + b.size * b.slots for b in buffers if b.memory == memory)
        assert top == report.peak(memory)


def test_buffers_made_on_one_line_get_their_own_names():
    @tile.kernel
    def swap(X, Y):
        for i in tile.grid(X.shape[0], 64):
            x, y = tile.alloc((64,), f32, tile.UB), tile.alloc((128,), f32, tile.UB)
            tile.copy(X[i], x)
            tile.copy(Y[i], y)
            tile.copy(x, Y[i])
            tile.copy(y[:64], X[i])

    (time,) = swap.compile(*[tile.Spec((256,), f32)] * 2).estimate()._times
    assert {b.name: b.size for b in buffers_of(time.launch).values()} == {"x": 256, "y": 512}


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(tile.TileError, match=r"cannot write .*missing"):
        linear_report().save_html(tmp_path / "missing" / "page.html")


@pytest.mark.parametrize("path", ["missing/a.html", "script.py", "."])
def test_the_command_line_refuses_a_bad_path_before_it_runs(tmp_path, capsys, path):
    with pytest.raises(FileNotFoundError):  # neither of the good paths was written
        run_script(tmp_path, "print('ran')", f"--trace={tmp_path / path}")
    shown = capsys.readouterr()
    assert "--trace" in shown.err and not shown.out
    assert (tmp_path / "script.py").read_text().endswith("print('ran')")
