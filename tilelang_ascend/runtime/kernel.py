"""`@tile.kernel`."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from types import MethodType
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from ..errors import CapacityError, TileError, amend, entry_point
from ..lang.eager import array_in_gm, tile_of
from ..lang.markers import Const, Spec
from ..options import Options, checked_options
from ..target.chips import chip_named
from ..tracer.outside.keys import Identity, key_of
from ..tracer.text.source import remember, signature_of
from .arguments import as_array, kind_of
from .session import default_target, session
from .specs import open_kinds

if TYPE_CHECKING:
    from ..driver.compiled import Source
    from ..emulator.report.report import Report
    from .cache import Specializer
    from .program import Program

_RESERVED = ("target", "options")
SPLIT_K = "split_k"  # a keyword of every launch, unless the kernel has a parameter of that name
_OWNERS = ("self", "cls")


def _is_const(parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    return annotation is Const or (
        isinstance(annotation, str) and annotation.rpartition(".")[2] == "Const"
    )


def _is_data(value: Any) -> bool:
    return (
        isinstance(value, int | float) or hasattr(type(value), "__array__") or type(value) is Spec
    )


class Kernel:
    """A Python function that compiles for Ascend. Make one with `@tile.kernel`."""

    def __init__(self, function: Callable[..., Any], sync: str) -> None:
        if sync not in ("auto", "manual"):
            raise TileError(f'sync must be "auto" or "manual", not {sync!r}')
        if not inspect.isfunction(getattr(function, "__func__", function)):
            raise TileError(f"tile.kernel decorates a function, not a {type(function).__name__}")
        function = function.__func__ if isinstance(function, staticmethod) else function
        functools.update_wrapper(self, function)
        self._traced_function, self._manual = function, sync == "manual"
        self._programs: Specializer | None = None
        self._read_signature()
        remember(getattr(inspect.unwrap(function), "__code__", function.__code__).co_filename)

    def _read_signature(self) -> None:
        function = self._traced_function
        self._signature = signature_of(function)
        self._definition = function.__code__, function.__defaults__, function.__kwdefaults__
        for name, parameter in self._signature.parameters.items():
            if name in _RESERVED or parameter.kind in (
                parameter.VAR_POSITIONAL,
                parameter.VAR_KEYWORD,
            ):
                raise TileError(f"a kernel cannot have the parameter `{parameter}`")
        self._consts = {name for name, p in self._signature.parameters.items() if _is_const(p)}

    def __get__(self, instance: Any, owner: type | None = None) -> Kernel:
        """A kernel whose first parameter is `self` is a method, and `self` is a constant."""
        if instance is None or next(iter(self._signature.parameters), "") not in _OWNERS:
            return self
        bound = object.__new__(type(self))
        vars(bound).update(vars(self), _programs=self._specializer())
        bound._traced_function = MethodType(self._traced_function, instance)
        bound._read_signature()
        return bound

    def __reduce__(self) -> Any:
        from .shipping import reduced

        return reduced(self)

    def _specializer(self) -> Specializer:
        if self._programs is None:
            from .cache import Specializer  # not at import, which would load the whole compiler

            self._programs = Specializer()
        return self._programs

    def _split(
        self, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The run-time arguments and the constants, by name."""
        keywords, shares = self._without_shares(keywords)
        function = self._traced_function
        now = function.__code__, function.__defaults__, function.__kwdefaults__
        if not all(map(operator.is_, now, self._definition)):  # as IPython's autoreload does
            self._read_signature()
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError as error:
            raise TileError(f"{self._traced_function.__name__}: {error}") from None
        bound.apply_defaults()
        fixed = self._consts | {name for name, value in bound.arguments.items() if value is None}
        fixed |= {n for n in _OWNERS if n in bound.arguments and not _is_data(bound.arguments[n])}
        arguments = {n: as_array(v, n) for n, v in bound.arguments.items() if n not in fixed}
        consts = {
            n: v.item() if isinstance(v, np.integer) else v
            for n, v in bound.arguments.items()
            if n in fixed
        }
        if override := session().on_constants:
            consts = override(function.__name__, consts)
        return arguments, consts | ({SPLIT_K: shares} if shares > 1 else {})

    def _without_shares(self, keywords: dict[str, Any]) -> tuple[dict[str, Any], int]:
        """The kernel's own keywords, and between how many blocks each long loop is divided."""
        if SPLIT_K not in keywords or SPLIT_K in self._signature.parameters:
            return keywords, 1
        shares = keywords[SPLIT_K]
        if isinstance(shares, bool) or not isinstance(shares, int | np.integer) or shares < 1:
            raise TileError(f"split_k must be a whole number from 1 up, not {shares!r}")
        return {name: x for name, x in keywords.items() if name != SPLIT_K}, int(shares)

    @entry_point
    def __call__(
        self, *args: Any, target: str | None = None, options: Options | None = None, **consts: Any
    ) -> Report:
        """Compile (once for each signature), check and run. The default target is "a2"."""
        arguments, consts = self._split(args, consts)
        return self._compiled(arguments, consts, target, options)(*arguments.values())

    @entry_point
    def compile(
        self, *args: Any, target: str | None = None, options: Options | None = None, **consts: Any
    ) -> Program:
        """The `Program` for these arguments. An array may be given as a `tile.Spec`.

        Where that leaves sizes open, the one program takes any arrays that match.
        """
        return self._compiled(*self._split(args, consts), target, options)

    def eager(self, *args: Any, **consts: Any) -> None:
        """Run the function as plain Python on NumPy, where `print` and `breakpoint()` work."""
        arguments, consts = self._split(args, self._without_shares(consts)[0])
        for name, value in arguments.items():
            kind = kind_of(value, name)
            wrap = tile_of if isinstance(value, np.generic) else array_in_gm
            arguments[name] = value if isinstance(kind, type) else wrap(value)
        bound = self._signature.bind_partial()
        bound.arguments = arguments | consts
        self._traced_function(*bound.args, **bound.kwargs)

    def _compiled(
        self,
        arguments: dict[str, Any],
        consts: dict[str, Any],
        target: str | None,
        options: Options | None,
    ) -> Program:
        opened = open_kinds(arguments)
        kinds = {name: opened.get(name) or kind_of(x, name) for name, x in arguments.items()}
        owner = Identity(getattr(self._traced_function, "__self__", None))
        key = (*[(name, type(kind), kind) for name, kind in kinds.items()], key_of(consts), owner)
        target = default_target() if target is None else target
        chip, options = chip_named(target), checked_options(options)
        try:
            return self._specializer().program(
                key, chip, options, lambda: self._trace(kinds, consts)
            )
        except CapacityError as error:
            from .size_advice import size_advice

            trace = functools.partial(self._trace, kinds)
            amend(error, after="\n" + size_advice(trace, consts, chip, options))
            raise

    def _trace(self, kinds: dict[str, Any], consts: dict[str, Any]) -> Source:
        from ..driver.compiled import Source
        from ..ir import abi
        from ..schedule.hfusion.split_k import split_k
        from ..tracer.text.specialise import specialised_source
        from ..tracer.trace import trace_kernel
        from .retiling import retilings

        function, given = self._traced_function, consts
        consts, shares = self._without_shares(given)
        module, guards = trace_kernel(function, kinds, consts, self._manual)
        for launch in abi.functions(module) if shares > 1 else ():
            split_k(launch, shares)
        # Another `Kernel` traces the trials: the cache must not keep this one alive.
        again = functools.partial(_traced, function, "manual" if self._manual else "auto", kinds)
        return Source(
            function.__name__,
            module,
            is_current=guards.hold,
            python=functools.partial(specialised_source, function, consts),
            constants=given,
            retilings=lambda: retilings(function, given, again) if guards.hold() else (),
        )

    def _build(
        self, kinds: dict[str, Any], consts: dict[str, Any], target: str, options: Options | None
    ) -> Program:
        """Compile a trial, which the cache need not keep."""
        from .cache import build_program

        chip = chip_named(target)
        return build_program(lambda: self._trace(kinds, consts), chip, checked_options(options))


def _traced(function: Any, sync: str, kinds: dict[str, Any], consts: dict[str, Any]) -> Source:
    return Kernel(function, sync)._trace(kinds, consts)


@overload
def kernel(function: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(*, sync: str = "auto") -> Callable[[Callable[..., Any]], Kernel]: ...
@entry_point
def kernel(function: Any = None, /, *, sync: str = "auto") -> Any:
    """Make a kernel of a function. With `sync="manual"` the compiler adds no flags to a block."""
    return functools.partial(Kernel, sync=sync) if function is None else Kernel(function, sync)
