"""How much of the vendor's lit tests our reader takes, with `bishengir-opt` as the judge.

    python benchmarks/mlir_reader.py PATH/TO/AscendNPU-IR [--cache FILE] [--failures]

Each chunk that the vendor accepts is read twice: as written (custom form), and as the vendor
prints it in generic form. What we read is printed in both forms and handed back to the vendor.
"""

from __future__ import annotations

import argparse
import collections
import hashlib
import re
import sqlite3
import subprocess
from pathlib import Path

from tilelang_ascend.errors import TileError
from tilelang_ascend.ir.mlir import parse, print_mlir
from tilelang_ascend.ir.verifier.parsed import check
from tilelang_ascend.target.toolchain import find

FOLDERS = ("bishengir/test/Dialect/HFusion", "bishengir/test/Dialect/HIVM")
FLAGS = ("--allow-unregistered-dialect", "--mlir-print-op-generic", "--mlir-disable-threading")
SEPARATOR = "// -----"
BATCH = 200


class CostFunction:
    """The vendor's generic form of each text, or "" where it refuses the text."""

    def __init__(self, cache: str) -> None:
        self._tool = find("bishengir-opt")
        self._cache = sqlite3.connect(cache)
        self._cache.execute("create table if not exists seen (key primary key, answer)")

    def __call__(self, texts: list[str]) -> list[str]:
        new = [text for text in dict.fromkeys(texts) if self._known(text) is None]
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            rows = zip(map(_key, batch), self._ask(batch))
            self._cache.executemany("insert into seen values (?, ?)", rows)
            self._cache.commit()
        return [self._known(text) or "" for text in texts]

    def _known(self, text: str) -> str | None:
        row = self._cache.execute("select answer from seen where key = ?", [_key(text)]).fetchone()
        return row[0] if row else None

    def _ask(self, texts: list[str]) -> list[str]:
        done = subprocess.run(
            [self._tool, "--split-input-file", *FLAGS],
            input=f"\n{SEPARATOR}\n".join(texts),
            capture_output=True,
            errors="replace",
            text=True,
        )
        answers = [answer.strip() for answer in done.stdout.split(SEPARATOR)]
        if done.returncode >= 0 and len(answers) == len(texts):
            return answers
        half = len(texts) // 2  # one of them crashed the tool
        return self._ask(texts[:half]) + self._ask(texts[half:]) if half else [""]


def _key(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def chunks_of(checkout: Path) -> dict[str, str]:
    """By file and number; chunks with nothing but comments are left out."""
    return {
        f"{path.relative_to(checkout)}#{number}": chunk
        for folder in FOLDERS
        for path in sorted((checkout / folder).rglob("*.mlir"))
        for number, chunk in enumerate(re.split(f"{SEPARATOR}.*", path.read_text()))
        if re.sub("//.*", "", chunk).strip()
    }


def measure(
    texts: dict[str, str], originals: dict[str, str], judge: CostFunction, show: bool
) -> None:
    printed: dict[str, dict[str, str]] = {"generic": {}, "custom": {}}
    reasons: dict[str, list[str]] = collections.defaultdict(list)
    for name, text in texts.items():
        try:
            check(module := parse(text, name))
        except TileError as error:
            reasons[str(error).splitlines()[0][:90]].append(str(error).partition("\n")[2][:330])
            continue
        for form, found in printed.items():
            found[name] = print_mlir(module, generic=form == "generic")
    _row("read", len(printed["generic"]), len(texts))
    for form, found in printed.items():
        answers = dict(zip(found, judge(list(found.values()))))
        _row(f"printed in {form} form and accepted", sum(map(bool, answers.values())), len(texts))
        same = [name for name in found if answers[name] == originals[name]]
        _row("  as the very same module", len(same), len(texts))
        reasons[f"refused in {form} form"] = [name for name in found if not answers[name]]
    for reason, where in sorted(reasons.items(), key=lambda item: -len(item[1])) if show else ():
        print(f"{len(where):5} {reason}\n{where[0] if where else ''}")


def _row(label: str, count: int, total: int) -> None:
    print(f"  {label:40} {count:5} {count / total:7.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--cache", default=":memory:", help="a file for the vendor's answers")
    parser.add_argument("--failures", action="store_true", help="list what fails, by cause")
    arguments = parser.parse_args()
    judge, chunks = CostFunction(arguments.cache), chunks_of(arguments.checkout)
    generic = {name: text for name, text in zip(chunks, judge(list(chunks.values()))) if text}
    print(f"bishengir-opt accepts {len(generic)} of {len(chunks)} chunks")
    for title, texts in (
        ("generic", generic),
        ("custom", {name: chunks[name] for name in generic}),
    ):
        print(f"From {title} form")
        measure(texts, generic, judge, arguments.failures)


if __name__ == "__main__":
    main()
