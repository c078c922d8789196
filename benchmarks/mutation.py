"""Deletes each piece of sync from the compiled examples in turn, and sees if the checks notice.

A piece is a barrier, or a flag or cross-core flag with all its sets and waits. The sizes make
every loop wrap its buffers. Run: python benchmarks/mutation.py
"""

import itertools
import sys
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import numpy as np

import tilelang_ascend as tile
from tilelang_ascend.ir.mlir import parse
from tilelang_ascend.schedule.sync import flags

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))

from dataclasses import replace

from add import add
from add_by_hand import add_by_hand
from embedding import embedding
from flash_attention import attention
from layernorm import layernorm
from linear_gelu import linear_gelu
from matmul import matmul, matmul_pinned
from matmul_by_hand import matmul_by_hand
from softmax import softmax

TARGETS = {"a2": "Ascend910B3", "950": "Ascend950PR_950z"}  # the fewest cores, so the most wraps
PIECE = "piece"
KINDS = {"hivm.hir.pipe_barrier": "barriers", "hivm.hir.set_flag": "flags"}
KINDS |= {"hivm.hir.wait_flag": "flags"}
KINDS |= dict.fromkeys(["hivm.hir.sync_block_set", "hivm.hir.sync_block_wait"], "cross-core flags")


def half(*shape):
    return np.ones(shape, np.float16)


def single(*shape):
    return np.ones(shape, np.float32)


def cases(cores):
    """Each example with arguments that give every core several blocks, the last ones ragged."""
    blocks, small = 4 * cores + 1, {"BM": 16, "BN": 16, "BK": 16}
    rows = 16 * blocks - 3
    qkv = [half(cores // 2 + 1, 157, 16) for _ in range(4)]
    return {
        "add": (add, [single(rows * 8) for _ in range(3)], {"BLOCK": 64}),
        "softmax": (softmax, [single(rows, 21), single(rows, 21)], {}),
        "layernorm": (layernorm, [half(rows, 21), half(21), half(21), half(rows, 21)], {}),
        "embedding": (
            embedding,
            [single(9, 21), np.ones(2 * rows, np.int32), single(2 * rows, 21)],
            {},
        ),
        "matmul": (matmul, [half(rows, 70), half(70, 16), single(rows, 16)], small),
        "matmul_pinned": (matmul_pinned, [half(rows, 70), half(70, 50), single(rows, 50)], small),
        "linear_gelu": (
            linear_gelu,
            [half(rows, 70), half(70, 32), single(32), half(rows, 32)],
            small,
        ),
        "attention": (attention, qkv, {"BM": 32, "BN": 16}),
        "causal_attention": (attention, qkv, {"BM": 32, "BN": 16, "CAUSAL": True}),
        "add_by_hand": (add_by_hand, [single(999) for _ in range(3)], {"SHARE": 512, "TILE": 64}),
        "matmul_by_hand": (matmul_by_hand, [half(20, 70), half(70, 20), single(20, 20)], small),
    }


def numbered_hivm(kernel, arguments, consts, target):
    """The HIVM text, where the ops of each generated flag carry one number."""
    emit, numbers = flags._Emitter.emit, itertools.count()

    def numbering(emitter, *args):
        before = set(emitter.function.walk())
        emit(emitter, *args)
        number = next(numbers)
        for op in set(emitter.function.find(*KINDS)) - before:
            op.attrs[PIECE] = number

    fresh = tile.kernel(sync="manual" if kernel._manual else "auto")(kernel.__wrapped__)
    with mock.patch.object(flags._Emitter, "emit", numbering):
        return fresh.compile(*arguments, target=target, **consts)


def pieces(module):
    found = defaultdict(list)
    for at, op in enumerate(module.find(*KINDS)):
        by_hand = (op.case("set_pipe"), op.case("wait_pipe")) if "flag" in op.name else (at,)
        found[op.attrs.get(PIECE, by_hand)].append(at)
    return list(found.values())


def mutants(name, family):
    """For each piece: its kind, its first op, and whether the checks caught its removal."""
    target = TARGETS[family]
    kernel, arguments, consts = cases(20 if family == "a2" else 4)[name]
    program = numbered_hivm(kernel, arguments, consts, target)
    program(*arguments)
    whole = parse(program.mlir("hivm"))
    for positions in pieces(whole):
        module = whole.clone()
        ops = [module.find(*KINDS)[at] for at in positions]
        for op in ops:
            op.erase()
        try:
            tile.Program(replace(program._compiled, hivm=module), tile.Options())(*arguments)
        except tile.CheckError:
            yield KINDS[ops[0].name], ops[0], True
        else:
            yield KINDS[ops[0].name], ops[0], False


def main():
    made, caught = Counter(), Counter()
    for family, name in itertools.product(TARGETS, sys.argv[1:] or cases(4)):
        for kind, op, noticed in mutants(name, family):
            made[family, kind] += 1
            caught[family, kind] += noticed
            if not noticed:
                print(f"missed in {name} on {family}, line {op.loc.line}: {op.loc.source.strip()}")
    for family, kind in made:
        print(f"{family:<4}{kind:<18}{caught[family, kind]:>4} of {made[family, kind]} caught")
    return int(caught != made)


if __name__ == "__main__":
    sys.exit(main())
