"""Lists the functions that an LLVM bitcode file defines, with their parameters' types.

Huawei's library has types of its own, so LLVM's tools cannot open all of it. The container, which
llvm.org/docs/BitCodeFormat.html describes, is the usual one, and only three blocks of it matter.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_END, _ENTER, _DEFINE_ABBREVIATION, _UNABBREVIATED = range(4)
_LITERAL, _FIXED, _VARIABLE, _ARRAY, _CHAR6, _BLOB = range(6)
_MODULE_BLOCK, _TYPE_BLOCK, _STRING_BLOCK = 8, 17, 23
_FUNCTION_RECORD, _INTEGER_TYPE, _FUNCTION_TYPE = 8, 7, 21
_NOT_TYPES = (1, 19)  # the table's length, and the name of the next struct
_TYPE_NAMES = {2: "void", 3: "f32", 4: "f64", 8: "ptr", 10: "f16", 23: "bf16", 25: "ptr"}
_MAGIC_BITS = 32

_Abbreviation = list[tuple[int, int]]


@functools.cache
def signatures(path: Path) -> dict[str, tuple[str, ...]]:
    """The types are spelled as in MLIR; a pointer is "ptr", and any other type "other"."""
    types: list[Any] = []
    functions, names = [], b""
    for block, code, fields in _Stream(path.read_bytes()).records():
        if block == _STRING_BLOCK:
            names = fields[0]
        elif block == _MODULE_BLOCK and code == _FUNCTION_RECORD:
            start, length, type_, _, is_declaration = fields[:5]
            functions += [] if is_declaration else [(start, length, type_)]
        elif block == _TYPE_BLOCK and code == _FUNCTION_TYPE:
            types.append(fields[2:])  # after whether it is variadic, and its result
        elif block == _TYPE_BLOCK and code not in _NOT_TYPES:
            types.append(
                f"i{fields[0]}" if code == _INTEGER_TYPE else _TYPE_NAMES.get(code, "other")
            )
    return {
        names[start : start + length].decode(): tuple(types[at] for at in types[type_])
        for start, length, type_ in functions
    }


class _Stream:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, _MAGIC_BITS

    def fixed(self, width: int) -> int:
        first, shift = divmod(self.position, 8)
        self.position += width
        return int.from_bytes(self.data[first : first + 9], "little") >> shift & (1 << width) - 1

    def variable(self, width: int) -> int:
        value, shift, more = 0, 0, 1 << width - 1
        while (chunk := self.fixed(width)) & more:
            value, shift = value | (chunk ^ more) << shift, shift + width - 1
        return value | chunk << shift

    def align(self) -> None:
        self.position += -self.position % 32

    def records(self, block: int = -1, width: int = 2) -> Iterator[tuple[int, int, list[Any]]]:
        """Each record's block, code and fields, up to the end of the current block."""
        abbreviations: list[_Abbreviation] = []
        while self.position < 8 * len(self.data) and (kind := self.fixed(width)) != _END:
            if kind == _ENTER:
                inner, inner_width = self.variable(8), self.variable(4)
                self.align()
                words = self.fixed(32)
                end = self.position + 32 * words
                if inner in (_MODULE_BLOCK, _TYPE_BLOCK, _STRING_BLOCK):
                    yield from self.records(inner, inner_width)
                self.position = end
            elif kind == _DEFINE_ABBREVIATION:
                abbreviations.append([self._encoding() for _ in range(self.variable(5))])
            elif kind == _UNABBREVIATED:
                code = self.variable(6)
                yield block, code, [self.variable(6) for _ in range(self.variable(6))]
            else:
                code, *fields = self._abbreviated(abbreviations[kind - _UNABBREVIATED - 1])
                yield block, code, fields

    def _encoding(self) -> tuple[int, int]:
        if self.fixed(1):
            return _LITERAL, self.variable(8)
        kind = self.fixed(3)
        return kind, self.variable(5) if kind in (_FIXED, _VARIABLE) else 0

    def _abbreviated(self, abbreviation: _Abbreviation) -> list[Any]:
        fields: list[Any] = []
        for kind, number in abbreviation:
            if kind == _ARRAY:  # the last entry is that of its elements
                return fields + [self._scalar(*abbreviation[-1]) for _ in range(self.variable(6))]
            fields.append(self._blob() if kind == _BLOB else self._scalar(kind, number))
        return fields

    def _scalar(self, kind: int, number: int) -> int:
        if kind == _LITERAL:
            return number
        return (
            self.variable(number)
            if kind == _VARIABLE
            else self.fixed(6 if kind == _CHAR6 else number)
        )

    def _blob(self) -> bytes:
        length = self.variable(6)
        self.align()
        first, self.position = self.position // 8, self.position + 8 * length
        self.align()
        return self.data[first : first + length]
