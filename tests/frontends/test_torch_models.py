"""The examples of whole models, each of which checks itself against eager Torch."""

import runpy
from pathlib import Path

import pytest
import torch

import tilelang_ascend as tile
from tilelang_ascend.driver import graph
from tilelang_ascend.runtime.session import overriding

pytestmark = pytest.mark.needs("torch")

FOLDER = Path(__file__).parents[2] / "examples" / "models"


@pytest.mark.parametrize(("name", "target"), [("llama", "a2"), ("moe", "950"), ("resnet", "a2")])
def test_model(name, target, monkeypatch):
    monkeypatch.setattr(graph, "_TRIALS", 1)  # results do not depend on the tiles
    torch.compiler.reset()
    with overriding(target=target), tile.record() as reports:
        runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    assert any("matmul" in report.name for report in reports)
