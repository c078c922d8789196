"""Judges a `T.tile` call or a reduction by its routine's entry in the tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ....diagnostics import warn
from ....ir.index import Index, ceil_div
from ....target.chips import ROW_BYTES, SORTED_RUN
from ....tracer.values import builder
from ..buffers import Region, Store, index, is_array, region
from ..state import current
from . import operands, tables
from .tables import REPEAT_BYTES, Routine
from .verdicts import equal, expect, refuse, shown

Arguments = Mapping[str, Any]  # by TileLang's names for the parameters
_ANY_SIZE = ("pow", "bitwise_xor")  # for the rest, TileLang compares the sizes of `dst` and `src0`
_WITH_SCALAR_FORM = ("add", "sub", "mul", "div", "max", "min", "compare")


def judged(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, which translates `T.tile.name`, behind the rules of that routine."""
    if (routine := tables.ROUTINES.get(name)) is None:
        return function

    def call(*args: Any, **keywords: Any) -> Any:
        if routine.takes_tmp:
            keywords.pop("tmp", None)  # our translation brings its own
        given = dict(zip(routine.parameters.split(), args)) | keywords
        _check(name, routine, _Given(name, given))
        return function(*args, **keywords)

    return call


class _Given(dict[str, Any]):
    def __init__(self, name: str, given: Arguments) -> None:
        super().__init__(given)
        self.name = name

    def __missing__(self, parameter: str) -> Any:
        raise TypeError(f"T.tile.{self.name} needs the argument `{parameter}`")


def _check(name: str, routine: Routine, given: Arguments) -> None:
    full, first = f"tile.{name}", routine.parameters.split()[0]
    target = region(given[first])
    data = {key: region(x) for key, x in given.items() if key in tables.DATA and is_array(x)}
    typed = [side for key, side in data.items() if key != routine.other_type]
    if target.store.memory != "UB":
        return
    operands.check_types(full, routine, typed)
    sources = {key: side for key, side in data.items() if key != first}
    if routine.flat:
        _check_flat(name, routine, given, data, sources)
    for source in () if routine.in_place else sources.values():
        operands.check_apart(full, target, source, routine.source)
    if name in _WITH_SCALAR_FORM:
        _check_element(full, given["src1"])
    if "repeat" in given:
        _check_repeats(full, given, target.store)
    if name in _LIMITS:
        _LIMITS[name](given, routine.source)


def _check_flat(
    name: str,
    routine: Routine,
    given: Arguments,
    data: Mapping[str, Region],
    sources: Mapping[str, Region],
) -> None:
    full, target = f"tile.{name}", region(given[routine.parameters.split()[0]])
    if name == "compare":  # its destination is a mask
        data = sources
    if given.get("count") is None:
        count = region(given["src0"]).count if name == "compare" else target.count
        for side in data.values():
            operands.check_no_gaps(full, side)
        read = data["src0"].count if "src0" in data and name not in _ANY_SIZE else count
        if isinstance(read, int) and isinstance(count, int) and read != count:
            message = f"T.{full} takes operands of the same size, not {count} and {read}"
            refuse(message, "tilelang/language/ascend_tile.py")
    else:
        count = index(given["count"]) // (2 if target.store.halved else 1)
        for side in data.values():
            if side.count == count:  # otherwise the slice only says where to start
                operands.check_no_gaps(full, side)
    for key, side in data.items():
        operands.check_room(full, key, side, count)
    for source in sources.values() if routine.in_place and name != "compare" else ():
        operands.check_overlap(full, target, source, count)


def _check_element(name: str, operand: Any) -> None:
    if isinstance(operand, Region) and operand.is_element and not operand.store.halved:
        expect(
            f"wrong element: T.{name} keeps only the first index of this scalar operand, and "
            "counts it from the start of the buffer. Use a buffer with one axis",
            "docs/api_docs/T.tile.add.md",
            equal(operand.offset, operand.starts[0]),
        )


def _check_range(name: str, what: str, value: Index, least: int, most: Index, source: str) -> None:
    expect(
        f"out of range: T.{name} takes {what}{shown(value)} from {least} to its limit{shown(most)}",
        source,
        [value - least, most - value],
    )


def _check_repeats(name: str, given: Arguments, store: Store) -> None:
    _check_range(name, "a number of repeats", index(given["repeat"]), 0, *tables.MOST_REPEATS)
    if "mask" in given:
        most = REPEAT_BYTES // store.element.itemsize
        _check_range(name, "a mask", index(given["mask"]), 0, most, "a repeat has 256 bytes")


