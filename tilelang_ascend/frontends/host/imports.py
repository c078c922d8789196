"""An import hook that provides some packages, and adapts others once they are imported."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ...errors import TileError

Provider = Callable[[str], ModuleType | None]


class _Missing(TileError, AttributeError):
    pass


def stand_in(name: str, /, **members: Any) -> ModuleType:
    """A module that refuses, by name, whatever else is asked of it."""

    def refuse(member: str) -> Any:
        raise _Missing(f"tilelang_ascend does not provide `{name}.{member}`")

    module = ModuleType(name)
    vars(module).update(members, __getattr__=refuse)
    return module


class _Providing(Loader):
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def exec_module(self, module: ModuleType) -> None:
        # Without a `__path__`, Python would not ask us for the submodules.
        vars(self._module).setdefault("__path__", [])
        self._module.__spec__ = self._module.__spec__ or module.__spec__
        sys.modules[module.__name__] = self._module


class _Adapting(Loader):
    def __init__(self, loader: Loader, adapt: Callable[[], None]) -> None:
        self._loader, self._adapt = loader, adapt

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._adapt()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


class Finder(MetaPathFinder):
    """Both tables are keyed by top-level package."""

    def __init__(
        self, provided: Mapping[str, Provider], adapted: Mapping[str, Callable[[], None]]
    ) -> None:
        self._provided, self._adapted = provided, adapted
        self._searching: set[str] = set()

    def install(self) -> None:
        for name in self._provided:
            if name in sys.modules:
                raise TileError(f"`{name}` is already imported; call emulate_npu() before that")
        sys.meta_path.insert(0, self)
        for name, adapt in self._adapted.items():
            if name in sys.modules:
                adapt()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if provider := self._provided.get(name.partition(".")[0]):
            module = provider(name)
            if module is None:
                raise ModuleNotFoundError(f"tilelang_ascend does not provide `{name}`", name=name)
            return ModuleSpec(name, _Providing(module), is_package=True)
        if name not in self._adapted or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            spec.loader = _Adapting(spec.loader, self._adapted[name])
        return spec
