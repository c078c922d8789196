"""The page's drawings of traffic and of the roofline, as SVG."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...ir.types import ON_CHIP
from ...target.costs import REPEAT_BYTES
from ..timing.launch import LaunchTime
from .markup import Markup, size_text, tag

_BOXES = {
    "GM": (45, 150),
    "L1": (215, 72),
    "L0A": (385, 32),
    "L0B": (385, 112),
    "L0C": (515, 150),
    "UB": (215, 250),
    "REG": (430, 262),
}
_BOX_WIDTH, _BOX_HEIGHT = 76, 40


def _text(text: str, x: float, y: float, anchor: str = "middle", **attributes: Any) -> Markup:
    return tag("text", text, x=x, y=y, text_anchor=anchor, **attributes)


def _svg(parts: Sequence[Markup], width: int, height: float, label: str) -> Markup:
    return tag("svg", list(parts), viewBox=f"0 0 {width} {height}", role="img", aria_label=label)


def hierarchy(summary: Mapping[str, Any], time: LaunchTime) -> Markup:
    """The memories, with the bytes of each path on its arrow."""
    chip, lines, labels = time.launch.chip, [], []
    paths = {(path["source"], path["destination"]): path for path in summary["paths"]}
    for (source, target), path in paths.items():
        (x1, y1), (x2, y2) = _BOXES[source], _BOXES[target]
        if source == target:
            labels.append(_text(f"within: {size_text(path['bytes'])}", x1, y1 + 34))
            continue
        tip = tag("title", f"{path['bytes']:,} bytes in {path['transfers']:,} transfers")
        ends = _arrow(x1, y1, x2, y2, 11 * ((target, source) in paths))
        unit = chip.paths.get((source, target), "V")
        lines.append(tag("path", tip, d=ends[0], class_=f"arrow {unit}"))
        labels.append(_text(size_text(path["bytes"]), *ends[1], class_="halo"))
    for source in ("L0A", "L0B") * bool(summary["peak"]["L0C"]):
        lines.append(tag("path", d=_arrow(*_BOXES[source], *_BOXES["L0C"], 0)[0], class_="arrow M"))
    for memory, (x, y) in _BOXES.items():
        peak, on_path = summary["peak"].get(memory, 0), any(memory in path for path in paths)
        if memory == "REG" and not chip.register_bytes:
            continue
        corner = {"x": x - _BOX_WIDTH / 2, "y": y - _BOX_HEIGHT / 2}
        box = tag("rect", **corner, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=5, class_="box")
        note = f"{peak / chip.capacity[memory]:.0%} used" if memory in ON_CHIP else ""
        words = [_text(memory, x, y - 2 if note else y + 4, class_="name"), _text(note, x, y + 13)]
        lines.append(tag("g", box, words, opacity=1 if peak or on_path else 0.35))
    return _svg(lines + labels, 560, 300, "Bytes moved between memories")


def _arrow(x1: int, y1: int, x2: int, y2: int, aside: int) -> tuple[str, tuple[float, float]]:
    """The outline of an arrow from one box to another, and the place of its label."""
    start, end = complex(x1, y1), complex(x2, y2)
    way = (end - start) / abs(end - start)
    edge = 5 + min(
        _BOX_WIDTH / 2 / (abs(way.real) or 1e-9), _BOX_HEIGHT / 2 / (abs(way.imag) or 1e-9)
    )
    start, end = start + way * (edge + aside * 1j), end - way * (edge - aside * 1j)
    points = [start, end, end - way * (7 + 4j), end, end - way * (7 - 4j)]
    label = (start + end) / 2 + way * aside * 0.4j
    return "M" + "L".join(f"{p.real:.1f} {p.imag:.1f}" for p in points), (
        label.real,
        label.imag + 4,
    )


def roofline(summary: Mapping[str, Any], times: Sequence[LaunchTime]) -> Markup:
    """The Cube's roof if the kernel multiplies matrices, and otherwise the Vector unit's."""
    costs, chip, hertz = times[0].costs, times[0].launch.chip, times[0].hertz
    tasks = [pair for time in times for pair in time.workload.counts.items() if pair[0].operations]
    products = [pair for pair in tasks if pair[0].unit == "M"]
    operations = sum(task.operations * count for task, count in products or tasks)
    moved = sum(p["bytes"] for p in summary["paths"] if "GM" in (p["source"], p["destination"]))
    if not operations or not moved:
        return tag("p", "There is no roofline without both arithmetic and GM traffic.")
    if products:
        bits = min(task.op.operands[0].element.bits for task, _ in products)
        rate = costs.products_per_cycle.get(bits, min(costs.products_per_cycle.values()))
        unit, peak = "Cube", 2 * rate * chip.cube_cores * hertz
    else:
        unit, peak = "Vector, 16-bit", REPEAT_BYTES / 2 * chip.vector_cores * hertz
    intensity, speed = operations / moved, operations / summary["seconds"]
    ridge = peak / costs.hbm_bytes_per_second
    left = math.floor(math.log10(min(intensity, ridge / 10) / 2))
    right = math.ceil(math.log10(max(intensity, ridge) * 3))
    top = math.ceil(math.log10(max(peak, speed) * 1.5))
    bottom = math.floor(math.log10(min(speed, 10**left * costs.hbm_bytes_per_second)))

    def at(x: float, y: float) -> tuple[float, float]:
        across, up = (
            (math.log10(x) - left) / (right - left),
            (math.log10(y) - bottom) / (top - bottom),
        )
        return 60 + 480 * across, 260 - 245 * up

    def line(style: str, *points: tuple[float, float]) -> Markup:
        return tag(
            "path", d="M" + "L".join("{:.1f} {:.1f}".format(*at(*p)) for p in points), class_=style
        )

    parts = [_text("operations per byte of GM traffic", 300, 294)]
    parts.append(_text("TOP/s", 12, 140, transform="rotate(-90 12 140)"))
    for x in (10.0**power for power in range(left, right + 1)):
        parts += [line("grid", (x, 10**bottom), (x, 10**top)), _text(f"{x:g}", at(x, 1)[0], 275)]
    for y in (10.0**power for power in range(bottom, top + 1)):
        parts.append(line("grid", (10**left, y), (10**right, y)))
        parts.append(_text(f"{y / 1e12:g}", 55, at(1, y)[1] + 4, "end"))
    for name, slope in (("HBM", costs.hbm_bytes_per_second), ("L2", costs.l2_bytes_per_second)):
        parts.append(
            line("roof", (10**left, 10**left * slope), (peak / slope, peak), (10**right, peak))
        )
        parts.append(_text(name, *at(10**left * 1.3, 10**left * 1.3 * slope), class_="halo"))
    parts.append(_text(f"{unit}: {peak / 1e12:.3g} TOP/s", 538, at(1, peak)[1] - 6, "end"))
    x, y = at(intensity, speed)
    parts.append(tag("circle", cx=x, cy=y, r=5, class_="M" if products else "V"))
    parts.append(_text(f"{speed / 1e12:.3g} TOP/s", x, y + 19, class_="halo name"))
    return _svg(parts, 560, 300, "Roofline")
