"""Seeded random programs on whole tensors, as kernel source with inputs to run it on."""

import linecache
import math
import random

import numpy as np

import tilelang_ascend as tile

SIZES = (1, 2, 3, 4, 6, 8, 12, 17, 32, 50, 64, 100)
LONG = (300, 1000, 4100, 30000, 70000)
MOST_ELEMENTS = 300_000
UNARY = ("tile.tanh({})", "tile.abs({})", "-{}", "tile.sigmoid({})", "{} * 0.5 + scale")
BINARY = ("{} + {}", "{} - {}", "tile.tanh({} * {})", "tile.maximum({}, {})")


class RandomGraph:
    """Each step adds a statement. Values stay near 1, so that one tolerance serves them all."""

    def __init__(self, seed):
        self.random, self.data = random.Random(seed), np.random.default_rng(seed)
        self.arrays, self.shapes, self.lines = {}, {}, []
        shape = [self.random.choice(SIZES) for _ in range(self.random.randint(1, 4))]
        if self.random.random() < 0.4:
            shape[self.random.randrange(len(shape))] = self.random.choice(LONG)
        while math.prod(shape) > MOST_ELEMENTS:
            shape.remove(sorted(shape)[-2])
        self.define(f"{self.argument(tuple(shape))}[...]", tuple(shape))
        steps = [self.unary, self.binary, self.binary, self.reduce, self.normalise, self.transpose]
        steps += [self.reshape, self.slice, self.matmul, self.matmul, self.rare]
        for _ in range(self.random.randint(2, 9)):
            name = self.random.choice([*self.shapes][-3:])
            self.random.choice(steps)(name, self.shapes[name])
        for name in dict.fromkeys([[*self.shapes][-1], self.random.choice([*self.shapes])]):
            self.output(name)

    def argument(self, shape):
        name = f"A{len(self.arrays)}"
        order = "F" if self.random.random() < 0.15 else "C"
        self.arrays[name] = np.asarray(self.data.standard_normal(shape), np.float32, order=order)
        return name

    def define(self, expression, shape):
        name = f"v{len(self.shapes)}"
        self.shapes[name] = tuple(shape)
        self.lines.append(f"{name} = {expression}  # {tuple(shape)}")
        return name

    def output(self, name):
        shape = self.shapes[name]
        alike = [key for key, a in self.arrays.items() if a.shape == shape]
        reuse = alike and self.random.random() < 0.3
        self.lines.append(f"{alike[0] if reuse else self.argument(shape)}[...] = {name}")

    def unary(self, x, shape):
        self.define(self.random.choice(UNARY).format(x), shape)

    def binary(self, x, shape):
        alike = [name for name, other in self.shapes.items() if other == shape]
        thin = tuple(self.random.choice((size, size, 1)) for size in shape)
        other = self.random.choice(alike) if self.random.random() < 0.5 else None
        other = other or self.argument(thin[self.random.randrange(len(shape)) :])
        self.define(self.random.choice(BINARY).format(x, other), shape)

    def axes(self, shape):
        count = self.random.randint(1, len(shape))
        return tuple(sorted(self.random.sample(range(len(shape)), count)))

    def reduce(self, x, shape):
        axes, function = self.axes(shape), self.random.choice(("mean", "max", "min"))
        keep = len(axes) == len(shape) or self.random.random() < 0.3
        left = [1 if a in axes else n for a, n in enumerate(shape) if keep or a not in axes]
        self.define(f"tile.{function}({x}, axis={axes}, keepdims={keep})", left)

    def normalise(self, x, shape):
        function = self.random.choice(("mean", "max"))
        self.define(f"{x} - tile.{function}({x}, axis={self.axes(shape)}, keepdims=True)", shape)

    def transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        self.define(f"{x}.transpose({tuple(order)})", [shape[axis] for axis in order])

    def reshape(self, x, shape):
        left, sizes = math.prod(shape), []
        for _ in range(self.random.randint(0, 3)):
            sizes.append(self.random.choice([n for n in range(1, 130) if left % n == 0]))
            left //= sizes[-1]
        sizes.insert(self.random.randint(0, len(sizes)), left)
        self.define(f"{x}.reshape({tuple(sizes)})", sizes)

    def slice(self, x, shape):
        cuts = [
            slice(self.random.randrange(n) // 2, n, self.random.choice((1, 1, 2))) for n in shape
        ]
        text = ", ".join(f"{cut.start}::{cut.step}" for cut in cuts)
        self.define(f"{x}[{text}]", [len(range(n)[cut]) for n, cut in zip(shape, cuts)])

    def matmul(self, x, shape):
        columns, depth = self.random.choice((*SIZES, 300)), shape[-1]
        batch = shape[:-2] if self.random.random() < 0.5 else ()
        if max(math.prod(shape[:-1]), math.prod(batch) * depth) * columns <= MOST_ELEMENTS:
            weights = self.argument((*batch, depth, columns))
            self.arrays[weights] /= math.sqrt(depth)
            self.define(f"{x} @ {weights}", (*shape[:-1], columns))

    def rare(self, x, shape):
        axis, kind = self.random.randrange(len(shape)), self.random.randrange(5)
        if kind == 0:
            self.define(f"tile.cumsum({x}, axis={axis}) / {shape[axis]}", shape)
        elif kind == 1:
            ramp = f"tile.arange({shape[-1]})"
            self.define(f"tile.where({ramp} % 3 == 1, {x}, 0.25)", shape)
        elif kind == 2:
            count = self.random.randint(1, min(shape[axis], 40))
            picks = self.argument((count,))
            self.arrays[picks] = self.data.integers(-shape[axis], shape[axis], count, np.int32)
            result = (*shape[:axis], count, *shape[axis + 1 :])
            self.define(f"{x}[{':, ' * axis}{picks}[...]]", result)
        elif kind == 3:
            name = self.define(f"{x} * 2", shape)
            self.lines.append(f"{name}[{':, ' * axis}1::2] = {x}[{':, ' * axis}1::2]")
        else:
            self.output(x)

    @property
    def source(self):
        head = f"def graph({', '.join(self.arrays)}, scale):"
        return "\n    ".join([head, *self.lines]) + "\n"

    def kernel(self):
        path, scope = f"<graph {id(self)}>", {"tile": tile}
        linecache.cache[path] = (len(self.source), None, self.source.splitlines(True), path)
        exec(compile(self.source, path, "exec"), scope)
        return tile.kernel(scope["graph"])

    def check(self, target):
        kernel = self.kernel()
        got, wanted = ([a.copy(order="K") for a in self.arrays.values()] for _ in range(2))
        kernel.eager(*wanted, 0.75)
        kernel(*got, 0.75, target=target)
        for name, a, b in zip(self.arrays, got, wanted):
            np.testing.assert_allclose(a, b, 1e-3, 2e-4, err_msg=f"{name} of\n{self.source}")
