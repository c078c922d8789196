"""The `tile-ascend` command."""

import json
import os
import re
import subprocess
import sys

import numpy as np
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


SQUARE = """func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = arith.mulf %x, %x : tensor<8xf32>
  return %y : tensor<8xf32>
}"""


@pytest.mark.parametrize(
    "args",
    [
        "run --html f.mlir f.mlir",
        "run --json link f.mlir",
        "run --json data.txt s.py --data=data.txt",
        "run --trace arg1.npy f.mlir arg1.npy",
        "run --json out --html out f.mlir",
        "run f.mlir arg1.npy --save .",
        "run f.mlir arg1.npy ./arg1.npy",
        "build -o . --route hivm f.mlir",
    ],
)
def test_no_input_is_overwritten(tmp_path, monkeypatch, capsys, args):
    monkeypatch.chdir(tmp_path)
    for name, text in (("f.mlir", SQUARE), ("s.py", SCRIPT), ("data.txt", "precious")):
        (tmp_path / name).write_text(text)
    os.link("f.mlir", "link")
    np.save("arg1.npy", np.arange(8, dtype=np.float32))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(args.split()) == 1
    assert re.search("a file each|overwrite|write over", capsys.readouterr().err)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_constant_is_applied_or_refused(script, capsys):
    assert main(["compile", "--stage=ast", script, "--const", "BLOCK=4"]) == 0
    assert "X.shape[0], 4" in capsys.readouterr().out
    for source in ([script], [f"{script}:double", *["--arg=8:float32"] * 2], ["f.MLIR"]):
        assert main(["compile", *source, "--const", "NOPE=3"]) == 1
        assert "no tile.Const of that name" in capsys.readouterr().err


def test_compile_shows_what_a_failing_script_compiled_and_fails(tmp_path, capsys):
    (tmp_path / "s.py").write_text(SCRIPT.replace("sys.exit(", "raise RuntimeError("))
    assert main(["compile", str(tmp_path / "s.py")]) == 1
    assert "hivm.hir.vmul" in capsys.readouterr().out


def test_the_work_outlives_a_closed_pipe(tmp_path):
    (tmp_path / "F.MLIR").write_text(SQUARE)
    reader, writer = os.pipe()
    os.close(reader)
    args = [sys.executable, "-um", "tilelang_ascend", "run", "--json", "r.json", "F.MLIR"]
    done = subprocess.run(args, stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
    assert json.loads((tmp_path / "r.json").read_text())["reports"]


def test_json_alone_goes_to_standard_output_whatever_the_console(tmp_path):
    (tmp_path / "s.py").write_text(SCRIPT.replace("double", "加倍"), encoding="utf-8")
    console = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = command("run", "--json", "/dev/stdout", tmp_path / "s.py", env=console)
    assert json.loads(done.stdout)["reports"][0]["kernel"] == "加倍" and "GM -> UB" in done.stderr