def _cast(given: Arguments, source: str) -> None:
    old, new = (region(given[key]).store.dtype for key in ("src", "dst"))
    operands.check_cast(old, new, str(given["mode"]))


def _compare(given: Arguments, source: str) -> None:
    left, settings = region(given["src0"]), current().settings
    if settings.family != "950" and left.store.dtype == "int32" and given["mode"] != "EQ":
        refuse("T.tile.compare takes int32 only in the mode EQ", source)
    if settings.back_end == "ascendc":
        expect(
            f"partial repeat: T.tile.compare takes a multiple of {REPEAT_BYTES} bytes",
            source,
            [-(left.count * left.store.element.itemsize % REPEAT_BYTES)],
        )


def _select(given: Arguments, source: str) -> None:
    target = region(given["dst"])
    most = REPEAT_BYTES // target.store.element.itemsize
    beyond = not isinstance(target.count, int) or target.count > most
    if given["selMode"] == "VSEL_CMPMASK_SPR" and beyond:
        warn(
            f"in the mode VSEL_CMPMASK_SPR a device uses the mask's first {most} bits again for "
            f"every {most} elements. Here each has its own bit, as in VSEL_TENSOR_TENSOR_MODE "
            f"({source})",
            builder().loc,
        )


def _sort(given: Arguments, source: str) -> None:
    count = index(given["actual_num"])
    _check_range("tile.sort", "a count", count, 1, *tables.MOST_SORTED)
    runs = ceil_div(count, SORTED_RUN) * SORTED_RUN
    operands.check_room("tile.sort", "src", region(given["src"]), runs)
    operands.check_room("tile.sort", "dst", region(given["dst"]), 2 * runs)


def _topk(given: Arguments, source: str) -> None:
    keys, pairs = region(given["src"]), region(given["dst"])
    count, kept = index(given["actual_num"]), index(given["K"])
    _check_range("tile.topk", "a buffer", keys.count, 1, *tables.MOST_SORTED)
    _check_range("tile.topk", "a count", count, 1, keys.count, source)
    _check_range("tile.topk", "K", kept, 1, count, source)
    operands.check_room("tile.topk", "dst", pairs, 2 * kept)


def _merge_sort(given: Arguments, source: str) -> None:
    runs = [region(x) for key, x in given.items() if key.startswith("src") and x is not None]
    if len(runs) < 2:
        refuse("T.tile.merge_sort takes two to four runs", source)
    if current().settings.back_end == "pto" and len({run.count for run in runs}) > 1:
        refuse('with target="pto", T.tile.merge_sort takes runs of one length', source)
    for run in runs:
        _check_range("tile.merge_sort", "a run", run.count // 2, 1, *tables.MOST_MERGED)
    total = sum(run.count for run in runs)
    operands.check_room("tile.merge_sort", "dst", region(given["dst"]), total)


def _sort32(given: Arguments, source: str) -> None:
    runs = region(given["src0"]).count // SORTED_RUN
    _check_range("tile.sort32", "a number of runs", runs, 0, *tables.MOST_REPEATS)


def _transpose(given: Arguments, source: str) -> None:
    matrix = region(given["src"])
    expect(
        f"misaligned: T.tile.transpose takes rows and columns that are multiples of {ROW_BYTES} "
        "bytes",
        source,
        [-(size * matrix.store.element.itemsize % ROW_BYTES) for size in matrix.sizes[-2:]],
    )


def _broadcast(given: Arguments, source: str) -> None:
    for key in ("dst", "src"):
        operands.check_no_gaps("tile.broadcast", region(given[key]))


def _no_sine_in_pto(given: Arguments, source: str) -> None:
    if current().settings.back_end == "pto":
        refuse('target="pto" has no T.tile.sin or T.tile.cos', source)


_LIMITS: dict[str, Callable[[Arguments, str], None]] = {
    "cast": _cast,
    "compare": _compare,
    "select": _select,
    "sort": _sort,
    "topk": _topk,
    "merge_sort": _merge_sort,
    "sort32": _sort32,
    "transpose": _transpose,
    "broadcast": _broadcast,
    "sin": _no_sine_in_pto,
    "cos": _no_sine_in_pto,
}


def check_reduction(kind: str, source: Region, target: Region, axis: int, clear: bool) -> None:
    routine, settings = tables.REDUCTION, current().settings
    operands.check_types(f"reduce_{kind}", routine, (source, target))
    by_rows_only = kind == "sum" and source.store.dtype == "float16"
    if by_rows_only and settings.back_end == "ascendc" and (axis == 0 or not clear):
        refuse("T.reduce_sum takes float16 only along rows, and with clear=True", routine.source)
