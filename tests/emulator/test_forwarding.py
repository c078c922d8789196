"""The emulator's shortcuts give the bits that plain byte memories give."""

import functools
import random
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from flash_attention import attention
from layernorm import layernorm
from linear_gelu import linear_gelu
from softmax import softmax
from support import integers, normal

import tilelang_ascend as tile
from tilelang_ascend.emulator import interpreter
from tilelang_ascend.emulator.machine import progress
from tilelang_ascend.emulator.machine.log import Event, Instruction, with_form
from tilelang_ascend.emulator.machine.memory import Memories, execute
from tilelang_ascend.emulator.machine.refs import Access, BlockBatch, Ref, window
from tilelang_ascend.emulator.replay import float16
from tilelang_ascend.emulator.replay.forwarding import Forwarder
from tilelang_ascend.emulator.replay.tape import Tape
from tilelang_ascend.ir.types import F16, I16, I32
from tilelang_ascend.runtime import program as runtime

f16, f32 = np.float16, np.float32
EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(f16)


def test_widening_matches_numpy():
    for x in (EVERY_HALF, EVERY_HALF[np.isfinite(EVERY_HALF)]):
        assert float16.widen(x).tobytes() == x.astype(f32).tobytes()


@pytest.mark.parametrize("limit", [2.0**15, np.inf])
def test_rounding_matches_numpy_at_every_tie(limit):
    values = np.sort(EVERY_HALF[np.isfinite(EVERY_HALF)]).astype(f32)
    ties = (values[1:] + values[:-1]) / 2
    near = [values, ties, np.nextafter(ties, f32(np.inf)), np.nextafter(ties, f32(-np.inf))]
    x = np.concatenate([*near, f32([1e-45, -1e-40, 65519.9, 65520, 1e38, np.nan, np.inf])])
    x = x[np.abs(x) < limit] if limit < np.inf else x
    with np.errstate(all="ignore"):
        expected = x.astype(f16)
        assert float16.narrow(x, expected.dtype).tobytes() == expected.tobytes()
        assert float16.rounded(x, expected.dtype).tobytes() == expected.astype(f32).tobytes()


LANES, SLICE, SHARED = 5, 4096, 2**16
CONSTANT, OUTPUT, WORKSPACE = range(3)
COPY = Instruction(None, "MTE2", compute=lambda x: x, transfer=True, moves="copy")
FLIP = Instruction(
    None, "MTE1", compute=lambda x: x.swapaxes(1, 2), transfer=True, moves="transpose"
)
HALVE = Instruction(None, "V", compute=lambda x: x.astype(f32) / 2, wide=lambda x: x / 2)
INVERT = Instruction(None, "V", compute=lambda x: ~x)


def random_operand(rng, space, element, sizes, lanes):
    """Few addresses and strides, so that operands often meet each other in every way."""
    start = rng.choice([0, 0, 0, 32, 128, 256, 512])
    if rng.random() < 0.15:
        start = start + 512 * (lanes.ids % rng.choice([2, 3]))
    if not isinstance(space, str):
        start = start + SLICE * lanes.ids + (3900 if rng.random() < 0.03 else 0)
    if space == "L1" and rng.random() < 0.8:
        ref = Ref(space, start, 1024, 0, (4, 4, 4, 4), (64, 16, 4, 1), element)
        return window(ref, "zN", rng.choice([0, 0, 2, 4]), rng.choice([0, 0, 4]), *sizes)
    strides = rng.choice([(sizes[1], 1), (sizes[1], 1), (8, 1), (16, 1), (1, 8), (16, 2)])
    return Access(space, start, sizes, strides, element)


def random_events(seed):
    rng = random.Random(seed)
    for _ in range(120):
        ids = rng.choice([range(LANES)] * 5 + [range(3), [3, 4], [0, 1, 4], [2]])
        lanes, element = BlockBatch(np.array(ids)), rng.choice([F16, F16, F16, I16, I32])
        instruction = rng.choice([COPY, COPY, FLIP, HALVE if element is F16 else INVERT])
        sizes = rng.choice([(8, 8), (8, 8), (4, 8), (4, 4), (1, 8), (8, 1)])
        source = rng.choice(["UB", "UB", "L1", WORKSPACE, CONSTANT, OUTPUT])
        target = rng.choice(["UB", "UB", "L1", WORKSPACE, OUTPUT])
        ins = [random_operand(rng, source, element, sizes, lanes)]
        sizes = sizes[::-1] if instruction is FLIP else sizes
        outs = [random_operand(rng, target, element, sizes, lanes)]
        yield with_form(Event(instruction, 1, lanes, ins, outs))


def memories(seed):
    """No 16 bits of these are a NaN, whose payload arithmetic need not keep."""
    rng = np.random.default_rng(seed)
    found = Memories({}, {"UB": 4096, "L1": 4096}, LANES)
    for space in ("UB", "L1", CONSTANT, OUTPUT, WORKSPACE):
        found.bytes[space] = rng.integers(8, 120, SHARED, np.uint8)
    return found


