"""Checks a call as the emulator does, fills each launch's argument block, and launches."""

from __future__ import annotations

import ctypes
import functools
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from ..errors import TileError
from ..ir.index import evaluate
from ..ir.parameters import Layout, Parameter
from ..runtime.arguments import size_in_bytes
from ..runtime.signature import actual_layout, scalar_value
from ..runtime.sizes import settle
from ..target.chips import CHIPS
from . import acl
from .descriptions import Step, read_descriptions

_Start = Callable[[int, int, bytes], None]  # takes the blocks, the stream and the argument block


class Memory(Protocol):
    """Device memory that lasts until the launches have run."""

    def allocate(self, size: int) -> int: ...

    def upload(self, data: bytes) -> int: ...


@dataclass(frozen=True)
class Call:
    """`given` and `layouts` are by the position of the user's parameters."""

    sizes: Mapping[str, int]
    parameters: list[Parameter]
    given: dict[int, Any]
    layouts: dict[int, Layout]


class Launcher:
    def __init__(self, path: Path) -> None:
        self.described = read_descriptions(path)
        self._parameters = self.described.parameters
        self._binaries = [_read_binary(step) for step in self.described.steps]
        self._loaded: dict[int, list[_Start]] = {}

    def match(self, args: Sequence[Any], presets: Mapping[str, int]) -> Call:
        """An array need only have a shape and a dtype."""
        names = [parameter.name for parameter in self._parameters if parameter.role == "user"]
        if len(args) != len(names):
            raise TileError(
                f"{self.described.name} takes {len(names)} arguments ({', '.join(names)}), but got "
                f"{len(args)}"
            )
        self._require_hidden_sizes(presets)
        sizes = settle(self.described, args, presets) if self.described.sizes else {}
        parameters = [parameter.at(sizes) for parameter in self._parameters]
        own = [parameter for parameter in parameters if parameter.role == "user"]
        layouts = {p.position: actual_layout(p, arg) for p, arg in zip(own, args) if p.layout}
        given = {p.position: arg if p.layout else scalar_value(p, arg) for p, arg in zip(own, args)}
        return Call(sizes, parameters, given, layouts)

    def _require_hidden_sizes(self, presets: Mapping[str, int]) -> None:
        passed = {p.size.name for p in self._parameters if p.size and p.role == "user"}
        listed = self.described.steps[0].fields.get("sizes", ())
        hidden = {size["name"] for size in listed if not size["axes"]} - passed
        if not hidden <= presets.keys() <= {size.name for size in self.described.sizes}:
            raise TileError(
                f"{self.described.name} takes by keyword the sizes that no argument shows "
                f"({', '.join(sorted(hidden)) or 'none'}), but got {', '.join(presets) or 'none'}"
            )

    def launch(
        self, call: Call, addresses: Mapping[int, int], memory: Memory, device: int, stream: int
    ) -> None:
        """`addresses` are those of the user's arrays, each laid out as `call` says."""
        if device not in self._loaded:
            self._require_chip()
            self._loaded[device] = list(map(_load, self.described.steps, self._binaries))
        shared = call.given | dict(addresses)
        for p in call.parameters:
            if p.role == "ffts_base_address" and not self.described.chip.registers:
                shared[p.position] = acl.runtime().sync_address()
            elif p.data is not None:
                shared[p.position] = memory.upload(p.data.tobytes())
            elif p.role == "scratch" and p.layout:
                shared[p.position] = memory.allocate(size_in_bytes(p.layout))
        for step, start in zip(self.described.steps, self._loaded[device]):
            values = shared | {at: evaluate(x, call.sizes) for at, x in step.values.items()}
            workspace = evaluate(step.workspace_bytes, call.sizes)
            for p in step.parameters:
                if p.role == "workspace" and workspace:
                    values[p.position] = memory.allocate(workspace)
            if blocks := evaluate(step.blocks, call.sizes):
                start(blocks, stream, _argument_block(step, values))

    def _require_chip(self) -> None:
        built, found = self.described.chip, CHIPS.get(acl.runtime().chip_name().lower())
        if found and (
            found.vendor_dialect != built.vendor_dialect or found.cube_cores < built.cube_cores
        ):
            raise TileError(
                f"{self.described.name} was built for {built.name}, but this device is "
                f"{found.name}. Build it again with --target {found.name}."
            )


def _read_binary(step: Step) -> bytes:
    try:
        return step.binary.read_bytes()
    except OSError as error:
        raise TileError(
            f"cannot read {step.binary}: {error.strerror}. `tile-ascend build` writes it only "
            "where CANN is installed."
        ) from None


def _load(step: Step, binary: bytes) -> _Start:
    runtime, fields = acl.runtime(), step.fields
    if step.binary.suffix == ".o":
        function = runtime.load(binary, fields["cores"], fields["symbol"])
        return functools.partial(runtime.launch, function, ub_bytes=fields.get("ub_bytes", 0))
    with tempfile.TemporaryDirectory() as folder:
        # The loader would give back a library that it knows by this name, even after a new build.
        copy = Path(folder) / step.binary.name
        copy.write_bytes(binary)
        start = getattr(acl.open_library(copy), f"launch_{fields['symbol']}", None)
    if start is None:
        raise TileError(f"{step.binary} has no function `launch_{fields['symbol']}`")
    start.argtypes, start.restype = (ctypes.c_uint32, ctypes.c_void_p, ctypes.c_char_p), None
    return cast(_Start, start)


def _argument_block(step: Step, values: Mapping[int, Any]) -> bytes:
    """What `values` lacks is null: a lock, an empty workspace, and the 950's sync address."""
    block = bytearray(step.fields["argument_bytes"])
    for parameter, argument in zip(step.parameters, step.fields["arguments"]):
        value, size = values.get(parameter.position, 0), argument["bytes"]
        whole = not isinstance(value, np.generic)
        data = (int(value) % 256**size).to_bytes(size, "little") if whole else value.tobytes()
        block[argument["offset"] : argument["offset"] + size] = data
    return bytes(block)
