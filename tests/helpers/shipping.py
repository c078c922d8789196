"""A program as a route would ship it, for the emulator to run."""

from tilelang_ascend.backends.routes import export
from tilelang_ascend.runtime.program import Program, estimated_seconds


def shipped(program, route):
    return Program(export(program._compiled, route, estimated_seconds).shipped, program._options)
