"""Draws a kernel of everyday Python: scalars, aliases, containers, helpers and closures.

It keeps clear of the language's departures from NumPy, so its text runs unchanged on plain arrays.
"""

from __future__ import annotations

from collections.abc import Callable

from .python_expressions import PythonExpressions

Lines = list[str]
_SCALARS = ("int", "int", "int", "float", "bool", "int32", "float32")
_TILES = ("ints", "floats")
_OUTPUTS = {"int": "Ints", "bool": "Ints", "int32": "Ints", "ints": "Rows", "floats": "Rows"}
_UPDATES = {
    "int": ["+= {int}", "-= {bool}", "//= {divisor}", "%= 5", "^= {int}"],
    "float": ["+= {float}", "-= {int}", "*= -0.5"],
    "bool": ["^= {bool}", "|= {bool}"],
    "int32": ["+= {int}", "*= 65537"],
    "float32": ["+= {float}", "*= {float32}"],
    "ints": ["+= {int}", "*= 2", "-= {ints}"],
    "floats": ["+= {float}", "*= 2", "-= {floats}"],
}
_CONDITIONS = ("{bool}", "{bool}", "{int}", "b {<} 1")
_DEEPEST = 2
_PLACES = 32  # in each output's row


def random_program(seed: int) -> str:
    """The source of a function `case`, whose annotations give its arguments, and its helpers."""
    return _Program(seed).source()


def _indented(lines: Lines) -> Lines:
    return ["    " + line for line in lines or ["pass"]]


