"""Builds HTML and SVG in which whatever is not an element is text."""

from __future__ import annotations

import math
from html import escape
from typing import Any


class Markup(str):
    """A string that is not escaped again."""


def joined(*children: Any) -> Markup:
    """Lists are flattened, and `None` is left out."""
    return Markup("".join(map(_spelled, children)))


def _spelled(child: Any) -> str:
    if isinstance(child, list):
        return joined(*child)
    return (
        child if isinstance(child, Markup) else "" if child is None else escape(str(child), False)
    )


def tag(name: str, /, *children: Any, **attributes: Any) -> Markup:
    """`class_` and `data_key` give `class` and `data-key`. An attribute of `None` is left out."""
    spelled = (
        (key.strip("_").replace("_", "-"), f"{value:.6g}" if isinstance(value, float) else value)
        for key, value in attributes.items()
        if value is not None
    )
    listed = "".join(f' {key}="{escape(str(value))}"' for key, value in spelled)
    return Markup(f"<{name}{listed}>{joined(*children)}</{name}>")


def prose(text: str) -> Markup:
    """With what stands between backticks as code."""
    return joined(
        [tag("code", part) if at % 2 else part for at, part in enumerate(text.split("`"))]
    )


def heading(title: str, note: str) -> Markup:
    return tag("h3", title, " ", tag("small", note))


def column(title: Any, /, numeric: bool = False, **attributes: Any) -> Markup:
    """A heading by which a table can be sorted."""
    button = tag("button", title, type="button")
    return tag("th", button, class_="number" if numeric else None, scope="col", **attributes)


def number(value: float, *children: Any, **attributes: Any) -> Markup:
    """A cell that sorts by `value`."""
    return tag("td", *children, class_="number", data_value=repr(value), **attributes)


def size_text(size: float) -> str:
    power = min(int(math.log(max(size, 1), 1024)), 4)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
