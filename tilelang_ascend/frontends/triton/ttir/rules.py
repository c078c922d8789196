"""The table of Triton's ops on tiles. A rule builds before the op, and gives its new results."""

from __future__ import annotations

from collections.abc import Callable

from ....ir.builders.hfusion import TensorBuilder
from ....ir.core import Op, Value
from ....ir.registry import Registry

Rule = Callable[[TensorBuilder, Op], Value | list[Value]]
RULES: Registry[Rule] = Registry()
rule = RULES.register
