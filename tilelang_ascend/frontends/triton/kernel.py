"""Stands in for Triton's compiled kernel. It becomes a `Program` once the grid is known."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from triton.compiler.compiler import ASTSource

from ...diagnostics import collecting, repeat, warn
from ...driver.compiled import Fallback, Source
from ...errors import TileError, entry_point
from ...ir import abi, tile
from ...ir.attributes import UNIT
from ...ir.core import Op
from ...runtime.cache import Specializer
from ...runtime.program import Program
from ...runtime.session import session
from ...target.chips import chip_named
from .addresses import Addresses
from .dialect import read_linalg
from .driver import Driver
from .front_end import definition_of, translate
from .lowering import to_hfusion
from .options import Backend, ignored, schedule_options
from .pointers import Aliases, memory_behind, share_storage


class CompiledKernel:
    """`asm` holds the front end's text for "ttir" and "ttadapter"."""

    function = packed_metadata = None

    def __init__(self, source: Any, target: Any, settings: dict[str, Any]) -> None:
        backend = Backend(target)
        options = backend.parse_options(settings)
        self.src, self.name, self.hash = source, source.name, source.hash()
        with collecting() as self._said:
            self.asm = translate(source, backend, options)
            if names := ignored(options):
                text = f"ignored here, though a device's compiler obeys it: {', '.join(names)}"
                warn(text, definition_of(source))
        self.metadata = SimpleNamespace(name=self.name, target=target, **vars(options))
        self._options = schedule_options(options)
        self._module = read_linalg(self.asm["ttadapter"], self.name)
        # The launch is also given the arguments that Triton has made constants of.
        self._names = [name for name in source.signature if name not in source.constants]
        self._addresses = Addresses(abi.functions(self._module)[0])
        self._programs = Specializer()

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return lambda *args, stream=None: self._launch((*grid, 1, 1)[:3], args)

    def run(self, x: int, y: int, z: int, *rest: Any) -> None:
        """Triton passes a stream, handles and hooks before the arguments."""
        self._launch((x, y, z), rest[6:])

    def launch_metadata(self, *_: Any) -> None:
        """Only Triton's profiler hooks read it."""

    def _init_handles(self) -> None:
        """There is no binary to load."""

    @entry_point
    def _launch(self, grid: Sequence[int], args: Sequence[Any]) -> None:
        grid = tuple(map(operator.index, grid))
        if min(grid) < 0:
            raise TileError(f"the grid of {self.name} is {grid}; no extent may be negative")
        if not min(grid):
            return
        with self._addresses.supplied(self._values(args)) as given:
            values, aliases = share_storage(given)
            self._program(grid, aliases)(*values)

    def _values(self, args: Sequence[Any]) -> list[Any]:
        if len(args) != len(self.src.signature):
            raise TileError(
                f"{self.name} takes {len(self.src.signature)} arguments, not {len(args)}"
            )
        given = dict(zip(self.src.signature, args))
        parameters = abi.KernelSignature(abi.functions(self._module)[0]).arguments
        return [
            memory_behind(given[name], parameter.element, name)
            if parameter.is_memref
            else _signed(given[name])
            for name, parameter in zip(self._names, parameters)
        ]

    def _program(self, grid: tuple[int, ...], aliases: Aliases) -> Program:
        def hfusion(flat: bool = False) -> Op:
            module = to_hfusion(self._module.clone(), self._names, grid, aliases)
            if flat:
                abi.functions(module)[0].attrs[tile.FLAT_TILES] = UNIT
            return module

        def source() -> Source:
            repeat(self._said)
            flat = Fallback("tiles were flattened", lambda: hfusion(flat=True), recognisable=False)
            return Source(self.name, hfusion(), [flat], constants=self.src.constants)

        chip = chip_named(session().target or self.metadata.target.arch)
        return self._programs.program((grid, aliases), chip, self._options, source)


def _signed(number: Any) -> Any:
    """MLIR's integers have no sign, so a uint64 travels as the int64 with the same bits."""
    return number - 2**64 if isinstance(number, int) and number >= 2**63 else number


@entry_point
def compile_kernel(src: Any, target: Any = None, options: Any = None) -> CompiledKernel:
    """In place of `triton.compile`."""
    if not isinstance(src, ASTSource):
        raise TileError("triton.compile takes an ASTSource here; read Linalg files with tile.load")
    return CompiledKernel(src, target or Driver().get_current_target(), dict(options or {}))
