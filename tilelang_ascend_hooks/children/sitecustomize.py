"""Emulates the device in a child process, once that imports a package that needs one."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys


class _Trigger:
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name not in ("torch", "torch_npu", "triton", "tilelang", "tbe"):
            return None
        sys.meta_path.remove(self)
        if importlib.util.find_spec("tilelang_ascend_hooks"):
            importlib.import_module("tilelang_ascend_hooks").emulate_as_parent()
        return importlib.util.find_spec(name)


def _run_hidden_sitecustomize() -> None:
    others = [path for path in sys.path if path != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Trigger())
    _run_hidden_sitecustomize()
