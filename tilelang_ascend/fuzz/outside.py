"""The module around a random Python program: what it may read there, and how that may change."""

from __future__ import annotations

TEXT = """
import functools, math, types

SHIFT, OPTIONAL = 2, None
CONFIG = {"scale": 0.5, "sizes": [3, 1]}
TABLE = [4, -1, 2]
WEIGHTS = np.array([1, -2, 3], np.int32)
options = types.SimpleNamespace(bias=np.float32(0.25), flag=True)
shifted = lambda x: x + SHIFT


class Layer:
    depth = 1

    def __init__(self, gain):
        self.__gain = gain

    @property
    def gain(self):
        return self.__gain

    def apply(self, x):
        return x + self.__gain - self.depth


def adder(k):
    return lambda x: x + k


def evens():
    yield from (x for x in TABLE if x % 2 == 0)


def offset(x, by=1):
    return x - by


layer, plus = Layer(3), adder(5)
lowered = functools.partial(offset, by=2)
"""

# Each expression, where `{}` stands for any int, with a statement that changes its value.
INTS = {
    "SHIFT": "SHIFT += 1",
    "(OPTIONAL or 4)": "OPTIONAL = (OPTIONAL or 4) + 1",
    "CONFIG['sizes'][0]": "CONFIG['sizes'][0] += 1",
    "CONFIG.get('extra', 1)": "CONFIG['extra'] = CONFIG.get('extra', 1) + 1",
    "TABLE[1]": "TABLE[1] -= 1",
    "len(TABLE)": "TABLE.append(1)",
    "sum(evens())": "TABLE[0] += 2",
    "int(WEIGHTS[2])": "WEIGHTS[2] += 1",
    "int(WEIGHTS.sum())": "WEIGHTS = WEIGHTS + 1",
    "layer.gain": "layer = Layer(layer.gain + 1)",
    "layer.apply({})": "Layer.depth += 1",
    "shifted({})": "SHIFT -= 3",
    "plus({})": "plus.__closure__[0].cell_contents += 1",
    "offset({})": "offset.__defaults__ = (offset.__defaults__[0] + 1,)",
    "lowered({})": "lowered.keywords['by'] += 1",
}
FLOATS = {"CONFIG['scale']": "CONFIG['scale'] *= -2", "float(options.bias)": "options.bias += 1"}
BOOLS = {"options.flag": "options.flag = not options.flag", "({} in TABLE)": "TABLE.append(0)"}


def changes_for(source: str) -> list[str]:
    """The statements that change something which `source` reads."""
    reads = INTS | FLOATS | BOOLS
    return [change for read, change in reads.items() if max(read.split("{}"), key=len) in source]
