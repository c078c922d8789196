"""Damages MLIR files at random, and finds those that give anything but a `TileError`.

For a long run: `python tests/mlir_fuzzer.py FIRST_SEED COUNT`.
"""

import collections
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from mlir_cases import CASES
from mlir_files import CUBE, PLANNED, TILED, UNPLANNED

import tilelang_ascend as tile
from tilelang_ascend.frontends.mlir.loaded import DynamicProgram
from tilelang_ascend.ir.attributes import Number
from tilelang_ascend.ir.implicit import has_implicit_body
from tilelang_ascend.ir.mlir import parse, print_mlir
from tilelang_ascend.ir.registry import OPS
from tilelang_ascend.ir.verifier.parsed import check

TOKEN = re.compile(r'"[^"\n]*"|[%#^@]?[A-Za-z_][\w.]*|%\d+|\d+|\s+|.')
ODDITIES = [
    "0", "-1", "1", "3", "0x7F", "1.5", "9" * 20, "?", "*", "()", "[]", "{}", "<>", '""', "f64",
    "i1", "i4", "index", "none", "unit", "\x00", "\ufeff", "\udcff", "loc(#a)", "{-#",
    "tensor<f32>", "(" * 300, "// ",
]  # fmt: skip
SLOW = ("convolution", "memrefs", "tiled_loops_on_large_tensors")
SAMPLES = [text for name, (text, _) in CASES.items() if name not in SLOW] + [
    CUBE,
    PLANNED,
    TILED,
    UNPLANNED,
]
GENERIC = [print_mlir(parse(text), generic=True) for text in SAMPLES]
SAMPLES += GENERIC
LARGEST_ARRAY = 10**6


def kind_of(token):
    return re.sub(r"[A-Za-z_]\w*|\d+", lambda found: "0" if found[0].isdigit() else "a", token)


def damaged(seed):
    chance = random.Random(seed)
    return (with_other_tokens if seed % 2 else with_other_ops)(chance)


def with_other_ops(chance):
    """Changes to the ops themselves, which leave text that parses."""
    module, donor = (parse(chance.choice(GENERIC)) for _ in range(2))
    ops = module.walk()
    for _ in range(chance.choice([1, 1, 2])):
        op, way = chance.choice(ops[1:]), chance.randrange(8)
        others = [o for o in chance.choice([ops, donor.walk()]) if o.attrs or o.results]
        other = chance.choice(others)
        earlier = op.block.args + [
            r for o in op.block.ops[: op.block.ops.index(op)] for r in o.results
        ]
        operands = list(op.operands)
        if way < 2 and operands and earlier:
            operands[chance.randrange(len(operands))] = chance.choice(earlier)
            op.set_operands(operands)
        elif way == 2 and op.attrs:
            del op.attrs[chance.choice(sorted(op.attrs))]
        elif way == 3 and op.attrs and other.attrs:
            op.attrs[chance.choice(sorted(op.attrs))] = chance.choice([*other.attrs.values()])
        elif way == 4 and op.results and other.results:
            chance.choice(op.results).type = other.result.type
        elif way == 5 and op.regions:
            chance.choice([op.regions, chance.choice(op.regions)])[-1:] = []
        elif way == 6:
            op.attrs = {key: with_other_numbers(value, chance) for key, value in op.attrs.items()}
        else:
            alike = [n for n, d in OPS.items() if d.groups == op.definition.groups]
            op.name = chance.choice(alike if chance.random() < 0.8 else sorted(OPS))
        op.regions = op.regions or ([[]] if has_implicit_body(op.name) else [])
    return print_mlir(module, generic=True)


def with_other_numbers(value, chance):
    if isinstance(value, tuple | list):
        return type(value)(with_other_numbers(item, chance) for item in value)
    number = chance.choice([-1, 0, 1, 2, 7, 2**40])
    if isinstance(value, Number):
        return Number(number, value.type)
    return number if type(value) is int and chance.random() < 0.5 else value


def with_other_tokens(chance):
    text = chance.choice(SAMPLES)
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        tokens, lines, way = TOKEN.findall(text), text.splitlines(True), chance.random()
        at = chance.choice([n for n, token in enumerate(tokens) if token.strip()] or [0])
        if way < 0.6:
            words = [n for n, token in enumerate(tokens) if token[-1].isalnum() or token[-1] == '"']
            old = tokens[at := chance.choice(words or [0])]
            donors = TOKEN.findall(text if old[0] == "%" else chance.choice(SAMPLES))
            new = chance.choice([t for t in donors if kind_of(t) == kind_of(old)] or ODDITIES)
            tokens = [
                new if t == old and (way < 0.2 or n == at) else t for n, t in enumerate(tokens)
            ]
        elif way < 0.8:
            tokens[at : at + chance.choice([0, 1, 1, 3])] = chance.choice(
                [[], [chance.choice(ODDITIES)]]
            )
        elif way < 0.97:
            line = lines.pop(chance.randrange(len(lines)))
            for _ in range(chance.randrange(3)):
                lines.insert(chance.randrange(len(lines) + 1), line)
            tokens = lines
        else:
            tokens = tokens[:at]
        text = "".join(tokens) or " x"
    return text


def array_for(shape, dtype):
    shape = [4096 if len(shape) == 1 and size is None else size or 3 for size in shape]
    shape = [size if isinstance(size, int) else 5 for size in shape]
    return np.ones(shape if np.prod(shape, dtype=float) <= LARGEST_ARRAY else 1, dtype)


def outcome(text, path):
    """How far `text` gets. Any exception but a `TileError` is let through."""
    path.write_bytes(text.encode("utf-8", "surrogateescape"))
    stage = "parse"
    try:
        module = parse(text)
        stage = "verify"
        check(module)
        stage = "load"
        program = tile.load(path, grid=(2,) if "global_kernel" in text else None)
        stage = "run"
        if isinstance(program, DynamicProgram):
            args = program._dims.function.body.args
            program = program._specialised(
                [array_for(getattr(arg.type, "shape", ()), "f4") for arg in args]
            )
        for generic in (False, True):
            program.mlir(generic=generic)
        program(
            *(array_for(p.layout.shape, p.layout.dtype) if p.layout else 1 for p in program._own)
        )
    except tile.TileError as error:
        assert str(error)
        return f"refused by {stage}" + (", with no diagnosis" if error.__cause__ else "")
    return "ran"


def survey(seeds, folder):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return collections.Counter(outcome(damaged(seed), folder / "fuzz.mlir") for seed in seeds)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as name:
        print(survey(range(first, first + count), Path(name)))
