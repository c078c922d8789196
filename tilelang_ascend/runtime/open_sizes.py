"""Open sizes for front ends whose kernels state no bounds: TileLang, Triton, Torch and MLIR.

A size stays open unless the kernel cannot be compiled so, as when it sets a buffer. It is then
fixed at each call, and each of its values has an entry in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from ..diagnostics import remark
from ..driver.compiled import Source
from ..errors import CompileError, message_of
from ..ir.index import Index, OpenSize
from ..ir.sizes import broken_bound
from ..options import Options
from ..target.chips import Chip
from .cache import Specializer
from .program import Program

_T = TypeVar("_T")


@dataclass(frozen=True)
class Opening:
    """`forms` has a number for each size that is fixed. `key` tells apart what they make."""

    forms: dict[str, Index]
    key: Hashable
    reasons: dict[str, str]  # for which sizes are fixed


def with_open_sizes(
    cache: Specializer, key: Hashable, sizes: Mapping[OpenSize, int], make: Callable[[Opening], _T]
) -> _T:
    """What `make` gives with as many sizes open as can be. `key` holds all but their values."""
    learnt: dict[str, str] = cache.cached((key, "fixed sizes"), dict)
    fixed = learnt | {
        size.name: f"an open size takes {bound}"
        for size, value in sizes.items()
        if (bound := broken_bound(size, value))
    }
    tried: dict[str, str] = {}
    while True:
        reasons = fixed | tried
        forms = {s.name: value if s.name in reasons else s.index for s, value in sizes.items()}
        numbers = tuple((name, x if isinstance(x, int) else None) for name, x in forms.items())
        try:
            made = make(Opening(forms, (key, numbers), reasons))
        except CompileError as error:
            if not (still_open := [name for name in forms if name not in reasons]):
                raise
            blamed = [name for name in getattr(error, "open_sizes", ()) if name in still_open]
            tried |= dict.fromkeys(blamed or still_open, message_of(error).split(". ")[0])
        else:
            learnt |= tried
            return made


def open_program(
    cache: Specializer,
    key: Hashable,
    sizes: Mapping[OpenSize, int],
    chip: Chip,
    options: Options,
    translate: Callable[[Mapping[str, Index]], Source],
) -> Program:
    """The program for a call with these `sizes`. `translate` is given the form of each."""

    def source(opening: Opening) -> Source:
        translated = translate(opening.forms)
        for name, why in opening.reasons.items():
            text = f"`{name}` is fixed at {opening.forms[name]}, so each value compiles anew: {why}"
            remark(text, translated.module.loc)
        return translated

    def make(opening: Opening) -> Program:
        return cache.program(opening.key, chip, options, lambda: source(opening))

    program = with_open_sizes(cache, (key, chip.name), sizes, make)
    cache.latest = program._preset({size.name: value for size, value in sizes.items()})
    return cache.latest
