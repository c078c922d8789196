"""Draws a whole kernel: grids, loops, branches and stores around random expressions.

Every kernel is well typed and free of races, and its result does not depend on the order of blocks.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from .expressions import INEXACT, SMALL, Dims, Scope, Span, Term, Variable, tamed
from .library import Library

Lines = list[str]
_DEEPEST = 3


def random_kernel(seed: int, float8: bool = False) -> str:
    """The source of a function `case`, whose annotations describe its arguments."""
    return _Kernel(seed, float8).source()


def _indented(lines: Lines) -> Lines:
    return ["    " + line for line in lines or ["pass"]]


class _Kernel(Library):
    def __init__(self, seed: int, float8: bool) -> None:
        super().__init__(seed, float8)
        self.names = 0
        self.two_cores = self.chance(0.15)
        self.whole = self.chance(0.12)  # no grid, and mostly no control flow either
        self.budget = self.pick([1, 2, 2, 3, 3, 4, 5, 7])
        self.grid: list[tuple[Span | None, str, int]] = []  # its span, number and count
        self.written: list[tuple[str, tuple[int, ...], Term]] = []

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def source(self) -> str:
        lines = self.block(0) if self.whole else self.launch()
        if self.grid and self.chance(0.08):
            for dtype, shape, term in self.written:
                self.readable[dtype, shape] = [term]
            self.budget = 2
            lines += self.launch()
        parameters = ", ".join(f"{name}: {kind}" for name, kind in self.parameters.items())
        return "\n".join([f"def case({parameters}):", *_indented(lines), ""])

    def span(self, prefix: str, counts: list[int]) -> Span:
        block, count = self.pick([1, 3, 4, 8, 16, 16, 20, 32]), self.pick(counts)
        block = min(block, 4) if count > 8 else block * (1 + 2 * self.large)
        tail = self.pick([0, self.random.randrange(block), block - 1])
        return Span(self.name(prefix), block * count - tail, block)

    def launch(self) -> Lines:
        outer, self.scope, self.grid = self.scope, self.scope.inner(), []
        many = [1, 2, 3, 5, 29, 53, 101]  # more blocks than cores make each core loop
        spans = [self.span("m", counts) for counts in [many, [1, 2, 3]][: self.pick([1, 1, 2])]]
        blocks = []
        for span in spans:
            plain = span.block == 1 and self.chance(0.7)
            number = span.name if plain else f"{span.name}.index"
            self.grid.append((None if plain else span, number, -(-span.extent // span.block)))
            self.scope.spans += [] if plain else [span]
            self.scope.counters.append(number)
            blocks.append(None if plain else span.block)
        body, self.scope = self.block(0), outer
        extents = tuple(span.extent for span in spans)
        return [f"for {tuple(spans)} in tile.grid({extents}, {tuple(blocks)}):", *_indented(body)]

    def block(self, level: int) -> Lines:
        older = len(self.scope.variables)
        lines: Lines = []
        while not lines or (self.budget > 0 and (level == 0 or self.chance(0.55))):
            self.budget -= 1
            forms: list[Callable[[int], Lines]] = [self.define, self.store, self.effect]
            forms += [self.effect] * 4 * self.two_cores
            forms += [self.update] * 5 if self.scope.variables else [self.define] * 6
            forms += [self.accumulate] * 2 * self.cube * (level < _DEEPEST)
            forms += [self.loop, self.loop, self.branch, self.branch] * (level < _DEEPEST)
            forms += [self.jump] * self.scope.can_break
            if self.whole and self.chance(0.9):
                forms = [self.define, self.store, *[self.update] * bool(self.scope.variables)]
            lines += self.pick(forms)(level)
        for variable in self.scope.variables[older:]:
            if not variable.seen:
                lines += self.stored(Term(variable.text, INEXACT), variable.dims, variable.dtype)
        return lines

    def nested(self, header: str, level: int, enter: Callable[[], None] = lambda: None) -> Lines:
        outer, self.scope = self.scope, self.scope.inner()
        enter()
        body, self.scope = self.block(level + 1), outer
        return [header, *_indented(body)]

    def shape(self) -> Dims:
        if self.scope.variables and self.chance(0.5):
            return self.pick(self.scope.variables).dims
        dims: Dims = ()
        for _ in range(self.pick([0, 1, 1, 2, 2, 2, 2, 2, 3])):
            dims += (self.dim(dims),)
        return dims

    def value(self, dims: Dims, dtype: str) -> Term:
        return self.term(dims, dtype, self.pick([0, 1, 1, 2, 2, 3]))

    def define(self, level: int) -> Lines:
        dims, dtype, name = self.shape(), self.pick(self.dtypes), self.name("x")
        if self.scope.variables and self.chance(0.25):  # a twin, with which it may be swapped
            twin = self.pick(self.scope.variables)
            term = tamed(self.value(twin.dims, twin.dtype), twin.dtype, min(twin.bound, 4096))
            self.scope.variables.append(replace(twin, text=name, seen=False))
            return [f"{name} = {term.text}.copy()"]
        if len(dims) == 2 and self.cube and self.chance(0.2):
            term = self.term(dims, "float16", self.pick([0, 0, 1]))
            self.scope.variables.append(
                Variable(name, dims, "float16", term.bound, False, True, True)
            )
            return [
                f"{name}: tile.L1 = {term.text}.copy()",
                *self.stored(self.product(dims, "float32", 1), dims, "float32"),
            ]
        term = self.value(dims, dtype)
        bound = self.pick([max(term.bound, SMALL), INEXACT])
        if dims and self.chance(0.12):
            self.scope.variables.append(Variable(f"{name}[...]", dims, dtype, bound))
            fill = self.pick([f"{name}[...] = {term.text}", f"tile.copy({term.text}, {name})"])
            return [f"{name} = tile.alloc({dims}, tile.{dtype})", fill]
        # A second name for a tile would let an update break the first one's bound.
        shared = any(v.text in term.text and v.dims == dims for v in self.scope.variables)
        self.scope.variables.append(Variable(name, dims, dtype, bound))
        return [f"{name} = {term.text}{'.copy()' * shared}"]

    def update(self, level: int) -> Lines:
        variable = self.pick(self.scope.variables)
        name, dims, dtype = variable.text, variable.dims, variable.dtype
        if variable.fixed:
            return self.store(level)
        twins = [v for v in self.scope.variables if replace(v, text=name) == variable]
        if len(set(names := [v.text for v in twins if v.text.isalnum()])) > 1 and self.chance(0.3):
            a, b = self.random.sample(sorted(set(names)), 2)
            return [f"{a}, {b} = {b}, {a}"]
        if variable.accumulates:
            term = self.product(dims, dtype, self.pick([0, 0, 1, 2]), left_bound=8)
            forms = ["{0} += {1}", "{0} += {1}", "{0} = {0} + {1}", "{0} = {1} + {0}", "{0} = {1}"]
            return [self.pick(forms).format(name, term.text)]
        if variable.bound == INEXACT and dtype != "bool" and self.chance(0.5):
            term = tamed(self.operand(dims, dtype, self.pick([0, 1, 2])), dtype, 63)
            symbol = self.pick(["+", "+", "-", "*"])
            form = self.pick(["{0} {1}= {2}", "{0} = {0} {1} {2}"])
            return [form.format(name, symbol, term.text)]
        axis = self.random.randrange(len(dims)) if dims and name.isalnum() else None
        if axis is not None and isinstance(size := dims[axis], int) and self.chance(0.4):
            start = self.random.randrange(size)
            stop = self.random.randint(start + 1, size)
            item, kept = self.pick(
                [(f"{start}:{stop}", (stop - start,)), (self.position(size), ())]
            )
            term = self.operand((*dims[:axis], *kept, *dims[axis + 1 :]), dtype, 1)
            return [f"{name}[{':, ' * axis}{item}] = {tamed(term, dtype, variable.bound).text}"]
        term = tamed(self.value(dims, dtype), dtype, variable.bound)
        shared = any(v.text in term.text and v.dims == dims for v in self.scope.variables)
        return [f"{name} = {term.text}{'.copy()' * (shared and name.isalnum())}"]

    def accumulate(self, level: int) -> Lines:
        name, dtype, rows = self.name("acc"), self.pick(["float32"] * 3 + ["int32"]), self.dim()
        dims = (rows, self.dim((rows,)))
        start = f"tile.zeros({dims}, tile.{dtype})"
        start = f"tile.pin({start}, tile.L0C)" if self.chance(0.15) else start
        if self.chance(0.3):
            start = tamed(self.value(dims, dtype), dtype, 4096).text + ".copy()"
        total = Variable(name, dims, dtype, INEXACT, accumulates=True)
        self.scope.variables += [total] * 4  # so that the loop is likely to update it
        lines = [f"{name} = {start}", *self.loop(level)]
        del self.scope.variables[-3:]
        return lines

    def place(self, dims: Dims, dtype: str) -> tuple[str, list[str]]:
        """A new output, and a subscript of shape `dims` that no other block writes."""
        axes = [self.window(dim) for dim in dims]
        for span, number, count in self.grid:
            if span not in dims:
                axes.insert(self.pick([0, 0, 0, len(axes)]), (number, count))
        if not axes or (self.scope.counters and self.chance(0.4)):
            axes.insert(0, (f"{self.pick(self.scope.counters or ['0'])} % 3", 3))
        shape = tuple(extent for _, extent in axes)
        name = self.parameter("Out", dtype, shape)
        self.written.append((dtype, shape, Term(name, INEXACT)))
        return name, [item for item, _ in axes]

    def stored(self, term: Term, dims: Dims, dtype: str) -> Lines:
        dtype = dtype if self.chance(0.75) else self.pick(self.dtypes)
        name, items = self.place(dims, dtype)
        text = f"{name}[{', '.join(items)}]"
        if not self.two_cores:  # the second core cannot see what the first wrote to GM
            self.scope.variables.append(Variable(text, dims, dtype, INEXACT, seen=True))
        return [f"{text} = {term.text}"]

    def store(self, level: int) -> Lines:
        dims, dtype = self.shape(), self.pick(self.dtypes)
        return self.stored(self.value(dims, dtype), dims, dtype)

    def effect(self, level: int) -> Lines:
        """An atomic update, a scatter or a loop over threads."""
        dims, dtype = self.shape()[:2] or (self.dim(),), self.pick(["float32", "int32"])
        kind = self.pick(["atomic", "histogram", "scatter", "threads", "store", "cores"])
        if kind == "cores" and self.grid and self.two_cores:
            return self.both_cores(dims, dtype)
        kind = "store" if kind == "cores" else kind
        if kind == "store":
            return self.store(level)
        if kind == "threads":
            return self.threads(dtype)
        term = tamed(self.value(dims, dtype), dtype, 64)
        index = f"{self.term(dims[:1], 'int32', 1).text} % 7"
        if kind == "scatter":
            name, items = self.place(dims[1:], dtype)
            self.written.pop()
            self.parameters[name] = self.parameters[name].replace('",', '", 7,', 1)
            # NumPy moves the tile's axis to the front when integers stand apart from it.
            return [f"{name}[{', '.join([index, *items])}] = {term.text}"]
        axes = [self.window(dim) for dim in dims]
        axes[0] = (index, 7) if kind == "histogram" else axes[0]
        name = self.parameter("Out", dtype, [extent for _, extent in axes])
        subscript = ", ".join(item for item, _ in axes)
        how = self.pick(["add", "add", "max", "min"])
        return [f"tile.atomic_{how}({name}, np.s_[{subscript}], {term.text})"]

    def both_cores(self, dims: Dims, dtype: str) -> Lines:
        outer, cube, core = self.scope, self.cube, self.name("core")
        self.scope, self.cube = (
            Scope([*outer.variables], outer.spans, [*outer.counters, core]),
            False,
        )
        self.grid.append((None, core, 2))
        body = self.stored(self.value(dims, dtype), dims, dtype)
        self.grid.pop()
        self.scope, self.cube = outer, cube
        return [f"for {core} in tile.vector_cores():", *_indented(body)]

    def threads(self, dtype: str) -> Lines:
        dim, thread = self.dim(), self.name("t")
        name, items = self.place((dim,), dtype)
        at = next(at for at, item in enumerate(items) if ":" in item or item == str(dim))
        items[at] = thread
        source = self.array(dtype, [dim.extent if isinstance(dim, Span) else dim])
        body = [f"y{thread} = {source.text}[{thread}]"]
        step = f"y{thread} = y{thread} {self.pick(['+', '*', '-'])} {self.term((), dtype, 0).text}"
        header = self.pick([f"if y{thread} > 0:", f"for _ in range({thread} % 3):"])
        body += [header, *_indented([step]), f"{name}[{', '.join(items)}] = y{thread}"]
        return [f"for {thread} in tile.threads({dim}):", *_indented(body)]

    def count(self) -> str:
        """From 0 to 3."""
        if self.chance(0.4):
            return self.pick(["2", "3"])
        if self.scope.counters and self.chance(0.5):
            return f"{self.pick(self.scope.counters)} % 4"
        return f"int({self.term((), 'int32', self.pick([0, 0, 1])).text} % 4)"

    def loop(self, level: int) -> Lines:
        kind, name = self.pick(["steps", "steps", "range", "while"]), self.name("i")
        span = self.span("k", [1, 2, 3, 4])

        def enter() -> None:
            self.scope.can_break = True
            self.scope.spans += [span] * (kind == "steps")
            self.scope.counters.append(f"{span}.index" if kind == "steps" else name)

        if kind == "steps":
            stop = str(span.extent)
            if self.chance(0.25):
                stop = f"min({stop}, ({self.count()}) * {self.pick([5, 16, span.block])})"
            return self.nested(f"for {span} in tile.steps({stop}, {span.block}):", level, enter)
        if kind == "range":
            steps = self.pick(["range({})", "range({})", "range({}, 0, -1)", "range(1, {} * 2, 2)"])
            lines = self.nested(f"for {name} in {steps.format(self.count())}:", level, enter)
            return lines + self.nested("else:", level) if self.chance(0.1) else lines
        header, *body = self.nested(f"while {name} < {self.count()}:", level, enter)
        return [f"{name} = 0", header, f"    {name} += 1", *body]

    def branch(self, level: int) -> Lines:
        lines = self.nested(f"if {self.condition()}:", level)
        return lines + self.nested("else:", level) if self.chance(0.5) else lines

    def jump(self, level: int) -> Lines:
        return [f"if {self.condition()}:", f"    {self.pick(['break', 'continue'])}"]