class _Program(PythonExpressions):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.names = self.places = 0
        self.budget = self.pick([2, 3, 3, 4, 5])
        self.helpers: Lines = []
        self.can_break = self.is_conditional = False
        self.kinds = self.pick([_SCALARS, _SCALARS, _SCALARS, (self.pick(_TILES),)])

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def source(self) -> str:
        body = self.block(0)
        arrays = {
            "N": 'given("int32", 3, 4)',
            "F": 'given("float32", 3, 4, extremes=True)',
            "U": 'given("uint8", 3, 4, extremes=True)',
            "Ints": f'given("int64", 3, {_PLACES})',
            "Reals": f'given("float32", 3, {_PLACES})',
            "Rows": f'given("float32", 3, {_PLACES}, 4)',
        }
        text = "\n".join(body)
        parameters = [f"{name}: {kind}" for name, kind in arrays.items() if f"{name}[" in text]
        parameters += [f"{name}: {self.random.randint(-4, 6)}" for name in "nm"]
        parameters += [f"s: {self.random.randint(-9, 9) / 4}", f"flag: {self.chance(0.5)}"]
        grid = [f"for b in tile.grid({self.pick([2, 3, 3])}):", *_indented(body)]
        return "\n".join(
            [f"def case({', '.join(parameters)}):", *_indented(grid), *self.helpers, ""]
        )

    def draw(self, template: str) -> str:
        return self.filled(template, self.pick([0, 1, 1, 2]))

    def variables(self) -> list[tuple[str, str]]:
        return [(text, kind) for text, kind in self.terms if text[0] == "v" and "(" not in text]

    def block(self, level: int) -> Lines:
        older, lines = len(self.terms), list[str]()
        if level == 0 and self.kinds is not _SCALARS:  # two tiles, which may come to be one
            lines += [*self.define(level), *self.define(level)]
        while not lines or (self.budget > 0 and (level == 0 or self.chance(0.4))):
            self.budget -= 1
            forms: list[Callable[[int], Lines]] = [self.define, self.store]
            forms += [self.container, self.function] * (level == 0)
            if self.variables():
                forms += [self.update, self.update, self.assign, self.assign, self.alias] * (
                    1 + level
                )
                forms += [self.branch, self.branch, self.loop, self.loop] * (level < _DEEPEST)
            else:
                forms += [self.define] * 4
            forms += [self.jump] * 2 * self.can_break
            lines += self.pick(forms)(level)
        for text, kind in self.terms[older:]:
            unread = kind in _TILES and self.chance(0.25)  # then it may be stale, and no matter
            lines += [] if unread else [self.stored(self.filled(text, 0), kind)]
        del self.terms[older:]
        return lines

    def nested(self, header: str, level: int, *terms: tuple[str, str], loop: bool = False) -> Lines:
        saved, older = (self.can_break, self.is_conditional), len(self.terms)
        self.can_break, self.is_conditional = self.can_break or loop, True
        self.terms += terms
        body = self.block(level + 1)
        del self.terms[older:]
        self.can_break, self.is_conditional = saved
        return [header, *_indented(body)]

    def stored(self, text: str, kind: str) -> str:
        self.places += 1
        output = "Rows" if kind == "row" else _OUTPUTS.get(kind, "Reals")
        return f"{output}[b, {self.places % _PLACES}] = {text}"

    def store(self, level: int) -> Lines:
        kind = self.pick(["int", "bool", "real", "real"] if self.kinds is _SCALARS else ["row"])
        return [self.stored(self.expression(kind, self.pick([1, 1, 2])), kind)]

    def define(self, level: int) -> Lines:
        name, kind = self.name("v"), self.pick(self.kinds)
        line = f"{name} = {self.draw(f'{{{kind}}}')}"
        self.terms.append((name, kind))
        return [line]

    def changeable(self) -> tuple[str, str]:
        """An item of a container is seldom set under a condition: that is mostly refused."""
        names = [term for term in self.variables() if "[" not in term[0] or term[1] in _TILES]
        wary = names and self.is_conditional and self.chance(0.9)
        return self.pick(names if wary else self.variables())

    def update(self, level: int) -> Lines:
        name, kind = self.changeable()
        if kind in _TILES and self.chance(0.3):
            return [self.draw(self.pick([f"{name}[{{k}}] = {{digit}}", f"{name}[1:3] += 1"]))]
        return [f"{name} {self.draw(self.pick(_UPDATES[kind]))}"]

    def assign(self, level: int) -> Lines:
        name, kind = self.changeable()
        others = [text for text, same in self.variables() if same == kind and text != name]
        if others and self.chance(0.7):
            other = self.pick(others)
            forms = ["{0}, {1} = {1}, {0}", "{0} = {1}", "{0} = {1} if {{bool}} else {0}"]
            line = self.draw(self.pick(forms).format(name, other))
            return [line, *self.update(level)] if self.chance(0.5) else [line]
        return [f"{name} = {self.draw(f'{{{kind}}}')}"]

    def alias(self, level: int) -> Lines:
        (old, kind), name = self.pick(self.variables()), self.name("v")
        forms = ["{0} = {1}", "{0}, *_ = [{1}, 0]", "{0} = (lambda x: x)({1})"]
        forms += ["{0}: tile.UB = {1}", "{0} = tile.pin({1}, tile.UB)"] * (kind in _TILES)
        self.terms.append((name, kind))
        return [self.pick(forms).format(name, old)]

    def container(self, level: int) -> Lines:
        name, kind = self.name("v"), self.pick(self.kinds)
        a, b = (self.draw(f"{{{kind}}}") for _ in range(2))
        lines, items = self.pick(
            [
                ([f"{name} = [{a}, {b}]"], ["[0]", "[-1]"]),
                ([f"{name} = dict(p={a}, q=[{b}])"], ["['p']", "['q'][0]"]),
                ([f"{name} = []", f"for _ in range(2):\n            {name}.append({a})"], ["[1]"]),
                ([f"{name} = [{a}]", f"same = {name}", f"same += [{b}]"], ["[-1]"]),
                ([f"{name} = [{a} for _ in 'xy']"], ["[0]"]),
            ]
        )
        self.terms += [(name + item, kind) for item in items]
        return lines

    def function(self, level: int) -> Lines:
        """A closure, which sees later changes to its variables; or a helper in the module."""
        name, kind = self.name("f"), self.pick(self.kinds)
        if self.chance(0.5):
            self.terms.append(("x", "int"))
            result, other, test = (self.draw(f"{{{k}}}") for k in (kind, kind, "bool"))
            self.terms[-1] = (f"{name}({{digit}})", kind)
            if self.chance(0.5):
                return [f"{name} = lambda x: {result}"]
            return [
                f"def {name}(x):",
                f"    if {test}:",
                f"        return {other}",
                f"    return {result}",
            ]
        step = self.pick(["+= 1", "*= 2", "-= k"] if kind != "bool" else ["^= True"])
        bodies = [
            [f"x {step}", "return x"],
            ["if k > 1:", "    return x", f"x {step}", "return x"],
            [
                "for j in range(k % 3):",
                f"    x {step}",
                "    if j == k:",
                "        return x",
                "return x",
            ],
            ["while k > 2:", "    k -= 2", f"    x {step}", "return x"],
        ]
        self.helpers += [f"def {name}(x, k=1):", *_indented(self.pick(bodies))]
        call = self.draw(f"{name}({{{kind}}}, k={{int}} % 7)")
        self.terms.append((result := self.name("v"), kind))
        return [f"{result} = {call}"]

    def branch(self, level: int) -> Lines:
        lines = self.nested(f"if {self.draw(self.pick(_CONDITIONS))}:", level)
        return lines + self.nested("else:", level) if self.chance(0.4) else lines

    def loop(self, level: int) -> Lines:
        name = self.name("i")
        counter = (name, "int")
        if self.chance(0.25):
            if self.chance(0.5):
                test = self.draw(f"while ({name} := {name} + 1) < {{int}} % 4:")
                return [f"{name} = 0", *self.nested(test, level, counter, loop=True)]
            test = self.draw(f"while {name} < {{int}} % 4:")
            header, *body = self.nested(test, level, counter, loop=True)
            return [f"{name} = 0", header, f"    {name} += 1", *body]
        items = ["range(3)", "range({int} % 4)", "range({int} % 4, -1, -2)", "reversed(range(2))"]
        items += ["range(b, 3)", "({int}, 2)", "range(0, {int} % 5, b + 1)"]
        target, source = name, self.draw(self.pick(items))
        if self.chance(0.15):
            target, source = f"{name}, _", f"enumerate({source}, 1)"
        lines = self.nested(f"for {target} in {source}:", level, counter, loop=True)
        if self.chance(0.1):
            return lines + self.nested("else:", level)
        # It is unbound after no trips, as long as the block before has not left it behind.
        return lines + [self.stored(name, "int"), f"del {name}"] * self.chance(0.3)

    def jump(self, level: int) -> Lines:
        return [f"if {self.draw('{bool}')}:", f"    {self.pick(['break', 'continue'])}"]
