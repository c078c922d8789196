"""What a release exported keeps working, and what it saved still opens.

The files in `saved/format-1` are never regenerated; a new format gets a folder of its own.
"""

import inspect
import json
from pathlib import Path

import flash_attention
import linear_gelu
import numpy as np
import pytest
from support import assert_close, normal

import tilelang_ascend as tile

SAVED = Path(__file__).parents[1] / "saved" / "format-1"
QKV = [normal(np.float16, 1, 70, 16, seed=seed) for seed in range(3)]
LAYER = [normal(np.float16, 40, 50), normal(np.float16, 50, 20), normal(np.float32, 20)]
CASES = {
    "attention": (QKV, flash_attention.reference(*QKV)),
    "linear_gelu": (LAYER, linear_gelu.reference(*LAYER)),
}


@pytest.mark.parametrize(
    "path",
    sorted(SAVED.parent.glob("format-?/*.mlir")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_saved_mlir_runs(path):
    inputs, expected = CASES[path.name.partition(".")[0]]
    out = np.zeros(expected.shape, np.float16)
    tile.load(path)(*inputs, out)
    assert_close(out, expected, 3e-3)


@pytest.mark.parametrize("stage", ["hfusion", "hivm"])
def test_saved_custom_ops_are_upgraded(stage):
    """Release 61a3c23 wrote these files from a Triton kernel, with ops that it alone defined."""
    x, at = normal(np.float32, 16), np.arange(16, dtype=np.int32) * 5 % 16
    out = np.zeros(48, np.float32)
    program = tile.load(SAVED.parent / "format-1-custom-ops" / f"reorder.a2.{stage}.mlir")
    program(x, at, out)
    assert_close(out, np.concatenate([np.sort(x)[::-1], x[::-1], x[at]]))


def test_a_report_keeps_its_keys():
    saved = json.loads((SAVED / "report.json").read_text())
    inputs, expected = CASES["linear_gelu"]
    out = np.zeros(expected.shape, np.float16)
    report = tile.load(SAVED / "linear_gelu.a2.hivm.mlir")(*inputs, out).to_dict()
    assert saved.keys() <= report.keys()
    assert [report[key] for key in ("format", "paths", "peak")] == [
        saved[key] for key in ("format", "paths", "peak")
    ]


def parameters(thing):
    try:
        return list(inspect.signature(thing).parameters)
    except (TypeError, ValueError):
        return []


def interface():
    """Each public name with its parameters. Programs and reports are not made by users."""
    found = {}
    for module, prefix in ((tile, ""), (tile.testing, "testing.")):
        found |= {prefix + name: parameters(getattr(module, name)) for name in module.__all__}
    for name in ("Kernel", "Program", "Report"):
        members = {key: value for key, value in vars(getattr(tile, name)).items() if key[0] != "_"}
        found |= {name: []} | {f"{name}.{key}": parameters(value) for key, value in members.items()}
    return found


def test_released_names_keep_their_parameters():
    now = interface()
    for name, released in json.loads((SAVED.parent / "interface.json").read_text()).items():
        assert [parameter for parameter in now[name] if parameter in released] == released, name
