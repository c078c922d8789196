"""Packs a kernel for another process. Kernels are traced from source, so the source goes too."""

from __future__ import annotations

import functools
import io
import linecache
import marshal
import pickle
from types import CodeType
from typing import Any

import cloudpickle

from ..errors import TileError
from ..runtime.kernel import Kernel


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Kernel):  # without its compiled programs
            return Kernel, (value._traced_function, "manual" if value._manual else "auto")
        if isinstance(value, CodeType):
            if lines := linecache.getlines(value.co_filename):
                self.sources[value.co_filename] = lines
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle would drop the file's name
        return super().reducer_override(value)


def pack(kernel: Kernel, *more: Any) -> bytes:
    packer = _Packer(file := io.BytesIO())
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
    return values
