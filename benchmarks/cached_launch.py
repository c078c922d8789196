"""What finding the cached program and checking its guards add to the launch of a tiny kernel."""

import time
import timeit
import types

import numpy as np

import tilelang_ascend as tile

CONFIG = {"scale": 2.0, "blocks": [8, 16]}
WEIGHTS = np.ones(1_000_000, np.float32)
options = types.SimpleNamespace(bias=None)


def activation(x):
    return tile.maximum(x, 0) if options.bias is None else x + options.bias


@tile.kernel
def plain(X, Out):
    for i in tile.grid(X.shape[0], 8):
        Out[i] = X[i] * 2


@tile.kernel
def configured(X, Out):
    for i in tile.grid(X.shape[0], CONFIG["blocks"][0]):
        Out[i] = activation(X[i] * CONFIG["scale"] * WEIGHTS[0])


def microseconds(launch):
    x, out = np.ones((2, 8), np.float32)
    launch(x, out)
    times = timeit.repeat(lambda: launch(x, out), timer=time.process_time, number=500, repeat=7)
    return min(times) / 500 * 1e6


if __name__ == "__main__":
    spec = tile.Spec((8,), tile.float32)
    for name, kernel in (("plain", plain), ("configured", configured)):
        whole, bare = microseconds(kernel), microseconds(kernel.compile(spec, spec))
        print(f"{name:<12}{whole:6.0f} us, {whole / bare:.2f} times its program's {bare:.0f} us")
