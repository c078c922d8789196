"""The `tile-ascend` command."""

import subprocess
import sys

import pytest

from tilelang_ascend.cli import main

SCRIPT = """
import sys
import numpy as np
import tilelang_ascend as tile

@tile.kernel(sync="manual" if "racy" in sys.argv else "auto")
def double(X, Out, BLOCK: tile.Const = 8, NEGATE: tile.Const = False):
    for i in tile.grid(X.shape[0], BLOCK):
        Out[i] = -X[i] if NEGATE else X[i] * 2

if __name__ == "__main__":
    double(np.ones(20, np.float32), np.ones(20, np.float32))
    sys.exit(3 if "fail" in sys.argv else 0)
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "my script.py").write_text(SCRIPT)
    return str(tmp_path / "my script.py")


def command(*args, **keywords):
    return subprocess.run(
        [sys.executable, "-m", "tilelang_ascend", *args], capture_output=True, text=True, **keywords
    )


def test_run_prints_reports_and_passes_on_the_status(script):
    done = command("run", "--target", "A3", script, "fail")
    assert done.returncode == 3 and "double on Ascend910_9382" in done.stdout


@pytest.mark.parametrize(
    "statement, count",
    [("{0}", 1), ("print({0})", 1), ("print(*[{0}, {0}], sep='\\n')", 2), ("{0}; {0}", 2)],
)
def test_each_report_is_printed_once(tmp_path, statement, count):
    launch = "double(np.ones(20, np.float32), np.ones(20, np.float32))"
    (tmp_path / "s.py").write_text(SCRIPT.replace(launch, statement.format(launch) + "; print(7)"))
    output = command("run", tmp_path / "s.py").stdout
    assert output.count("double on Ascend") == count
    assert output.endswith("\n7\n") and not output.endswith("\n\n7\n")


def test_run_a_module(tmp_path):
    (tmp_path / "doubling.py").write_text(SCRIPT)
    done = command("run", "-m", "doubling", "--quiet", cwd=tmp_path)
    assert done.returncode == 0 and "GM -> UB" in done.stdout  # `--quiet` was the module's


def test_a_finding_shows_only_the_users_frames(script):
    done = command("run", script, "racy")
    assert done.returncode == 1 and "RaceError" in done.stderr
    assert done.stderr.count('File "') == 1 and "Out[i] = " in done.stderr


def test_warn_goes_on(script):
    done = command("run", "--checks=warn", script, "racy")
    assert done.returncode == 0 and "RaceError" in done.stderr and "GM -> UB" in done.stdout


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ("ast", "tile.grid(X.shape[0], 8):\n        Out[i] = (X[i] * 2)"),
        ("hfusion", "linalg.elemwise_binary"),
        ("plan", "tile.offset"),
        ("hivm", "hivm.hir.vmul"),
    ],
)
def test_compile_prints_a_stage(script, stage, expected, capsys):
    assert main(["compile", "--stage", stage, script]) == 0
    assert expected in capsys.readouterr().out


def test_compile_a_named_kernel(script, capsys):
    arrays = ["--arg", "4096:float16"] * 2
    assert main(["compile", f"{script}:double", *arrays, "--const", "BLOCK=512"]) == 0
    assert "memref<512xf16" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "nowhere.py"], "no file nowhere.py"),
        (["run", "--target", "a9", "x.py"], "unknown target"),
        (["compile", "nowhere.mlir"], "nowhere.mlir"),
    ],
)
def test_mistakes(args, message, capsys):
    assert main(args) == 1
    assert message in capsys.readouterr().err


def test_targets(capsys):
    assert main(["targets"]) == 0
    assert "Ascend950PR_9589  950" in capsys.readouterr().out
