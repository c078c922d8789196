"""`tile.load_built` against a stand-in runtime. The emulated "npu" device supplies the tensors, and
changes Torch for good, so the cases run in a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.needs("vendor", "cxx", "torch")


def test_the_launcher():
    cases = Path(__file__).with_name("launcher_cases.py")
    command = [sys.executable, "-m", "pytest", "-q", "--npu", "-p", "no:cacheprovider", cases]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
