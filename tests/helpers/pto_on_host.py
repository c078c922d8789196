"""Compiles the route `pto` with the host's compiler, and runs it with a thread for each core."""

import ctypes
import subprocess
import tempfile
import threading
from pathlib import Path

import numpy as np
from ml_dtypes import int4

from tilelang_ascend.backends.routes import export
from tilelang_ascend.ir.numerics import pack
from tilelang_ascend.runtime.program import Program, estimated_seconds

HEADERS = Path(__file__).parent / "pto_host"
_CORES = {"cube": {0: "CUBE"}, "vector": {1: "VEC"}, "mix": {0: "CUBE", 1: "VEC", 2: "VEC"}}
_PATIENCE = 120  # seconds


class HostProgram:
    """Called as a `Program` is. `checked` is the code that was printed, on the emulator."""

    def __init__(self, program, compiler=("c++", "-std=c++17", f"-I{HEADERS}")):
        self.usual = program
        self.exported = export(program._compiled, "pto", estimated_seconds)
        self.checked = Program(self.exported.shipped, program._options)
        self._libraries = [_compile(unit, compiler) for unit in self.exported.units]

    def __call__(self, *arguments):
        parameters = self.exported.shipped.parameters
        given = dict(zip((p.name for p in parameters if p.role == "user"), arguments, strict=True))
        packed = {name: x for name, x in given.items() if getattr(x, "dtype", None) == int4}
        given |= {name: pack(x.view(np.uint8).ravel() & 15) for name, x in packed.items()}
        constants = {p.position: p.data for p in parameters if p.data is not None}
        for unit, libraries in zip(self.exported.units, self._libraries):
            described = unit.description
            sizes = {
                size["name"]: _size(size, given | packed) for size in described.get("sizes", ())
            }
            values = [
                constants[at] if at in constants else _value(argument, described, sizes, given)
                for at, argument in enumerate(described["arguments"])
            ]
            _launch(unit, libraries, _number(described["blocks"], sizes), values)
        for name, x in packed.items():
            x[...] = np.stack([given[name] & 15, given[name] >> 4], 1).view(int4).reshape(x.shape)


def _compile(unit, compiler):
    libraries = {}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.cpp")
        source.write_text(unit.text, encoding="utf-8")
        for kind in set(_CORES[unit.description["cores"]].values()):
            output = Path(folder, f"{kind}.so")
            flags = ["-shared", "-fPIC", "-w", "-ffp-contract=off", f"-D__DAV_{kind}__"]
            done = subprocess.run([*compiler, *flags, source, "-o", output], capture_output=True)
            assert done.returncode == 0, done.stderr.decode()
            libraries[kind] = ctypes.CDLL(str(output))
    return libraries


def _size(size, given):
    axes = [given[axis["argument"]].shape[axis["axis"]] for axis in size["axes"]]
    return axes[0] if axes else given[size["name"]]


def _number(formula, sizes):
    return eval(str(formula), {}, sizes)


def _value(argument, described, sizes, given):
    name, role = argument["name"], argument["role"]
    if role == "workspace":
        return np.full(_number(described["workspace_bytes"], sizes), 0xFF, np.uint8)
    if role == "scratch" and name not in given:
        shape = [_number(size, sizes) for size in argument["shape"]]
        given[name] = np.zeros(shape, argument["dtype"])
    if argument["kind"] == "pointer":
        return given[name]
    value = given[name] if role == "user" else _number(argument.get("value", 1), sizes)
    return np.dtype(argument["dtype"]).type(value)


def _as_c(value):
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(value.ctypes.data)
    if value.dtype == np.float32:
        return ctypes.c_float(value)
    return ctypes.c_int64(int(value if value.dtype.kind in "iub" else value.view(np.uint16)))


def _launch(unit, libraries, blocks, values):
    cores, sets = _CORES[unit.description["cores"]], np.zeros((blocks, 3, 3, 16), np.int32)

    def run(block, number):
        library = libraries[cores[number]]
        library.enter_core(block, blocks, number, len(cores) > 1, _as_c(sets))
        library[unit.symbol](*map(_as_c, values))
        library.leave_core()

    threads = [
        threading.Thread(target=run, args=(block, number), daemon=True)
        for block in range(blocks)
        for number in cores
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(_PATIENCE)
        assert not thread.is_alive(), "the kernel hangs"
