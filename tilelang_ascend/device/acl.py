"""The calls that we make to CANN's runtime, through ctypes."""

from __future__ import annotations

import ctypes
import functools
from ctypes import byref, c_char_p, c_float, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from ..errors import TileError
from ..target import cann

_MAGIC_OPTION, _UB_SIZE_ATTRIBUTE = 2, 2
_MAGICS = {"vector": 0x41415246, "cube": 0x43554245, "mix": 0x43554245}
_TO_DEVICE, _TO_HOST = 1, 2
_HUGE_PAGES_FIRST = 0


class _Setting(ctypes.Structure):
    """The layout of both `aclrtBinaryLoadOption` and `aclrtLaunchKernelAttr`."""

    _fields_ = (("key", c_int), ("value", c_uint32 * 4))


class _Settings(ctypes.Structure):
    _fields_ = (("first", ctypes.POINTER(_Setting)), ("count", c_size_t))


def _one_setting(key: int, value: int) -> Any:
    return byref(_Settings(ctypes.pointer(_Setting(key, (value, 0, 0, 0))), 1))


def open_library(path: Path | str, shared: bool = False) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL if shared else ctypes.RTLD_LOCAL)
    except OSError as error:
        raise TileError(f"cannot load {path}: {error}. {cann.ADVICE}") from None


@functools.cache
def runtime() -> Runtime:
    return Runtime(open_library(cann.library("libascendcl.so")))


class Runtime:
    """Handles and device addresses are plain integers."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._binaries: list[bytes] = []  # the runtime may read one for as long as it is loaded

    def _function(self, name: str) -> Any:
        if not hasattr(self._library, name):
            raise TileError(f"this CANN has no `{name}`. A later release is needed.")
        return getattr(self._library, name)

    def call(self, name: str, *arguments: Any) -> None:
        if code := self._function(name)(*arguments):
            raise TileError(
                f"`{name}` failed with error {code}. {self._text('aclGetRecentErrMsg')}"
            )

    def _text(self, name: str) -> str:
        function = getattr(self._library, name, None)
        if function is None:
            return ""
        function.restype = c_char_p
        return str((function() or b"").decode(errors="replace"))

    def _handle(self, name: str, *arguments: Any) -> int:
        """For a call whose last parameter receives its result."""
        found = c_void_p()
        self.call(name, *arguments, byref(found))
        return found.value or 0

    def chip_name(self) -> str:
        return self._text("aclrtGetSocName")

    def sync_address(self) -> int:
        return self._handle("aclrtGetHardwareSyncAddr")

    def load(self, binary: bytes, cores: str, symbol: str) -> int:
        self._binaries.append(binary)
        options = _one_setting(_MAGIC_OPTION, _MAGICS[cores])
        loaded = self._handle("aclrtBinaryLoadFromData", binary, c_size_t(len(binary)), options)
        return self._handle("aclrtBinaryGetFunction", c_void_p(loaded), symbol.encode())

    def launch(self, function: int, blocks: int, stream: int, block: bytes, ub_bytes: int) -> None:
        """`ub_bytes` is for a kernel with threads, whose cache takes the rest of UB."""
        self.call(
            "aclrtLaunchKernelWithHostArgs",
            *(c_void_p(function), c_uint32(blocks), c_void_p(stream)),
            _one_setting(_UB_SIZE_ATTRIBUTE, ub_bytes) if ub_bytes else None,
            *(block, c_size_t(len(block)), None, c_size_t(0)),
        )

    # The rest is for the self-test, which has no Torch to do these.

    def start(self, device: int) -> int:
        """Returns a new stream."""
        self.call("aclInit", None)
        self.call("aclrtSetDevice", device)
        return self._handle("aclrtCreateStream")

    def allocate(self, size: int) -> int:
        found = c_void_p()
        self.call("aclrtMalloc", byref(found), c_size_t(max(size, 1)), _HUGE_PAGES_FIRST)
        return found.value or 0

    def upload(self, data: bytes) -> int:
        address, size = self.allocate(len(data)), c_size_t(len(data))
        if data:
            self.call("aclrtMemcpy", c_void_p(address), size, data, size, _TO_DEVICE)
        return address

    def download(self, address: int, length: int) -> bytes:
        data, size = ctypes.create_string_buffer(length), c_size_t(length)
        if length:
            self.call("aclrtMemcpy", data, size, c_void_p(address), size, _TO_HOST)
        return data.raw

    def mark(self, stream: int) -> int:
        event = self._handle("aclrtCreateEvent")
        self.call("aclrtRecordEvent", c_void_p(event), c_void_p(stream))
        return event

    def wait(self, stream: int) -> None:
        self.call("aclrtSynchronizeStream", c_void_p(stream))

    def seconds_between(self, first: int, last: int) -> float:
        milliseconds = c_float()
        self.call("aclrtEventElapsedTime", byref(milliseconds), c_void_p(first), c_void_p(last))
        return milliseconds.value / 1000
