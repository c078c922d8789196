"""The checks miss no deleted sync, and agree with a slow checker that goes byte by byte."""

import importlib.util
import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilelang_ascend as tile
from tilelang_ascend.driver.compiled import Compiled
from tilelang_ascend.emulator import interpreter
from tilelang_ascend.emulator.checks import races
from tilelang_ascend.ir.mlir import parse
from tilelang_ascend.target.chips import chip_named

_spec = importlib.util.spec_from_file_location(
    "mutation", Path(__file__).parents[2] / "benchmarks/mutation.py"
)
mutation = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(mutation)


@pytest.mark.parametrize("family", mutation.TARGETS)
@pytest.mark.parametrize("name", mutation.cases(4))
def test_every_deleted_piece_of_sync_is_caught(name, family):
    results = list(mutation.mutants(name, family))
    assert results and [op.loc.source for _, op, caught in results if not caught] == []


PIPES = ["MTE2", "V", "MTE3"]
UB, GM = "#hivm.address_space<ub>", "#hivm.address_space<gm>"
# A window is its first row and its pitch, in rows of 8 floats in UB and in floats in GM.
in_ub = st.tuples(st.integers(0, 9), st.integers(1, 3))
in_gm = st.tuples(
    st.integers(0, 90), st.sampled_from([8, 9, 16, 17]), st.sampled_from([0, 8, 200, 200, 200])
)
steps = st.one_of(
    st.tuples(st.just("MTE2"), in_gm, in_ub),
    st.tuples(st.just("V"), in_ub, in_ub),
    st.tuples(st.just("MTE3"), in_ub, in_gm),
    st.tuples(st.just("flag"), st.permutations(PIPES), st.integers(0, 2)),
    st.tuples(st.just("flag"), st.permutations(PIPES), st.just(0)),
    st.tuples(st.just("barrier"), st.sampled_from([*PIPES, "ALL"])),
)


def unfold(program):
    """Each flag becomes a set, and a wait up to two steps later."""
    found, waits, ids = [], [], itertools.count()
    for step in program:
        if step[0] == "flag":
            name = (*step[1][:2], next(ids))
            found.append(("set", name))
            waits.append([step[2], name])
        else:
            found.append(step)
        found += [("wait", name) for delay, name in waits if not delay]
        waits = [[delay - 1, name] for delay, name in waits if delay]
    return found + [("wait", name) for _, name in waits]


def as_mlir(program, trips):
    lines = []

    def view(number, window):
        space, scale, name = (GM, 1, "%gm") if len(window) == 3 else (UB, 8, "%ub")
        shift = window[2] if space == GM else 0
        type_ = f"memref<2x8xf32, strided<[{window[1] * scale}, 1], offset: ?>, {space}>"
        lines.append(
            f"%o{number} = affine.apply affine_map<(b) -> (b * {shift} + "
            f"{window[0] * scale})>(%block)"
        )
        lines.append(
            f"%v{number} = memref.reinterpret_cast {name} to offset: [%o{number}], sizes: [2, 8], "
            f"strides: [{window[1] * scale}, 1] : memref<512xf32, {space}> to {type_}"
        )
        return f"%v{number} : {type_}"

    for at, (kind, *rest) in enumerate(program):
        if kind in PIPES:
            op = {"MTE2": "load", "V": "vabs", "MTE3": "store"}[kind]
            lines.append(
                f"hivm.hir.{op} ins({view(2 * at, rest[0])}) outs({view(2 * at + 1, rest[1])})"
            )
        elif kind == "barrier":
            lines.append(f"hivm.hir.pipe_barrier[<PIPE_{rest[0]}>]")
        else:
            source, target, number = rest[0]
            lines.append(
                f"hivm.hir.{kind}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{number}>]"
            )
    body = "\n".join(lines)
    return f"""func.func @random(%gm: memref<512xf32, {GM}>) {{
        %zero = arith.constant 0 : i64
        %one = arith.constant 1.0 : f32
        %id = hivm.hir.get_block_idx -> i64
        %block = arith.index_cast %id : i64 to index
        %ub = hivm.hir.pointer_cast(%zero) : memref<512xf32, {UB}>
        hivm.hir.vbrc ins(%one : f32) outs(%ub : memref<512xf32, {UB}>)
        hivm.hir.pipe_barrier[<PIPE_ALL>]
        %first = arith.constant 0 : index
        %step = arith.constant 1 : index
        %trips = arith.constant {trips} : index
        scf.for %trip = %first to %trips step %step {{
            {body}
        }}
        return
    }}"""


def bytes_of(window, block):
    space, scale, shift = ("GM", 1, window[2] * block) if len(window) == 3 else (block, 8, 0)
    starts = [4 * ((window[0] + row * window[1]) * scale + shift) for row in range(2)]
    return {(space, start + byte) for start in starts for byte in range(32)}


def has_race(program, blocks):
    """Every pair of accesses, with each pipe's set of instructions that it knows are complete."""
    done = []
    for block in range(blocks):
        issued, known, flags = {p: set() for p in PIPES}, {p: set() for p in PIPES}, {}
        for kind, *rest in program:
            if kind in PIPES:
                reads, writes = (bytes_of(window, block) for window in rest)
                for number, (earlier_reads, earlier_writes) in enumerate(done):
                    if number not in known[kind] and (
                        writes & (earlier_reads | earlier_writes) or reads & earlier_writes
                    ):
                        return True
                issued[kind].add(len(done))
                done.append((reads, writes))
            elif kind == "set":
                flags[rest[0]] = issued[rest[0][0]] | known[rest[0][0]]
            elif kind == "wait":
                known[rest[0][1]] |= flags[rest[0]]
            elif rest[0] == "ALL":
                known = {pipe: set().union(*issued.values()) for pipe in PIPES}
            else:
                known[rest[0]] |= issued[rest[0]]
    return False


@pytest.mark.filterwarnings("ignore:equal stores")
def test_the_fast_checker_agrees_with_a_slow_one(monkeypatch):
    """Each trip is a segment of its own, so later ones meet only what was kept of the earlier."""
    monkeypatch.setattr(interpreter, "SEGMENT_EVENTS", 1)
    monkeypatch.setattr(races, "_LEAST_IN_GM", 1)
    verdicts = []

    @settings(max_examples=600)
    @given(
        st.lists(steps, min_size=3, max_size=8).map(unfold),
        st.sampled_from([(1, 1), (2, 1), (1, 3), (2, 2)]),
    )
    def agree(program, counts):
        blocks, trips = counts
        hivm, options = parse(as_mlir(program, trips)), tile.Options()
        record = Compiled("random", chip_named("a2"), options, hivm, blocks=blocks)
        compiled = tile.Program(record, options)
        try:
            verdicts.append(bool(compiled(np.ones(512, np.float32)).warnings))
        except tile.RaceError:
            verdicts.append(True)
        assert verdicts[-1] == has_race(program * trips, blocks)

    agree()
    assert min(verdicts.count(True), verdicts.count(False)) > 100