@pytest.mark.parametrize("seed", range(40))
def test_overlapping_accesses_leave_the_same_bytes(seed):
    forwarded, replayed = memories(0), memories(1)
    tape, events = Tape(forwarded, recording=True), list(random_events(seed))
    forwarder = Forwarder(tape, {OUTPUT, WORKSPACE}, {WORKSPACE: SLICE})
    with np.errstate(all="ignore"):
        for event in events:
            forwarder.perform(event)
        forwarder.settle()
        tape.script().play(replayed, progress.Progress("test"))
        for actual, plain in ((forwarded, memories(0)), (replayed, memories(1))):
            for event in events:
                execute(plain, event)
            for space, data in plain.bytes.items():
                np.testing.assert_array_equal(actual.bytes[space], data)


@tile.kernel
def ragged(X, Lengths, Out):
    for row in tile.grid(X.shape[0]):
        total = tile.zeros((1,), tile.float32)
        for n in tile.steps(Lengths[row], 32):
            total += tile.sum(tile.tanh(X[row, n]), axis=0, keepdims=True)
        Out[row : row + 1] = total


@tile.kernel
def column_sums(X, Out):
    for n in tile.grid(X.shape[1], 1):
        Out[n] = tile.sum(X[:, n], axis=0)


def whole(*shape):
    """Sums of products of these are exact, so the order inside BLAS cannot show."""
    return integers(f16, -2, 3, *shape)


BF16 = ml_dtypes.bfloat16
CASES = {
    "softmax": (softmax, [normal(f16, 75, 301)], (75, 301), f16, {}),
    "layernorm": (layernorm, [normal(BF16, 35, 99), *normal(BF16, 2, 99)], (35, 99), BF16, {}),
    "columns": (column_sums, [normal(f32, 300, 7)], (7,), f32, {}),
    "ragged": (ragged, [normal(f32, 60, 99), integers(np.int32, 0, 99, 60)], (60,), f32, {}),
    "linear": (
        linear_gelu,
        [whole(300, 70), whole(70, 150), normal(f32, 150)],
        (300, 150),
        f16,
        {},
    ),
    "attention": (
        attention,
        [whole(2, 100, 32), whole(2, 100, 32), np.stack([np.eye(100, 32, dtype=f16)] * 2)],
        (2, 100, 32),
        f16,
        {"CAUSAL": True, "BM": 32, "BN": 32},
    ),
}


@pytest.mark.parametrize("target", ["a2", "950"])
@pytest.mark.parametrize("name", CASES)
def test_same_bits_at_any_batch_size_on_bytes_and_on_replay(name, target, monkeypatch):
    kernel, inputs, shape, dtype, consts = CASES[name]
    program = kernel.compile(*inputs, tile.Spec(shape, dtype), target=target, **consts)

    def result(batch):
        program._batch, out = batch, np.zeros(shape, dtype)
        program(*inputs, out)
        return out.tobytes()

    results = {result(batch) for batch in (64, 64, 3, 1)}
    monkeypatch.setattr(runtime, "Settings", functools.partial(runtime.Settings, forwarding=False))
    assert len(results | {result(63)}) == 1


@pytest.fixture
def interpreted(monkeypatch):
    """Counts the launches that go through the interpreter."""
    launches, run = [], interpreter.Machine.run
    monkeypatch.setattr(interpreter.Machine, "run", lambda m, to: launches.append(m) or run(m, to))
    return launches


def test_a_second_launch_replays_on_new_data(interpreted):
    kernel = tile.kernel(column_sums.__wrapped__)
    for seed in range(3):
        x, out = normal(f32, 40, 5, seed=seed), np.empty(5, f32)
        kernel(x, out)
        np.testing.assert_allclose(out, x.sum(0), atol=1e-5)
    assert len(interpreted) == 1


def test_other_loaded_scalars_are_run_and_checked_afresh(interpreted):
    @tile.kernel
    def bump(Out, Places):
        for m in tile.grid(Out.shape[0], 1):
            Out[m, 0] += 1
            Out[m, Places[m.start]] += 10

    out = np.zeros((2, 4), f32)
    for places, launches in (([1, 2], 1), ([1, 2], 1), ([1, 3], 2)):
        bump(out, np.int32(places))
        assert len(interpreted) == launches
    assert out.tolist() == [[3, 30, 0, 0], [3, 0, 20, 10]]
    with pytest.raises(tile.AccessError, match="out of bounds"):
        bump(out, np.int32([1, 4]))
    assert out.tolist() == [[3, 30, 0, 0], [3, 0, 20, 10]]


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_launch_shows_progress_on_a_terminal(terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    tile.kernel(column_sums.__wrapped__)(normal(f32, 8, 96), np.empty(96, f32))
    shown = capsys.readouterr().err
    assert ("emulating column_sums: 50%" in shown and shown.endswith("\x1b[K")) == terminal
    assert terminal or not shown


def test_import_leaves_the_slow_libraries_until_they_are_needed():
    code = (
        "import sys, tilelang_ascend as tile\n"
        "assert not {'ml_dtypes', 'torch', 'tilelang_ascend.emulator'} & set(sys.modules)\n"
        "assert tile.bfloat16.name == 'bfloat16'"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
