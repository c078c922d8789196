"""`tile-ascend build` and `tile-ascend selftest`, with stand-ins for CANN."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import TARGETS

import tilelang_ascend as tile
from tilelang_ascend.backends import routes
from tilelang_ascend.cli import main

pytestmark = pytest.mark.needs("vendor", "cxx")

SCRIPT = """
import numpy as np
import tilelang_ascend as tile

@tile.kernel
def twice(X, Out):
    for i in tile.grid(X.shape[0], 64):
        Out[i] = X[i] * 2

@tile.kernel
def pinned(A, B, C):
    for m in tile.grid(A.shape[0], 32):
        a: tile.L0A = A[m, :]
        C[m, :] = a @ B[:, :]

@tile.kernel
def take(X, At, Out):
    for i in tile.grid(At.shape[0]):
        Out[i] = X[At[i] - 1000]

if __name__ == "__main__":
    twice(np.arange(100, dtype=np.float32), np.zeros(100, np.float32))
"""
VECTORS = ["--arg", "100:float32"] * 2


@pytest.fixture
def script(tmp_path):
    (tmp_path / "kernels.py").write_text(SCRIPT)
    return str(tmp_path / "kernels.py")


def files(folder):
    return sorted(path.name for path in folder.glob("*"))


@pytest.mark.parametrize(
    ("route", "source", "tool"), [("auto", "cpp", "`bisheng`"), ("hfusion", "mlir", "`hivmc`")]
)
def test_without_cann_no_binary_is_left(route, source, tool, no_cann, script, tmp_path, capsys):
    out = tmp_path / "out"
    out.mkdir()
    for stale in ("twice.o", "twice.so"):
        (out / stale).write_text("from an earlier build")
    assert main(["build", script, "--route", route, "-o", str(out)]) == 1
    printed = capsys.readouterr()
    assert tool in printed.err and "checked on the script's arguments" in printed.out
    assert files(out) == sorted([f"twice.{source}", "twice.json"])


def test_the_default_route_keeps_the_most(cann, script, tmp_path, capsys):
    assert main(["build", f"{script}:twice", *VECTORS, "-o", str(tmp_path / "a2")]) == 0
    assert "twice: route pto, checked on made-up data" in capsys.readouterr().out
    assert files(tmp_path / "a2") == ["twice.cpp", "twice.json", "twice.so"]
    ((_, *arguments),) = cann()
    assert {"-xcce", "--cce-aicore-arch=dav-c220-vec", "-lascendcl"} <= set(arguments)
    assert main(["build", script, "--target", "950", "-o", str(tmp_path / "950")]) == 0
    printed = capsys.readouterr().out
    assert "route hivm" in printed and "not pto: the route `pto` is for A2 and A3" in printed


@pytest.mark.parametrize("route", ["hfusion", "hivm"])
@pytest.mark.parametrize("target", TARGETS)
def test_build_keeps_what_hivmc_writes(target, route, cann, script, tmp_path):
    """The stand-in copies its input, which shows what a real one would be given."""
    assert main(["build", script, "--target", target, "--route", route, "-o", str(tmp_path)]) == 0
    assert "func.func @twice(" in (tmp_path / "twice.o").read_text()
    assert json.loads((tmp_path / "twice.json").read_text())["route"] == route


def test_a_pin_that_no_route_keeps_is_named(no_cann, script, tmp_path, capsys):
    arguments = [*["--arg", "32x32:float16"] * 2, "--arg", "32x32:float32", "--target", "950"]
    assert main(["build", f"{script}:pinned", *arguments, "-o", str(tmp_path / "out")]) == 1
    assert capsys.readouterr().err.count("pin to L0A") == 2
    assert not (tmp_path / "out").exists()


def test_a_route_with_other_results_writes_nothing(script, tmp_path, monkeypatch, capsys):
    @tile.kernel
    def thrice(X, Out):
        for i in tile.grid(X.shape[0], 64):
            Out[i] = X[i] * 3

    other, honest = thrice.compile(*np.zeros((2, 100), np.float32)), routes.ROUTES["hivm"]
    monkeypatch.setitem(
        routes.ROUTES, "hivm", lambda *given: replace(honest(*given), shipped=other._compiled)
    )
    assert main(["build", script, "--route", "hivm", "-o", str(tmp_path / "out")]) == 1
    assert "99 of 100 elements of `Out` differ" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_unchecked_build_says_so(no_cann, script, tmp_path, capsys):
    arguments = ["--arg", "9:float32", "--arg", "4:int32", "--arg", "4:float32"]
    main(["build", f"{script}:take", *arguments, "--route", "hivm", "-o", str(tmp_path)])
    assert "NOT checked, as no made-up data passes" in capsys.readouterr().out


def self_test(script, tmp_path, *more):
    status = main(["selftest", script, "-o", str(tmp_path / "report.json"), *more])
    return status, json.loads((tmp_path / "report.json").read_text())


def test_the_self_test_runs_each_route(cann, script, tmp_path):
    status, report = self_test(script, tmp_path, "--device", "3")
    assert (status, report["ran_on"], report["target"]) == (0, "device", "Ascend910B1")
    outcomes = {result["route"]: result["outcome"] for result in report["results"]}
    assert outcomes == {"pto": "same", "hivm": "same", "hfusion": "same"}
    assert all(
        r["seconds"] == pytest.approx(25e-6) and r["estimate"] > 0 for r in report["results"]
    )
    assert cann().count(["aclrtSetDevice", "3"]) == 3


def test_the_self_test_reports_a_difference(cann, script, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_FACTOR", "2.5")
    status, report = self_test(script, tmp_path, "--route", "pto", "--simulator")
    (result,) = report["results"]
    assert (status, report["ran_on"], result["outcome"]) == (1, "simulator", "different")
    assert "`Out`" in result["detail"] and "TLOAD" in result["text"]
    assert "-lruntime_camodel" in cann()[0]


def test_the_self_test_reports_an_error_code(cann, script, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAILS", "aclrtSynchronizeStream")
    status, report = self_test(script, tmp_path, "--route", "hivm")
    (result,) = report["results"]
    assert (status, result["outcome"]) == (1, "failed")
    assert "`aclrtSynchronizeStream` failed with error 507011" in result["detail"]


def test_the_self_test_needs_cann(no_cann, script, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))  # the stand-in may be loaded already
    assert main(["selftest", script, "-o", str(tmp_path / "report.json")]) == 1
    assert "Install the CANN toolkit" in capsys.readouterr().err
    assert not (tmp_path / "report.json").exists()
