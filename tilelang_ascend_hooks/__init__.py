"""The entry points that other programs load as they start: pytest, Torch and child processes.

They are outside `tilelang_ascend` so that they import nothing until emulation is asked for.
None of this is public. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

_VARIABLE = "TILE_ASCEND_EMULATION"
_CHILDREN = os.path.join(os.path.dirname(__file__), "children")


def _inherited() -> dict[str, Any] | None:
    """A child that runs in another environment may not have us, and is left alone."""
    prefix, settings = json.loads(os.environ.get(_VARIABLE, "[null, null]"))
    return settings if prefix == sys.prefix else None


def pass_to_children(settings: dict[str, Any]) -> None:
    os.environ[_VARIABLE] = json.dumps([sys.prefix, (_inherited() or {}) | settings])
    path = [part for part in os.environ.get("PYTHONPATH", "").split(os.pathsep) if part]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([_CHILDREN, *path]))


def emulate_as_parent() -> None:
    if (settings := _inherited()) is not None:
        from tilelang_ascend.frontends.host import emulate_with

        emulate_with(settings)


def on_torch_import() -> None:
    """pytest imports the plugins named by `-p` before ours, and those may need the device."""
    if "tilelang_ascend.frontends.host" in sys.modules:
        return
    options = [*sys.argv, *os.environ.get("PYTEST_ADDOPTS", "").split()]
    if "_pytest.config" in sys.modules and "--npu" in options:
        from .pytest_plugin import emulate_early

        emulate_early(options)
    else:
        emulate_as_parent()  # for a child that was given a PYTHONPATH of its own
