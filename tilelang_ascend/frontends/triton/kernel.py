"""Stands in for Triton's compiled kernel. It becomes a `Program` at its first launch."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from triton.compiler.compiler import ASTSource

from ..._cpython import heavy
from ...diagnostics import Diagnostics, collecting, repeat, warn
from ...driver.compiled import Fallback, Source
from ...errors import TileError, entry_point, in_stage
from ...ir import abi, tile
from ...ir.attributes import UNIT
from ...ir.core import Op
from ...ir.index import Index, OpenSize
from ...ir.mlir import print_mlir
from ...ir.types import I1, Scalar
from ...runtime.cache import Specializer
from ...runtime.open_sizes import open_program
from ...runtime.program import Program
from ...runtime.session import session
from ...target.chips import Chip, chip_named
from .addresses import Addresses
from .driver import Driver
from .front_end import definition_of, in_generic_form, to_ttir, to_vendor_linalg
from .lowering import keep_nan_in_reductions, reductions_that_skip_nan, to_hfusion
from .options import Backend, effective, ignored, schedule_options, vendor_flags
from .pointers import Aliases, memory_behind, share_storage
from .ttir import to_linalg
from .vendor_check import check_with_vendor
from .vendor_footprint import warn_of_likely_overflow

_GRID_AXES = ("grid_x", "grid_y", "grid_z")


class CompiledKernel:
    """`asm` holds the wheel's text for "ttir" and, if it can make that, "ttadapter"."""

    function = packed_metadata = None

    def __init__(self, source: Any, target: Any, options: Any) -> None:
        self.src, self.name, self.hash = source, source.name, source.hash()
        with collecting() as self._said:
            self.asm = {"ttir": to_ttir(source, Backend(target), options)}
            with in_stage("the front end"):
                self._module = to_linalg(in_generic_form(self.asm["ttir"], source), self.name)
            if linalg := to_vendor_linalg(self.asm["ttir"], source, options):
                self.asm["ttadapter"] = linalg
            if names := ignored(options):
                text = f"ignored here, though a device's compiler obeys it: {', '.join(names)}"
                warn(text, definition_of(source))
        self.metadata = SimpleNamespace(target=target)
        self._options, self._vendor_flags = schedule_options(options), vendor_flags(options)
        self._verdicts: dict[tuple[str, bool], Diagnostics] = {}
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
        values, reach = self._values(args)
        if (capture := session().capture) and not session().estimate_only:
            return capture(lambda: self._launch(grid, args), list(reach.values()))
        with self._addresses.supplied(values) as given:
            in_place = {at: array for at, array in reach.items() if given[at] is values[at]}
            values, aliases = share_storage(given, in_place)
            self._program(grid, aliases)(*values)

    def _values(self, args: Sequence[Any]) -> tuple[list[Any], dict[int, Any]]:
        if len(args) != len(self.src.signature):
            raise TileError(
                f"{self.name} takes {len(self.src.signature)} arguments, not {len(args)}"
            )
        given = dict(zip(self.src.signature, args))
        parameters = abi.KernelSignature(abi.functions(self._module)[0]).arguments
        values, reach = [], {}
        for at, (name, parameter) in enumerate(zip(self._names, parameters)):
            if parameter.is_memref:
                value, reach[at] = memory_behind(given[name], parameter.element, name)
            else:
                value = _narrowed(given[name], parameter.element)
            values.append(value)
        return values, reach

    def _program(self, grid: tuple[int, ...], aliases: Aliases) -> Program:
        """The grid stays open, but for axes of one block that the kernel does not ask about."""
        ids = abi.KernelSignature(abi.functions(self._module)[0]).block_ids
        sizes = {
            OpenSize(name, 1, typical=extent): extent
            for name, extent, block in zip(_GRID_AXES, grid, ids)
            if extent > 1 or block.users
        }

        def hfusion(forms: Mapping[str, Index], lean: bool = False, flat: bool = False) -> Op:
            module = self._module.clone()
            if lean:
                keep_nan_in_reductions(module)
            module = to_hfusion(module, self._names, [forms.get(n, 1) for n in _GRID_AXES], aliases)
            if flat:
                abi.functions(module)[0].attrs[tile.FLAT_TILES] = UNIT
            return module

        def source(forms: Mapping[str, Index]) -> Source:
            repeat(self._said)
            repeat(self._vendor_verdict(chip))
            lean = Fallback("reductions do not skip NaN", lambda: hfusion(forms, lean=True))
            flat = Fallback(
                "tiles were flattened", lambda: hfusion(forms, True, True), recognisable=False
            )
            fallbacks = [lean, flat] if reductions_that_skip_nan(self._module) else [flat]
            return Source(self.name, hfusion(forms), fallbacks, constants=self.src.constants)

        chip = chip_named(session().target or self.metadata.target.arch)
        key = aliases, session().vendor_check
        return open_program(self._programs, key, sizes, chip, self._options, source)

    def _vendor_verdict(self, chip: Chip) -> Diagnostics:
        key, where = (chip.name, session().vendor_check), definition_of(self.src)
        if key not in self._verdicts:
            with collecting() as said:
                if session().vendor_check:
                    # Where the wheel's front end failed, ours stands in for a later release's.
                    linalg = self.asm.get("ttadapter") or print_mlir(self._module, locations=True)
                    check_with_vendor(linalg, chip, self._vendor_flags, where)
                elif not chip.registers:
                    kernel = abi.functions(self._module)[0]
                    warn_of_likely_overflow(kernel, chip, self._options.multibuffer)
            self._verdicts[key] = said
        return self._verdicts[key]


def _narrowed(number: Any, element: Scalar) -> Any:
    """MLIR's integers have no sign, so an unsigned one travels as the signed one of its bits."""
    if element is I1:
        return bool(number)
    is_unsigned = isinstance(number, int) and number >> (element.bits - 1) == 1
    return number - 2**element.bits if is_unsigned and not element.is_float else number


@entry_point
@heavy
def compile_kernel(src: Any, target: Any = None, options: Any = None) -> CompiledKernel:
    """In place of `triton.compile`."""
    if not isinstance(src, ASTSource):
        raise TileError("triton.compile takes an ASTSource here; read Linalg files with tile.load")
    target = target or Driver().get_current_target()
    parsed = Backend(target).parse_options(options or {})
    # An autotuner's configurations often differ only in what means nothing here.
    compiled = vars(src.fn).setdefault("_tilelang_ascend_kernels", {})
    key = repr((src.hash(), src.constants, target, effective(parsed)))
    if key not in compiled:
        compiled[key] = CompiledKernel(src, target, parsed)
    kernel: CompiledKernel = copy.copy(compiled[key])
    kernel.metadata = SimpleNamespace(name=kernel.name, target=target, **vars(parsed))
    return kernel
