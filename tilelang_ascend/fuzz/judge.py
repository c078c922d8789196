"""Runs a kernel one way, and compares it with what Python gives on plain NumPy arrays."""

from __future__ import annotations

import functools
import hashlib
import linecache
import math
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import tilelang_ascend as tile

from ..errors import locations_of
from ..lang.dtypes import as_dtype
from ..runtime.session import overriding
from ..tracer.values import NeedsConstant
from . import oracle, outside
from .vendor import verifier_complaint

# "run" is the usual way. "hivm" and "hfusion" print that stage, read it back and run it.
# "verify" also shows both stages to the vendor's verifier; "vendor" lowers with its compiler.
# "change" launches, changes what the kernel read, and launches again.
# "open" compiles once with open sizes, and launches at two sets of them.
ROUTES = ("run", "hivm", "hfusion", "verify", "vendor", "change", "open")
_UNRELATED = ("pass", "both fail", "refused", "invalid")
_PYTHONS_ERRORS = (ArithmeticError, ValueError, UnboundLocalError)
_OUTSIDE_FILE = "<outside>"


@dataclass(frozen=True)
class Setting:
    """`off` names an optimisation of `tile.Options`. `grammar` is "tiles" or "python"."""

    target: str = "a2"
    off: str = ""
    route: str = "run"
    grammar: str = "tiles"


@dataclass(frozen=True)
class Verdict:
    """`kind` is one of these, or else a kind of fault.

    pass; both fail, if the kernel raises where Python does; refused, for a stated limit; invalid,
    if the oracle cannot run it.
    """

    kind: str
    message: str = ""

    @property
    def is_fault(self) -> bool:
        return self.kind not in _UNRELATED

    @property
    def signature(self) -> str:
        """What stays the same while a case shrinks."""
        first = self.message.partition("\n")[0] if self.kind != "mismatch" else ""
        return f"{self.kind}: " + re.sub(r"`(In|Out)\d+`|\(.*\)|[\d,]+", "", first)[:70]


