"""Packs a kernel for another process. Kernels are traced from source, so the source goes too."""

from __future__ import annotations

import functools
import io
import linecache
import marshal
import pickle
import sys
import uuid
from types import CodeType
from typing import Any
from weakref import WeakValueDictionary

import cloudpickle

from ..errors import TileError
from ..tracer.text.source import remember

_SHIPPED: WeakValueDictionary[str, Any] = WeakValueDictionary()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, kernel_class: Any) -> None:
        super().__init__(file)
        self.kernel_class = kernel_class
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if type(value) is self.kernel_class:  # without its compiled programs
            return type(value), (value._traced_function, "manual" if value._manual else "auto")
        if isinstance(value, CodeType):
            if lines := linecache.getlines(value.co_filename):
                self.sources[value.co_filename] = lines
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle would drop the file's name
        return super().reducer_override(value)


def pack(kernel: Any, *more: Any) -> bytes:
    packer = _Packer(file := io.BytesIO(), type(kernel))
    try:
        packer.dump((kernel, *more))
    except (pickle.PicklingError, TypeError) as error:
        name = kernel._traced_function.__name__
        raise TileError(f"{name} uses something that cannot go to a worker: {error}") from None
    return pickle.dumps((packer.sources, file.getvalue()))


@functools.lru_cache(maxsize=4)
def _unpacked(packed: bytes) -> tuple[dict[str, list[str]], tuple[Any, ...]]:
    sources, payload = pickle.loads(packed)
    return sources, pickle.loads(payload)


def unpack(packed: bytes) -> tuple[Any, ...]:
    sources, values = _unpacked(packed)
    for file, lines in sources.items():
        # With no time of change, the cache keeps these lines whatever the worker's disk holds.
        linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
        remember(file, lines)
    return values


def reduced(kernel: Any) -> Any:
    """For `pickle`. A kernel that can be imported goes by name, as a function does."""
    function = kernel._traced_function
    if hasattr(function, "__self__"):
        return getattr, (function.__self__, function.__name__)
    found: Any = sys.modules.get(kernel.__module__)
    for name in kernel.__qualname__.split("."):
        found = getattr(found, name, None)
    if found is kernel and kernel.__module__ != "__main__":
        return kernel.__qualname__
    try:
        packed = pack(kernel)  # a worker on another machine has another `__main__`
    except TileError:
        if found is not kernel:
            raise
        return kernel.__qualname__
    token = next((token for token, known in _SHIPPED.items() if known is kernel), uuid.uuid4().hex)
    _SHIPPED[token] = kernel
    return _revived, (token, packed)


def _revived(token: str, packed: bytes) -> Any:
    """In the process that packed it, or a fork of that, it is the very same kernel."""
    return _SHIPPED.get(token) or unpack(packed)[0]
