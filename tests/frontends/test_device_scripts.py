"""Scripts written for a device. Emulating its host changes Torch for good, so they run apart."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RUN = ("-m", "tilelang_ascend", "run")


def python(*args):
    done = subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.needs("triton", "vendor")
def test_host_and_triton_cases():
    cases = sorted((ROOT / "tests" / "frontends" / "device_scripts").glob("*_cases.py"))
    output = python("-m", "pytest", "--npu", "-q", "-p", "no:cacheprovider", *cases)
    assert " passed" in output and "skipped" not in output


SUITE = """
import pytest, torch, triton, triton.language as tl

@triton.jit
def clash(x):
    tl.store(x, tl.program_id(0))

def test_races():
    assert "910_93" in torch.npu.get_device_name()
    clash[(2,)](torch.zeros(1, dtype=torch.int32).npu())

def test_idles():
    with pytest.raises(ValueError, match="`x` cannot be accessed"):
        clash[(1,)](torch.zeros(1, dtype=torch.int32))
"""


@pytest.mark.needs("triton")
def test_the_plugins_summary_gathers_what_workers_saw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_suite.py").write_text(SUITE)
    (tmp_path / "early.py").write_text("import torch, torch_npu")
    flags = "--npu --npu-target a3 --npu-checks warn -n 1 -p early"
    summary = python("-m", "pytest", *flags.split()).partition("Kernels that ran: 1")[2]
    assert "clash: 1 launch\n" in summary and "RaceError in clash" in summary
    assert "met by test_suite.py::test_races" in summary
    assert "without launching a kernel: 1\n  test_suite.py::test_idles" in summary


def test_the_plugin_loads_nothing_without_its_flag(tmp_path):
    test = tmp_path / "test_plain.py"
    test.write_text("import sys\ndef test_it():\n    assert 'tilelang_ascend' not in sys.modules")
    assert "npu" not in python("-m", "pytest", "-q", test)


def test_a_native_script_imports_neither_torch_nor_triton(tmp_path):
    script = tmp_path / "native.py"
    script.write_text("import sys\nprint(sorted({'torch', 'triton'} & set(sys.modules)))")
    assert python(*RUN, script) == "[]\n"


@pytest.mark.needs("torch")
def test_nothing_is_provided_until_it_is_asked_for():
    script = (
        "import importlib.util as u, torch, tilelang_ascend as tile\n"
        "print(u.find_spec('torch_npu'), hasattr(torch, 'npu'))\n"
        "tile.emulate_npu(); tile.emulate_npu()\n"
        "import torch_npu; print(torch.ones(1, device='npu').is_npu)"
    )
    assert python("-c", script) == "None False\nTrue\n"


@pytest.mark.needs("triton")
def test_conformance_gives_each_script_its_outcome(tmp_path):
    folder = tmp_path / "ascend" / "examples" / "pytest_ut"
    folder.mkdir(parents=True)
    racy = (
        "import torch, triton, triton.language as tl\n"
        "@triton.jit\ndef clash(x):\n    tl.store(x, tl.program_id(0))\n"
        "def test_it():\n    clash[(2,)](torch.zeros(1, dtype=torch.int32).npu())\n"
    )
    scripts = {
        "racy": racy,
        "wrong": "def test_it():\n    assert False, 'no good'\n",
        "skips": "import pytest\ndef test_it():\n    pytest.skip()\n",
        "spins": "while True:\n    pass\n",
    }
    for name, text in scripts.items():
        (folder / f"test_{name}.py").write_text(text)
    command = ROOT / "benchmarks" / "conformance.py"
    table = python(command, "--triton", tmp_path, "--out", tmp_path / "out", "--limit", 2)
    saved = json.loads((tmp_path / "out" / "results.json").read_text())["sets"]["triton"]
    found = {Path(script).stem[5:]: result for script, result in saved.items()}
    assert found["racy"]["findings"][0].startswith("RaceError")
    assert found["wrong"]["cause"] == "AssertionError: no good"
    assert "time limit" in found["spins"]["cause"]
    assert "| triton | 4 | 1 | 0 | 0 | 1 | 2 |" in table
