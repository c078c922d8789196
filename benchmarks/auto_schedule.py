"""Estimated time of auto-scheduled kernels over that of two rivals.

One is the best hand tiling of the examples. The other is Huawei's auto-scheduler on the same
module, with and without multi-buffering.
Run `python benchmarks/auto_schedule.py [TARGET ...]`. Times come from the time model, not a device.
"""

import itertools
import sys
import tempfile
from pathlib import Path

import tilelang_ascend as tile
from tilelang_ascend.ir import abi
from tilelang_ascend.ir.attributes import UNIT, Enum
from tilelang_ascend.ir.core import Block, Op
from tilelang_ascend.ir.mlir import print_mlir
from tilelang_ascend.ir.simplify import simplify
from tilelang_ascend.ir.types import Function
from tilelang_ascend.target import toolchain

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
import add
import layernorm
import linear_gelu
import matmul
import softmax

f16, f32 = tile.float16, tile.float32


@tile.kernel
def whole_add(X, Y, Out):
    Out[...] = X + Y


@tile.kernel
def whole_softmax(X, Out):
    x = X.astype(f32)
    e = tile.exp(x - tile.max(x, axis=1, keepdims=True))
    Out[...] = e / tile.sum(e, axis=1, keepdims=True)


@tile.kernel
def whole_layernorm(X, Gain, Bias, Out):
    x = X.astype(f32)
    x = x - tile.mean(x, axis=1, keepdims=True)
    x = x * tile.rsqrt(tile.mean(x * x, axis=1, keepdims=True) + 1e-5)
    Out[...] = x * Gain.astype(f32) + Bias.astype(f32)


@tile.kernel
def whole_matmul(A, B, C):
    C[...] = A @ B


@tile.kernel
def whole_linear_gelu(X, W, Bias, Out):
    Out[...] = linear_gelu.gelu(X @ W + Bias)


ROWS = {"ROWS": [1, 2, 4, 8, 16, 32, 64, 128, 256]}
CUBE = {"BM": [32, 64, 128, 256], "BN": [64, 128, 256], "BK": [128, 256, 512]}


def cases():
    for n in (100_000, 16_000_000):
        yield whole_add, add.add, {"BLOCK": [1024, 2048, 4096, 8192, 16384]}, [(n,)] * 3, f32
    for shape, dtype in [
        ((256, 1024), f32),
        ((4096, 1024), f32),
        ((65536, 64), f16),
        ((1000, 8192), f16),
    ]:
        yield whole_softmax, softmax.softmax, ROWS, [shape] * 2, dtype
        yield (
            whole_layernorm,
            layernorm.layernorm,
            ROWS,
            [shape, shape[1:], shape[1:], shape],
            dtype,
        )
    for m, k, n in [(4096, 4096, 4096), (1024, 1024, 1024), (300, 768, 3072), (16, 4096, 4096)]:
        yield whole_matmul, matmul.matmul, CUBE, [(m, k), (k, n), (m, n)], f16
        yield whole_linear_gelu, linear_gelu.linear_gelu, CUBE, [(m, k), (k, n), (n,), (m, n)], f16


def best_by_hand(kernel, space, specs, target):
    trials = []
    for values in itertools.product(*space.values()):
        try:
            program = kernel.compile(*specs, target=target, **dict(zip(space, values)))
        except tile.CapacityError:
            continue
        trials.append(program.estimate().seconds)
    return min(trials)


def on_tensors(program):
    """The traced function as the vendor's auto-scheduler takes it: tensors in, a tensor out."""
    module = program._compiled.stages["traced"]().clone()
    function, body = abi.functions(module)[0], Block()
    for op in list(function.body.ops):
        if op.name == "bufferization.to_tensor":
            op.replace_with(body.add_arg(op.result.type))
        elif op.name == "bufferization.materialize_in_destination":
            result = op["src"]
        elif op.name.startswith(("arith.", "tensor.", "linalg.", "hfusion.")):
            body.append(op.detach())
    body.append(Op("func.return", function.loc, [[result]]))
    function.regions, body.parent = [[body]], function
    function.attrs = {
        "sym_name": "whole",
        "function_type": Function(tuple(arg.type for arg in body.args), (result.type,)),
        "hacc.entry": UNIT,
        "hacc.function_kind": Enum("hacc.function_kind", "DEVICE"),
    }
    simplify(function)
    return print_mlir(module)


def best_by_vendor(program, target):
    """`None` if it refuses the module, or makes of it what we cannot time."""
    times, chip = [], program._compiled.chip
    for multibuffer in ("true", "false"):
        flags = ["--enable-hfusion-compile=true", f"--block-dim={chip.vector_cores}"]
        flags.append(f"--enable-auto-multi-buffer={multibuffer}")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "whole.mlir")
            try:
                path.write_text(toolchain.lower(on_tensors(program), chip, flags))
                times.append(tile.load(path, target=target).estimate().seconds)
            except tile.TileError as error:
                print(" ".join(str(error).splitlines()[:2])[:200], file=sys.stderr)
    return min(times, default=None)


def main():
    print("| Target | Kernel | Input | Auto, µs | Over by hand | Over Huawei's |")
    print("| - | - | - | - | - | - |")
    for target in sys.argv[1:] or ["a2", "950"]:
        for whole, tiled, space, shapes, dtype in cases():
            specs = [tile.Spec(shape, dtype) for shape in shapes]
            program = whole.compile(*specs, target=target)
            auto, vendor = program.estimate().seconds, best_by_vendor(program, target)
            hand = best_by_hand(tiled, space, specs, target)
            given = f"{'x'.join(map(str, shapes[0]))} {dtype}"
            ratios = f"{auto / hand:.2f} | {f'{auto / vendor:.2f}' if vendor else 'no result'}"
            row = f"| {target} | {tiled.__name__} | {given} | {auto * 1e6:.1f} | {ratios} |"
            print(row, flush=True)


if __name__ == "__main__":
    main()