@dataclass(frozen=True)
class Given:
    dtype: str
    shape: tuple[int, ...]
    layout: str
    extremes: bool = False
    opened: tuple[int, ...] = ()  # the axes that the route "open" leaves open

    def spec(self) -> tile.Spec:
        """Axes of one length are one size. Odd ones have a bound, so that a tile may hold one."""
        sizes = [tile.Size(f"n{n}", max=n + 5 if n % 2 else None) for n in self.shape]
        shape = [sizes[at] if at in self.opened else n for at, n in enumerate(self.shape)]
        return tile.Spec(tuple(shape), self.dtype)

    def shorter(self) -> Given:
        shape = (n * 2 // 3 if at in self.opened else n for at, n in enumerate(self.shape))
        return replace(self, shape=tuple(shape), extremes=False)

    def array(self, name: str) -> Any:
        """Small whole numbers, which depend on the name alone and so survive shrinking."""
        low, high = (0, 2) if self.dtype == "bool" else (0 if self.dtype[0] == "u" else -3, 5)
        random = np.random.default_rng(zlib.crc32(name.encode()))
        values = random.integers(low, high, self.shape).astype(np.float32)
        if self.extremes:
            extremes = (255, 200) if self.dtype == "uint8" else (math.nan, math.inf)
            values.flat[[1, 2, -3, -4]] = extremes * 2
        values = values.astype(as_dtype(self.dtype))
        if self.layout == "strided":
            return np.repeat(values, 2, -1)[..., ::2]
        return np.asfortranarray(values) if self.layout == "transposed" else values


def given(dtype: str, *shape: int, layout: str = "dense", **more: Any) -> Given:
    """The annotation that describes an argument of a case."""
    return Given(dtype, shape, layout, **more)


@functools.cache
def _outside() -> Any:
    return compile(outside.TEXT, _OUTSIDE_FILE, "exec", dont_inherit=True)


def _define(code: Any, library: Any) -> Any:
    names = {"tile": library, "np": np, "given": given, "__name__": "case"}
    names["departures"] = oracle.DEPARTURES
    exec(_outside(), names)
    exec(code, names)
    return names["case"]


@contextmanager
def defined(source: str) -> Iterator[Callable[..., None]]:
    """The function `case` of `source`, with its lines where the tracer looks for them."""
    file = f"<case-{hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    for name, text in ((file, source), (_OUTSIDE_FILE, outside.TEXT)):
        linecache.cache[name] = (len(text), None, text.splitlines(True), name)
    try:
        yield _define(compile(source, file, "exec", dont_inherit=True), tile)
    finally:
        linecache.cache.pop(file, None)


def arguments_of(function: Callable[..., None]) -> dict[str, Any]:
    """A parameter's annotation describes an array, or is the number to pass."""
    return _values(function.__annotations__)


def _values(kinds: dict[str, Any]) -> dict[str, Any]:
    return {name: x.array(name) if isinstance(x, Given) else x for name, x in kinds.items()}


def judge_source(source: str, setting: Setting) -> Verdict:
    text = source if setting.grammar == "python" else oracle.with_departures(source)
    with defined(source) as function, np.errstate(all="ignore"):
        if text is None:
            return judge(function, setting)
        reference = _define(compile(text, "<oracle>", "exec", dont_inherit=True), oracle.TILE)
        kernel = tile.kernel(function)
        verdict = _judge(kernel, reference, setting)
        if setting.route == "open" and verdict.kind == "pass":
            verdict = _judge_shorter(kernel, reference, setting)
        for change in outside.changes_for(source) if setting.route == "change" else ():
            if verdict.kind == "pass":
                for module in (function.__globals__, reference.__globals__):
                    exec(change, module)
                verdict = _judge(kernel, reference, setting)
        return verdict


def judge(function: Callable[..., None], setting: Setting) -> Verdict:
    """Against eager mode: for a kernel whose text is not at hand, or that NumPy cannot run."""
    kernel = tile.kernel(function)
    return _judge(kernel, kernel.eager, setting)


def _judge_shorter(
    kernel: tile.Kernel, reference: Callable[..., None], setting: Setting
) -> Verdict:
    """Numbers in the kernel's text may not suit these sizes, so only a wrong result is a fault."""
    kinds = kernel._traced_function.__annotations__
    kinds = {name: x.shorter() if isinstance(x, Given) else x for name, x in kinds.items()}
    expected, found = (_values(kinds) for _ in range(2))
    try:
        reference(*expected.values())
    except Exception:
        return Verdict("pass")
    try:
        _run(kernel, list(found.values()), setting)
    except tile.InternalError as error:
        return Verdict("InternalError", str(error))
    except tile.TileError:
        return Verdict("pass")
    return _compare(expected, found)


def _judge(kernel: tile.Kernel, reference: Callable[..., None], setting: Setting) -> Verdict:
    function, is_python = kernel._traced_function, setting.grammar == "python"
    expected, found, failure = arguments_of(function), arguments_of(function), None
    try:
        reference(*expected.values())
    except Exception as error:
        if not (is_python and isinstance(error, _PYTHONS_ERRORS)):
            return Verdict("invalid", repr(error))
        failure = error
    try:
        with overriding(size_advice=False):
            verdict = _run(kernel, list(found.values()), setting)
    except Exception as error:
        ours = isinstance(error, tile.InternalError) or not isinstance(error, tile.TileError)
        if failure and not ours and not isinstance(error, NeedsConstant):
            return Verdict("both fail", str(error))
        if isinstance(error, tile.CapacityError) or (is_python and _is_a_limit(error)):
            return Verdict("refused", str(error))
        return Verdict(type(error).__name__, str(error))
    if failure:
        return Verdict("missed error", repr(failure))
    return verdict or _compare(expected, found)


def _is_a_limit(error: Exception) -> bool:
    """The tracer may refuse what it cannot follow, and constants that fail on a path not taken."""
    stated = isinstance(error, tile.CompileError) and not isinstance(error, tile.InternalError)
    return stated and bool(locations_of(error))  # type: ignore[arg-type]


def _run(kernel: tile.Kernel, arrays: list[Any], setting: Setting) -> Verdict | None:
    switches: dict[str, Any] = {setting.off: False} if setting.off else {}
    options, target = tile.Options(**switches), setting.target
    options = tile.Options(backend="bishengir") if setting.route == "vendor" else options
    kinds = kernel._traced_function.__annotations__.values()
    specs = [x.spec() if isinstance(x, Given) and x.opened else y for x, y in zip(kinds, arrays)]
    try:
        program = kernel.compile(*specs, target=target, options=options)
    except tile.CompileError as error:
        if setting.route != "vendor" and not (setting.route == "open" and _is_a_limit(error)):
            raise
        return Verdict("refused", str(error))
    for stage in ("hfusion", "hivm") if setting.route == "verify" else ():
        if complaint := verifier_complaint(program.mlir(stage), target):
            return Verdict(f"invalid {stage}", complaint)
    if setting.route in ("hivm", "hfusion"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "case.mlir")
            path.write_text(program.mlir(setting.route))
            program = tile.load(path, target=target, options=options)
    program(*arrays)
    return None


def _compare(expected: dict[str, Any], found: dict[str, Any]) -> Verdict:
    for name in expected:
        a, b = (np.atleast_1d(side[name]) for side in (expected, found))
        if a.dtype.kind not in "iub":
            a, b = a.astype(np.float32), b.astype(np.float32)
        wrong = np.argwhere((a != b) & ((a == a) | (b == b)))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            message = f"{name}{list(at)} is {b[at]}, not {a[at]}; {len(wrong)} of {a.size} differ"
            return Verdict("mismatch", message)
    return Verdict("pass")
