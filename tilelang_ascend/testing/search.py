"""`check`: draws cases, runs them, and shrinks the first that fails."""

from __future__ import annotations

import ast
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import hypothesis

from ..emulator.report.report import Report
from ..errors import CapacityError, CheckError, CompileError, TileError, entry_point
from ..options import Options
from ..runtime.kernel import Kernel
from ..runtime.session import overriding
from ..support.block_sizes import block_sizes
from . import data
from .case import Case, Counterexample, Reference, Undefined
from .strategies import Limit, cases, limit_of

_MOST_SHRINKING_RUNS = 250


@dataclass(frozen=True)
class Summary:
    """How many cases `passed`, were `too_large` for the chip, or were `undefined` (empty arrays
    for which the reference has no answer)."""

    passed: int
    too_large: int
    undefined: int

    def __str__(self) -> str:
        return (
            f"{self.passed} cases passed, {self.too_large} did not fit the chip, and "
            f"{self.undefined} were empty with no answer from the reference"
        )


@entry_point
def check(
    kernel: Kernel,
    signature: str,
    *,
    dtype: Any = "float32",
    reference: Reference | None = None,
    min_size: Limit = 0,
    max_size: Limit = None,
    examples: int = 100,
    seed: int | None = None,
    targets: str | Sequence[str] = "a2",
    special: bool | Iterable[str] = False,
    layouts: Sequence[str] = data.LAYOUTS,
    tolerance: float | None = None,
    options: Options | None = None,
    also: Callable[[Report], object] | None = None,
    shrink: bool = True,
    **consts: Any,
) -> Summary:
    """Test `kernel` against `reference`, or against `kernel.eager`, on drawn cases.

    `signature` gives each argument's axes, as in "m k, k n -> m n". `dtype` and each constant may
    be a list of choices. `also` gets each case's report, for assertions on traffic. A failure is
    a `Counterexample`. docs/guide/testing.md has the details.
    """
    __tracebackhide__ = True
    if type(examples) is not int or examples < 1:
        raise TileError(f"examples must be a whole number from 1 up, not {examples!r}")
    limits: dict[str, Any] = {"min_size": min_size, "max_size": max_size, "layouts": layouts}
    strategy = cases(
        kernel, signature, dtype=dtype, targets=targets, special=special, **limits, **consts
    )

    def outcome(case: Case) -> Exception | None:
        try:
            with overriding(size_advice=False), warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # NumPy's, on empty arrays
                report = case.check(kernel, reference, tolerance=tolerance, options=options)
            if also:
                also(report)
        except (
            AssertionError,
            CheckError,
            CompileError,
            Undefined,
            ValueError,
            IndexError,
        ) as error:
            return error
        return None

    seen: list[Exception | None] = []
    for case in _drawn(strategy, examples, seed):
        seen.append(error := outcome(case))
        if error and _is_failure(error):
            simpler = _Simpler(kernel, min_size, layouts[0], consts)
            case, error = _shrunk(case, error, outcome, simpler) if shrink else (case, error)
            words = [f"tolerance={tolerance!r}"] * (tolerance is not None)
            words += [f"options=tile.{options!r}"] * (options is not None)
            raise Counterexample(
                _message(kernel, case, error, reference, also, words), case
            ) from None
    return _summary(kernel, seen)


def _is_failure(error: Exception) -> bool:
    return not isinstance(error, CapacityError | Undefined)


def _drawn(strategy: Any, count: int, seed: int | None) -> list[Case]:
    """Cases are shrunk here, with far fewer compilations than Hypothesis would take."""
    found: list[Case] = []

    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(case: Case) -> None:
        found.append(case)

    (collect if seed is None else hypothesis.seed(seed)(collect))()
    return found


def _summary(kernel: Kernel, seen: list[Exception | None]) -> Summary:
    __tracebackhide__ = True
    large = [error for error in seen if isinstance(error, CapacityError)]
    summary = Summary(seen.count(None), len(large), sum(isinstance(e, Undefined) for e in seen))
    text = f"{kernel._traced_function.__name__}: {summary}"
    if not summary.passed:
        raise AssertionError(f"{text}, so nothing was tested.\n{(large or seen)[-1]}")
    if large:
        warnings.warn(f"{text}. Set `max_size` to draw only what fits.", stacklevel=4)
    return summary


@dataclass(frozen=True)
class _Simpler:
    """Lists the cases that are one step simpler than a given one, the boldest first."""

    kernel: Kernel
    min_size: Limit
    layout: str
    choices: dict[str, Any]

    def __call__(self, case: Case) -> Iterator[Case]:
        if case.layouts and self.layout == "dense":
            yield replace(case, layouts=())
        for axis, size in case.shapes.items():
            least = limit_of(self.min_size, axis) or 0
            edges = {
                t * n + d
                for t in block_sizes(self.kernel, case.consts)
                for n in (1, 2)
                for d in (0, 1)
            }
            halvings = {size - (size >> shift) for shift in range(1, size.bit_length())}
            for smaller in sorted({least, 1, 2, 3, size - 1} | edges | halvings):
                if least <= smaller < size:
                    yield replace(case, shapes={**case.shapes, axis: smaller})
        for name, choices in self.choices.items():
            if isinstance(choices, list):
                for value in choices[: choices.index(case.consts[name])]:
                    yield replace(case, consts={**case.consts, name: value})
        if case.values != data.ORDINARY[0]:
            yield replace(case, values=data.ORDINARY[0])
        if case.seed:
            yield replace(case, seed=0)


def _shrunk(
    case: Case, error: Exception, outcome: Callable[[Case], Exception | None], simpler: _Simpler
) -> tuple[Case, Exception]:
    tried = {repr(case)}
    while len(tried) < _MOST_SHRINKING_RUNS:
        for candidate in simpler(case):
            if repr(candidate) not in tried:
                tried.add(repr(candidate))
                found = outcome(candidate)
                if found is not None and type(found) is type(error):
                    case, error = candidate, found
                    break
        else:
            break
    return case, error


def _message(
    kernel: Kernel,
    case: Case,
    error: Exception,
    reference: Reference | None,
    also: Callable[[Report], object] | None,
    keywords: list[str],
) -> str:
    name = kernel._traced_function.__name__
    sizes = "".join(f"{axis}={size}, " for axis, size in case.shapes.items())
    what = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
    arguments = [name, *([_spelling(reference, "reference")] if reference else []), *keywords]
    call = f"case.check({', '.join(arguments)})"
    return "\n".join(
        [
            f"{name} fails for {sizes}{case.dtype}, on {case.target}:",
            what,
            "",
            "To keep this case as a test:",
            "",
            f"def test_{name}_regression():",
            f"    case = tile.testing.{case!r}",
            f"    ({_spelling(also, 'also')})({call})" if also else f"    {call}",
        ]
    )


def _spelling(function: Callable[..., Any], otherwise: str) -> str:
    """Source text that gives `function` in the test's own file."""
    name = getattr(function, "__name__", otherwise)
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    if name != "<lambda>":
        return {"numpy": "np.", "tilelang_ascend": "tile.testing."}.get(package, "") + name
    try:
        tree = ast.parse("".join(inspect.findsource(function)[0]))
    except (OSError, SyntaxError):
        return otherwise
    code = function.__code__
    lambdas = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        if tuple(a.arg for a in node.args.args) == code.co_varnames[: code.co_argcount]
    ]
    return ast.unparse(lambdas[0]) if len(lambdas) == 1 else otherwise
