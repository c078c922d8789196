"""Random `linalg.generic` ops against their definition: the body, run at each point in turn."""

import itertools
import operator
import random

import numpy as np
import pytest

import tilelang_ascend as tile


def unsigned(function):
    return lambda a, b: function(a % 2**32, b % 2**32)


BINARY = {
    "f32": {
        "addf": operator.add, "subf": operator.sub, "mulf": operator.mul, "maximumf": max,
        "minnumf": min,
    },
    "i32": {
        "addi": operator.add, "subi": operator.sub, "muli": operator.mul, "maxsi": max,
        "xori": operator.xor, "ori": operator.or_, "minui": unsigned(min),
    },
}  # fmt: skip
ORDERS = ("lt", "le", "gt", "ge")
TESTS = {
    "f32": {
        f"cmpf {kind}{name}": getattr(operator, name)
        for kind in "ou"
        for name in (*ORDERS, "eq", "ne")
    },
    "i32": {f"cmpi s{name}": getattr(operator, name) for name in ORDERS}
    | {f"cmpi u{name}": unsigned(getattr(operator, name)) for name in ORDERS},
}


class Body:
    """Each value is its name and a function from the block's arguments and the point."""

    def __init__(self, chance, element):
        self.chance, self.element, self.lines = chance, element, []

    def add(self, text, function):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}", function

    def position(self, axis):
        name, _ = self.add(f"linalg.index {axis} : index", None)
        name, _ = self.add(f"arith.index_cast {name} : index to i32", None)
        if self.element == "f32":
            name, _ = self.add(f"arith.sitofp {name} : i32 to f32", None)
        return name, lambda args, point: point[axis]

    def combine(self, *pair, avoid=""):
        (a, left), (b, right) = self.chance.sample(pair, 2)
        if self.chance.random() < 0.3:
            name, test = self.chance.choice(list(TESTS[self.element].items()))
            condition, _ = self.add(f"arith.{name}, {a}, {b} : {self.element}", None)
            text, function = f"select {condition}, {a}, {b}", lambda x, y: x if test(x, y) else y
        else:
            names = [name for name in BINARY[self.element] if name != avoid]
            name = self.chance.choice(names)
            text, function = f"{name} {a}, {b}", BINARY[self.element][name]
        return self.add(
            f"arith.{text} : {self.element}",
            lambda *at: (function(left(*at), right(*at)) + 2**31) % 2**32 - 2**31,
        )


def random_index(chance, axes, axis, sizes):
    """Its text, its value at a point, and the size of the dimension that it indexes."""
    other, way = chance.choice(axes), chance.random()
    if way < 0.1:
        return "1", lambda point: 1, 3
    if way < 0.2:
        size = 2 * sizes[axis] + sizes[other]
        return f"d{axis} * 2 + d{other}", lambda point: 2 * point[axis] + point[other], size
    return f"d{axis}", lambda point: point[axis], sizes[axis]


@pytest.mark.parametrize("seed", range(20))
def test_equals_the_loops_that_define_it(seed, tmp_path):
    chance = random.Random(seed)
    element, sizes = (
        chance.choice(["f32", "i32"]),
        [chance.choice([1, 2, 3, 5, 9]) for _ in range(3)],
    )
    axes, count = list(range(chance.randint(1, 3))), chance.randint(1, 2)

    def plain(chosen):
        return [(f"d{axis}", operator.itemgetter(axis), sizes[axis]) for axis in chosen]

    def some():
        return chance.sample(axes, chance.randint(0, len(axes)))

    kept = some()
    maps = [plain(chance.sample(axes, len(axes)))]
    maps += [[random_index(chance, axes, axis, sizes) for axis in some()] for _ in range(count)]
    maps.append(plain(kept))
    body = Body(chance, element)
    *values, total = [(f"%a{n}", lambda args, point, n=n: args[n]) for n in range(len(maps))]
    values.append(body.position(chance.choice(axes)))
    value = chance.choice(values)
    for _ in range(chance.randint(0, 2)):
        value = body.combine(value, chance.choice(values))
    name, compute = body.combine(value, total, avoid="mulf")  # long products would not be exact

    types = ["tensor<" + "".join(f"{index[2]}x" for index in m) + f"{element}>" for m in maps]
    dims, names = ", ".join(f"d{axis}" for axis in axes), [f"%t{n}" for n in range(len(maps))]
    listed = ", ".join(f"affine_map<({dims}) -> ({', '.join(i[0] for i in m)})>" for m in maps)
    kinds = ", ".join('"parallel"' if axis in kept else '"reduction"' for axis in axes)
    text = f"""func.func @f({", ".join(map("{}: {}".format, names, types))}) -> {types[-1]} {{
      %r = linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}
        ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]}) {{
      ^bb0({", ".join(f"%a{n}: {element}" for n in range(len(maps)))}):
        {chr(10).join(body.lines)}
        linalg.yield {name} : {element}
      }} -> {types[-1]}
      return %r : {types[-1]}
    }}"""
    data, dtype = np.random.default_rng(seed), {"f32": "f4", "i32": "i4"}[element]
    arrays = [data.integers(-4, 5, [index[2] for index in m]).astype(dtype) for m in maps]
    state, found = [array.astype(np.int64) for array in arrays], np.zeros_like(arrays[-1])
    for point in itertools.product(*(range(sizes[axis]) for axis in axes)):
        places = [tuple(index[1](point) for index in m) for m in maps]
        state[-1][places[-1]] = compute([int(a[at]) for a, at in zip(state, places)], point)
    (tmp_path / "generic.mlir").write_text(text)
    tile.load(tmp_path / "generic.mlir")(*arrays, found)
    np.testing.assert_array_equal(found, state[-1], text)
