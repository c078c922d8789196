"""Runs a kernel one way, and compares it with eager mode."""

from __future__ import annotations

import hashlib
import linecache
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tilelang_ascend as tile

from ..lang.dtypes import as_dtype
from ..runtime.session import overriding
from .vendor import verifier_complaint

# "run" is the usual way. "hivm" and "hfusion" print that stage, read it back and run it.
# "verify" also shows both stages to the vendor's verifier; "vendor" lowers with its compiler.
ROUTES = ("run", "hivm", "hfusion", "verify", "vendor")
_UNRELATED = ("pass", "refused", "invalid")


@dataclass(frozen=True)
class Setting:
    """`off` names an optimisation of `tile.Options`."""

    target: str = "a2"
    off: str = ""
    route: str = "run"


@dataclass(frozen=True)
class Verdict:
    """`kind` is pass; refused, for a stated limit; invalid, if eager fails; or a kind of fault."""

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

    def array(self, name: str) -> Any:
        """Small whole numbers, which depend on the name alone and so survive shrinking."""
        low, high = (0, 2) if self.dtype == "bool" else (0 if self.dtype[0] == "u" else -3, 5)
        random = np.random.default_rng(zlib.crc32(name.encode()))
        values = random.integers(low, high, self.shape).astype(np.float32)
        values = values.astype(as_dtype(self.dtype))
        if self.layout == "strided":
            return np.repeat(values, 2, -1)[..., ::2]
        return np.asfortranarray(values) if self.layout == "transposed" else values


def given(dtype: str, *shape: int, layout: str = "dense") -> Given:
    """The annotation that describes an argument of a case."""
    return Given(dtype, shape, layout)


@contextmanager
def defined(source: str) -> Iterator[Callable[..., None]]:
    """The function `case` of `source`, with its lines where the tracer looks for them."""
    file = f"<case-{hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    names: dict[str, Any] = {"tile": tile, "np": np, "given": given, "__name__": "case"}
    try:
        exec(compile(source, file, "exec", dont_inherit=True), names)
        yield names["case"]
    finally:
        linecache.cache.pop(file, None)


def arguments_of(function: Callable[..., None]) -> dict[str, Any]:
    return {name: kind.array(name) for name, kind in function.__annotations__.items()}


def judge_source(source: str, setting: Setting) -> Verdict:
    with defined(source) as function:
        return judge(function, setting)


def judge(function: Callable[..., None], setting: Setting) -> Verdict:
    kernel, expected, found = tile.kernel(function), arguments_of(function), arguments_of(function)
    try:
        kernel.eager(*expected.values())
    except Exception as error:
        return Verdict("invalid", repr(error))
    try:
        with overriding(size_advice=False):
            verdict = _run(kernel, list(found.values()), setting)
    except tile.CapacityError as error:
        return Verdict("refused", str(error))
    except Exception as error:
        return Verdict(type(error).__name__, str(error))
    return verdict or _compare(expected, found)


def _run(kernel: tile.Kernel, arrays: list[Any], setting: Setting) -> Verdict | None:
    switches: dict[str, Any] = {setting.off: False} if setting.off else {}
    options, target = tile.Options(**switches), setting.target
    options = tile.Options(backend="bishengir") if setting.route == "vendor" else options
    try:
        program = kernel.compile(*arrays, target=target, options=options)
    except tile.CompileError as error:
        if setting.route != "vendor":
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
        a, b = (side[name] for side in (expected, found))
        if a.dtype.kind not in "iub":
            a, b = a.astype(np.float32), b.astype(np.float32)
        wrong = np.argwhere((a != b) & ((a == a) | (b == b)))
        if len(wrong):
            at = tuple(wrong[0].tolist())
            message = f"{name}{list(at)} is {b[at]}, not {a[at]}; {len(wrong)} of {a.size} differ"
            return Verdict("mismatch", message)
    return Verdict("pass")
