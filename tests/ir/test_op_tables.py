"""Every op that a pass may leave in HIVM has a syntax, a meaning and a cost."""

import pytest

import tilelang_ascend.emulator.executable  # noqa: F401  (fills the table of meanings)
from tilelang_ascend.emulator.machine.decoder import RULES
from tilelang_ascend.emulator.timing.vector import COSTS
from tilelang_ascend.ir import tile
from tilelang_ascend.ir.elementwise import ELEMENTWISE
from tilelang_ascend.ir.registry import OPS
from tilelang_ascend.ir.verifier.stages import LEGAL_OPS

FINAL = LEGAL_OPS[tile.Stage.HIVM]


@pytest.mark.parametrize("stage", LEGAL_OPS, ids=lambda stage: stage.name)
def test_legal_ops_have_a_syntax(stage):
    assert LEGAL_OPS[stage] - set(OPS) == set()


def test_final_ops_have_a_meaning():
    structure = {"func.func", "func.return", "scf.yield", "scf.condition"}  # run by their parents
    assert FINAL - structure - set(RULES) == set()


def test_vector_instructions_have_a_cost():
    elementwise = {f"hivm.hir.{entry.hivm}" for entry in ELEMENTWISE.values()} | set(ELEMENTWISE)
    on_vector_pipe = {name for name in FINAL if OPS[name].pipe == "V"}
    on_vector_pipe |= {name for name, op in tile.CUSTOM_OPS.items() if op.pipe == "V"}
    assert {"hivm.hir.vsort", "histogram"} <= on_vector_pipe
    assert on_vector_pipe - elementwise - set(COSTS) == set()
