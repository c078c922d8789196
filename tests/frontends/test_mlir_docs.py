"""The manual's list of ops is the op tables'. Run this file to write it anew."""

import itertools
import re
from pathlib import Path

import tilelang_ascend.emulator.executable
import tilelang_ascend.frontends.mlir  # noqa: F401  (both fill their tables)
from tilelang_ascend.emulator.machine.decoder import RULES as EMULATED
from tilelang_ascend.frontends.mlir.translator import RULES
from tilelang_ascend.ir.registry import OPS

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "mlir.md"
PART = re.compile(r"(?s)(<!-- ops:[^\n]*\n).*?(<!-- end of ops -->)")
COMPILED = [name for name, rule in RULES.items() if ".frontends.mlir." in rule.__module__]


def table(title, names):
    rows = [f"| Dialect | {title} |", "|---|---|"]
    parts = sorted(name.rpartition(".")[::2] for name in names)
    for dialect, group in itertools.groupby(parts, key=lambda part: part[0]):
        rows.append(f"| `{dialect}` | {', '.join(name for _, name in group)} |")
    return "\n".join(rows) + "\n\n"


def current_page():
    scalar = ("arith.", "math.")
    more = [name for name in EMULATED if not (name in COMPILED and name.startswith(scalar))]
    tables = table("Ops that are compiled", COMPILED)
    tables += table("Ops of HIVM on memrefs, besides the scalar ones above", more)
    return PART.sub(lambda found: f"{found[1]}\n{tables}{found[2]}", PAGE.read_text())


def test_the_list_of_ops_is_current():
    assert PAGE.read_text() == current_page(), "run: python tests/frontends/test_mlir_docs.py"


def test_every_compiled_op_has_a_syntax():
    assert not {*COMPILED} - {*OPS}


if __name__ == "__main__":
    PAGE.write_text(current_page())
