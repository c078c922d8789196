"""One test case: its arguments, and the comparison with the reference."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any

import numpy as np

from ..emulator.report.report import Report
from ..errors import CheckError, CompileError, TileError
from ..ir.numerics import Array, is_float
from ..lang.dtypes import as_dtype
from ..options import Options
from ..runtime.arguments import as_array
from ..runtime.kernel import Kernel
from ..runtime.program import Program
from ..support import tolerance as limits
from . import accesses, data
from .notation import Argument, axis_names, parse, size_of
from .programs import open_program

Reference = Callable[..., Any]


class Counterexample(AssertionError):
    """A kernel is wrong on `case`, whose axis sizes are `shapes`."""

    def __init__(self, message: str, case: Case) -> None:
        super().__init__(message)
        self.case, self.shapes = case, dict(case.shapes)

    def __reduce__(self) -> tuple[Any, ...]:
        return Counterexample, (str(self), self.case)


class Undefined(TileError):
    """The reference has no answer, as for the maximum of nothing."""


@dataclass(frozen=True)
class Case:
    """All that decides one run. `layouts` has an entry for each argument; none means dense."""

    signature: str
    shapes: Mapping[str, int]
    dtype: str = "float32"
    values: str = "normal"
    layouts: tuple[str, ...] = ()
    target: str = "a2"
    consts: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0

    def __repr__(self) -> str:
        words = [repr(self.signature), repr(dict(self.shapes))]
        for item in fields(self)[2:]:
            value = getattr(self, item.name)
            if value != ({} if item.default is MISSING else item.default):
                words.append(f"{item.name}={value!r}")
        return f"Case({', '.join(words)})"

    def arguments(self) -> list[Any]:
        """Fresh inputs, then outputs full of a marker that no kernel computes."""
        if missing := [name for name in axis_names(self.signature) if name not in self.shapes]:
            raise TileError(f"the case gives no size for the axis `{missing[0]}`")
        data.chosen("values", self.values, data.ORDINARY + data.SPECIAL)
        layouts = data.chosen("layouts", self.layouts or "dense", data.LAYOUTS)
        found = [self._value(at, argument) for at, argument in enumerate(parse(self.signature))]
        return [
            data.laid_out(value, layout) if isinstance(value, np.ndarray) else value
            for value, layout in zip(found, layouts + ["dense"] * len(found))
        ]

    def _value(self, position: int, argument: Argument) -> Any:
        shape, dtype = argument.shape(self.shapes), argument.dtype or as_dtype(self.dtype)
        random = np.random.default_rng([self.seed, position])
        if argument.start is not None:
            return np.full(shape, argument.start, np.float32).astype(dtype)
        if not argument.read:
            return data.unwritten(shape, dtype)
        if argument.limit:
            found = data.indices(random, shape, argument.rule, size_of(argument.limit, self.shapes))
            if found is None:
                raise Undefined(f"no array of shape {shape} is {argument.rule}({argument.limit})")
            value = found.astype(dtype)
        else:
            dtype = as_dtype(argument.scalar + "32") if argument.scalar else dtype
            with np.errstate(all="ignore"):
                value = data.filled(random, shape, dtype, self.values)
        return value.item() if argument.scalar else value

    def check(
        self,
        kernel: Kernel,
        reference: Reference | None = None,
        *,
        tolerance: float | None = None,
        options: Options | None = None,
    ) -> Report:
        """Run `kernel` on this case. Raises `Counterexample` if a result is wrong."""
        __tracebackhide__ = True
        with np.errstate(all="ignore"):
            run = _Run(self, kernel, reference, options)
            if fault := run.fault(tolerance):
                raise Counterexample(fault, self)
        return run.report


class _Run:
    def __init__(
        self, case: Case, kernel: Kernel, reference: Reference | None, options: Options | None
    ) -> None:
        self.case, self.kernel, self.reference = case, kernel, reference
        self.options, self.notation = options or Options(), parse(case.signature)
        self.before, self.after = case.arguments(), case.arguments()
        self.empty = any(np.size(value) == 0 for value in self.before)
        self.names = list(kernel._signature.parameters)
        self.outputs = [at for at, argument in enumerate(self.notation) if argument.written]
        self.inputs = [x for x, argument in zip(self.before, self.notation) if argument.read]
        wide = list(map(limits.widened, self.inputs))
        self.expected = self._answer((lambda: self._referred(wide)) if reference else self._eager)
        try:
            self.program, self.report = self._launch(self.after, self.options)
        except CompileError:
            if self.empty:  # a kernel that divides by an empty size has no meaning either
                self._answer(self._eager)
            raise

    def _launch(self, arguments: list[Any], options: Options) -> tuple[Program, Report]:
        keywords = {"target": self.case.target, "options": options, **self.case.consts}
        failure = None
        if program := open_program(self.kernel, self.notation, arguments, keywords):
            try:
                return program, program(*arguments)
            except TileError as error:  # fixed sizes may name the fault sooner, and better
                failure = error if isinstance(error, CheckError) else None
        found = self.kernel.compile(*arguments, **keywords), self.kernel(*arguments, **keywords)
        if failure:
            raise failure
        return found

    def _eager(self) -> list[Array]:
        arguments = self.case.arguments()
        self.kernel.eager(*arguments, **self.case.consts)
        return [arguments[at] for at in self.outputs]

    def _answer(self, compute: Callable[[], list[Array]]) -> list[Array]:
        try:
            return compute()
        except (ValueError, IndexError, ArithmeticError, RuntimeError) as error:
            if self.empty:
                raise Undefined(f"there is no answer for an empty array: {error}") from None
            raise

    def _referred(self, inputs: list[Any]) -> list[Array]:
        assert self.reference
        found = self.reference(*inputs, **self._wanted_consts(self.reference, len(inputs)))
        results = list(found) if isinstance(found, tuple) else [found]
        if found is None or len(results) != len(self.outputs):
            raise TileError(
                f"the reference must return {len(self.outputs)} array(s), one for each argument "
                f"that {self.case.signature!r} marks as written"
            )
        arrays = [_as_numpy(result) for result in results]
        for at, array in zip(self.outputs, arrays):
            if array.shape != self.before[at].shape:
                raise TileError(
                    f"the reference gives shape {array.shape} for `{self.names[at]}`, but the "
                    f"signature {self.case.signature!r} gives {self.before[at].shape}"
                )
        return arrays

    def _wanted_consts(self, reference: Reference, positional: int) -> dict[str, Any]:
        """A reference gets those of the kernel's constants that it names."""
        if not inspect.isfunction(reference):
            return {}
        own = self.kernel._signature.parameters.values()
        consts = {p.name: p.default for p in own if p.default is not p.empty} | {**self.case.consts}
        names = list(inspect.signature(reference).parameters)[positional:]
        return {name: consts[name] for name in names if name in consts}

    def fault(self, tolerance: float | None) -> str:
        for at, argument in enumerate(self.notation):
            if argument.scalar:
                continue
            kind = data.bits(self.before[at].dtype)
            same = np.asarray(self.before[at].view(kind) == self.after[at].view(kind))
            if not argument.written and not same.all():
                return self._describe(at, ~same, "is an input, but changed to", self.before[at])
            if not argument.read and argument.start is None and same.any():
                missed = self._never_written(at, same)
                if missed.any():
                    name = accesses.element_name(self.names[at], accesses.first_of(missed))
                    return (
                        f"{name} is never written ({missed.sum():,} of {missed.size:,} elements)."
                    )
        return self._wrong_value(tolerance)

    def _never_written(self, at: int, still_marked: Array) -> Array:
        if not accesses.has_log(self.report):
            return np.asarray(still_marked & is_float(self.before[at].dtype))
        parameter = accesses.array_parameters(self.report)[self.names[at]]
        return np.asarray(accesses.counts(self.report, parameter, writes=True) == 0)

    def _wrong_value(self, tolerance: float | None) -> str:
        longest = max(size for value in self.before for size in (1, *np.shape(value)))
        precision = limits.precision_of(self.program, longest, strict=bool(self.reference))
        moved: list[Any] = [None] * len(self.outputs)
        if self.reference and tolerance is None:
            moved = limits.sensitivity(self._referred, self.inputs, self.expected, precision)
        for at, expected, spread in zip(self.outputs, self.expected, moved):
            if tolerance is None:
                allowed = limits.allowance(
                    expected, self.after[at].dtype, self.inputs, precision, spread
                )
            else:
                allowed = np.nan_to_num(tolerance * (1 + np.abs(expected.astype(float))), posinf=0)
            wrong = limits.wrong_elements(self.after[at], expected, allowed)
            if wrong.any():
                text = self._describe(at, wrong, "is", expected, allowed)
                if narrow := precision.narrow_accumulator:
                    text += (
                        f"\nThis sum rounds to {narrow.result.element.numpy} at every step. Add in "
                        f"float32, or pass a `tolerance` to accept that.\n{narrow.loc.quote()}"
                    )
                return text
        return ""

    def _describe(
        self, at: int, wrong: Array, verb: str, expected: Array, allowed: Array | None = None
    ) -> str:
        index, name = accesses.first_of(wrong), self.names[at]
        margin = f" within {allowed[index]:.2g}" if allowed is not None and allowed[index] else ""
        text = (
            f"{accesses.element_name(name, index)} {verb} {_shown(self.after[at][index])}; "
            f"expected {_shown(expected[index])}{margin} "
            f"({wrong.sum():,} of {wrong.size:,} elements differ)."
        )
        # Without the loop over blocks, the log counts blocks as the grid does.
        report = self._launch(self.case.arguments(), replace(self.options, blockify=False))[1]
        if not accesses.has_log(report):
            return text
        writers = accesses.touches_of(report, accesses.array_parameters(report)[name], index, True)
        if not writers:
            return f"{text}\nNo block wrote it."
        return f"{text}\nBlock {writers[-1].block} wrote it at\n{writers[-1].location.quote()}"


def _shown(value: Any) -> str:
    return f"{float(value):.8g}" if is_float(value.dtype) else str(value)


def _as_numpy(result: Any) -> Array:
    wide_torch = str(getattr(result, "dtype", "")) == "torch.float64"
    return np.asarray(result.detach().numpy() if wide_torch else as_array(result, "the result"))
