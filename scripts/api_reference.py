"""Writes docs/reference/api.md from the signatures and docstrings of the public names."""

from __future__ import annotations

import ast
import inspect
import re
from pathlib import Path
from types import ModuleType
from typing import Any

import tilelang_ascend as tile
from tilelang_ascend import testing
from tilelang_ascend.lang import dtypes, markers

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "api.md"
INTRODUCTION = """\
# API reference

`python scripts/api_reference.py` writes this page from the docstrings. The
[language reference](language.md) has the rules that all functions share.

In a signature, an `Operand` is a tile or a number, and an `Integer` may be a tile of integers. A
`Shape` is one size or several, each an integer or a span. `Axes` is one axis, several, or `None`
for all. An `ElementType` is one of the types below, or NumPy's dtype or name for it.
"""
# A name goes to the first section that lists its module or a package of it.
SECTIONS = {
    "Loops": ["lang.loops"],
    "Annotations": ["lang.tiles", "lang.markers"],
    "Types": ["lang.dtypes"],
    "Making and rearranging tiles": ["lang.shapes"],
    "Maths": ["lang.functions", "lang.products", "lang.random"],
    "Reductions and scans": ["lang.reductions"],
    "Order": ["lang.order"],
    "Memory, atomics and sync": ["lang"],
    "Errors and warnings": ["errors"],
    "Testing": ["testing"],
    "Compiling and running": [""],
}


def constant_docs(module: ModuleType) -> dict[str, tuple[str, str]]:
    """For each variable that a string follows, as editors read them: that, and its module."""
    found = {}
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        body = node.body if isinstance(node, ast.Module | ast.If) else []
        for statement, after in zip(body, body[1:]):
            text = getattr(getattr(after, "value", None), "value", None)
            if isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(text, str):
                name = ast.unparse(getattr(statement, "target", None) or statement.targets[0])
                found[name.rstrip("_")] = inspect.cleandoc(text), module.__name__
    return found


def signature_of(function: Any) -> str:
    parameters = []
    signature = inspect.signature(function)
    for parameter in signature.parameters.values():
        if parameter.name != "self" and not parameter.name.startswith("_"):
            parameters.append(parameter)
    text = str(signature.replace(parameters=parameters))
    text = re.sub(r"(: |-> )(['\"])(.*?)\2", r"\1\3", text)  # annotations are strings
    return re.sub(r"dtype\('(\w+)'\)", r"tile.\1", text).replace("<factory>", "...")


def entry(name: str, thing: Any, doc: str | None, level: str = "###") -> list[str]:
    if not doc:
        raise ValueError(f"{name} has no docstring")
    lines = [f"{level} `{name}`", ""]
    if inspect.isfunction(thing):
        lines += ["```text", name.rpartition(".")[2] + signature_of(thing), "```", ""]
    elif hasattr(thing, "__dataclass_fields__") and inspect.isclass(thing):
        fields = signature_of(thing).removesuffix(" -> None")
        lines += ["```text", name.rpartition(".")[2] + fields, "```", ""]
    lines += [inspect.cleandoc(doc), ""]
    for key, member in vars(thing).items() if inspect.isclass(thing) else ():
        member = getattr(member, "__func__", member)
        is_member = inspect.isfunction(member) or inspect.isdatadescriptor(member)
        is_member = is_member or hasattr(member, "attrname")  # a cached property
        if is_member and (key[0] != "_" or (key == "__call__" and member.__doc__)):
            lines += entry(f"{thing.__name__}.{key}", member, member.__doc__, "####")
    return lines


def page() -> str:
    constants = constant_docs(dtypes) | constant_docs(markers)
    sections: dict[str, list[str]] = {title: [] for title in SECTIONS}
    for module, prefix in ((tile, "tile"), (testing, "tile.testing")):
        for name in sorted(module.__all__, key=str.lower):
            thing = getattr(module, name)
            is_defined = inspect.isclass(thing) or inspect.isfunction(thing)
            doc, home = (thing.__doc__, thing.__module__) if is_defined else constants[name]
            home = home.partition(".")[2]
            title = next(t for t, starts in SECTIONS.items() if home.startswith(tuple(starts)))
            sections[title] += entry(f"{prefix}.{name}", thing, doc)
    order = ["Compiling and running", *list(SECTIONS)[:-1]]
    return "\n".join([INTRODUCTION, *(x for t in order for x in (f"## {t}", "", *sections[t]))])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
