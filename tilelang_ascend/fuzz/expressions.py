"""Draws an expression of a given shape and type.

Results are compared exactly, so no float sum may depend on its order. Each expression therefore
carries a bound that holds if it is whole-numbered, and sums and products only get bounded operands.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

_T = TypeVar("_T")
INEXACT = math.inf
SMALL = 4  # the bound of every input
FLOATS = ("float32", "float16", "bfloat16", "float8_e4m3", "float8_e5m2")
UNSIGNED = {"uint8": 2**8 - 1, "uint16": 2**16 - 1, "uint32": 2**32 - 1}  # with their bounds
_SIZES = (1, 2, 3, 5, 7, 8, 12, 16, 17, 24, 31, 32, 33, 48)
_LARGE_SIZES = (40, 64, 96, 100, 128, 200, 272, 400)  # so that buffers must share addresses
_FUNCTIONS: tuple[str, ...] = (
    "exp",
    "log",
    "sqrt",
    "rsqrt",
    "tanh",
    "sigmoid",
    "erf",
    "sin",
    "cos",
)
_FUNCTIONS += ("exp2", "log2", "log1p", "expm1")


@dataclass(frozen=True)
class Span:
    name: str
    extent: int
    block: int

    def __repr__(self) -> str:
        return self.name


Dim = int | Span
Dims = tuple[Dim, ...]


@dataclass(frozen=True)
class Term:
    text: str
    bound: float


@dataclass
class Variable:
    """A tile, a buffer or a block's own part of an output. It never exceeds `bound`."""

    text: str
    dims: Dims
    dtype: str
    bound: float
    accumulates: bool = False
    seen: bool = False
    fixed: bool = False


@dataclass
class Scope:
    variables: list[Variable] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    counters: list[str] = field(default_factory=list)
    can_break: bool = False

    def inner(self) -> Scope:
        return Scope([*self.variables], [*self.spans], [*self.counters], self.can_break)


def most(dim: Dim) -> int:
    return dim if isinstance(dim, int) else dim.block


def tamed(term: Term, dtype: str, bound: float = SMALL) -> Term:
    if term.bound <= bound or dtype == "bool":
        return term
    whole = f"tile.round({term.text})" if dtype in FLOATS else term.text
    return Term(f"tile.clip({whole}, {0 if dtype in UNSIGNED else -SMALL}, {SMALL})", SMALL)


class Expressions:
    def __init__(self, seed: int, float8: bool) -> None:
        self.random = random.Random(seed)
        self.float8 = float8
        self.scope = Scope()
        self.parameters: dict[str, str] = {}
        self.readable: dict[tuple[str, tuple[int, ...]], list[Term]] = {}
        self.large = self.chance(0.25)
        self.sizes = self.random.sample(_LARGE_SIZES if self.large else _SIZES, 2)
        self.most_elements = 13_000 if self.large else 3000
        rare = ["int8", "int16", "int64", *UNSIGNED, "bool", *FLOATS[2 : 5 if float8 else 3]]
        self.dtypes = ["float32", "float32", "float16", "int32", *self.random.sample(rare, 2)]
        self.cube = self.chance(0.6)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, options: Sequence[_T]) -> _T:
        return self.random.choice(options)

    def dim(self, beside: Dims = ()) -> Dim:
        room = self.most_elements // math.prod(map(most, beside))
        dims: list[Dim] = [*self.sizes, *self.scope.spans * 2]
        return self.pick([dim for dim in dims if most(dim) <= room] or [2])

    def parameter(self, prefix: str, dtype: str, shape: Sequence[int]) -> str:
        name = f"{prefix}{len(self.parameters)}"
        layout = self.pick(['layout="transposed"', 'layout="strided"', *[""] * 12])
        words = [f'"{dtype}"', *map(str, shape), *[layout] * bool(layout and shape)]
        self.parameters[name] = f"given({', '.join(words)})"
        return name

    def array(self, dtype: str, shape: Sequence[int]) -> Term:
        known = self.readable.setdefault((dtype, tuple(shape)), [])
        if not known or self.chance(0.3):
            known.append(Term(self.parameter("In", dtype, shape), SMALL))
        return self.pick(known)

    def window(self, dim: Dim) -> tuple[str, int]:
        """A subscript that selects `dim`, and the extent of the axis that it needs."""
        if isinstance(dim, Span):
            return dim.name, dim.extent
        start, step = self.pick([0, 1, 3, 8, 16]), self.pick([1, 1, 1, 2])
        if self.chance(0.7):
            return ":", dim
        if self.scope.counters and self.chance(0.4):
            first = f"{self.pick(self.scope.counters)} % 3 * {start}"
            return f"{first}:{first} + {dim}", 2 * start + dim
        return f"{start}:{start + dim * step}:{step}", start + dim * step + self.pick([0, 5])

    def position(self, extent: int) -> str:
        if self.chance(0.2):
            return f"{self.term((), 'int32', 0).text} % {extent}"
        if self.scope.counters and self.chance(0.5):
            return f"{self.pick(self.scope.counters)} % {extent}"
        return str(self.random.randrange(-extent, extent))

    def term(self, dims: Dims, dtype: str, depth: int) -> Term:
        if depth <= 0:
            return self._leaf(dims, dtype)
        forms = [self._cast, self._where, self._reduction, self._pinned, self._element]
        forms += [self._comparison if dtype == "bool" else self._binary] * 4
        forms += [self._unary, self._relu] * (dtype != "bool")
        forms += [self._part, self._rearranged, self._gather, self._scan] * bool(dims)
        forms += [self.product] * self.cube * {1: 1, 2: 6, 3: 1}.get(len(dims), 0)
        found = self.pick(forms)(dims, dtype, depth - self.pick([1, 1, 2]))
        return Term(found.text, min(found.bound, 1)) if dtype == "bool" else found

    @staticmethod
    def converted(term: Term, source: str, dtype: str) -> Term:
        if source == dtype:
            return term
        bound = {**UNSIGNED, "bool": 1}.get(dtype, term.bound * (1 + (term.bound > 8)))
        return Term(f"{term.text}.astype(tile.{dtype})", bound)

    def _leaf(self, dims: Dims, dtype: str) -> Term:
        fitting = [variable for variable in self.scope.variables if variable.dims == dims]
        if fitting and self.chance(0.7):
            variable = self.pick(fitting)
            bound = INEXACT if variable.accumulates else variable.bound
            return self.converted(Term(variable.text, bound), variable.dtype, dtype)
        if self.chance(0.06):
            return Term(f"tile.full({dims}, {self.pick([0, 0, 1, 3])}, tile.{dtype})", SMALL)
        if len(dims) == 1 and self.chance(0.1):
            return self.converted(Term(f"tile.arange({dims[0]})", 512), "int32", dtype)
        axes = [self.window(dim) for dim in dims]
        if not dims or self.chance(0.2):
            counter = self.pick([*self.scope.counters, "1"])
            axes.insert(self.random.randint(0, len(axes)), (f"{counter} % 3", 3))
        array = self.array(dtype, [extent for _, extent in axes])
        return Term(f"{array.text}[{', '.join(item for item, _ in axes)}]", array.bound)

    def operand(self, dims: Dims, dtype: str, depth: int) -> Term:
        """Something that broadcasts to `dims`."""
        if self.chance(0.2) and dtype != "bool":
            numbers = ["0", "1", "2", *(f"({name} % 3)" for name in self.scope.counters)]
            return Term(self.pick(numbers), 2)
        if self.chance(0.35):
            dims = tuple(1 if self.chance(0.5) else dim for dim in dims)
            dims = dims[self.random.randint(0, len(dims)) :] if self.chance(0.4) else dims
        return self.term(dims, dtype, depth)

    def _binary(self, dims: Dims, dtype: str, depth: int) -> Term:
        a, b = self.term(dims, dtype, depth), self.operand(dims, dtype, depth - 1)
        if self.chance(0.12):
            divisor = f"(tile.abs({tamed(self.term(dims, dtype, 0), dtype).text}) + 1)"
            symbol = self.pick(["//", "%", "/" if dtype in FLOATS else ">>"])
            return Term(f"({a.text} {symbol} {divisor})", INEXACT)
        x, y = self.random.sample([a.text, b.text], 2)
        forms = ["({} + {})", "({} - {})", "({} * {})", "tile.maximum({}, {})"]
        forms += ["({} + {})", "tile.minimum({}, {})"]
        forms += ["({} & {})", "({} | {})", "({} ^ {})"] * (dtype not in FLOATS)
        bound = UNSIGNED.get(dtype, 2 * (a.bound + 1) * (b.bound + 1))
        return Term(self.pick(forms).format(x, y), bound)

    def _unary(self, dims: Dims, dtype: str, depth: int) -> Term:
        x = self.term(dims, dtype, depth)
        forms = ["(-{})", "tile.abs({})", "({} ** 2)"]
        if dtype in FLOATS:
            forms += [f"tile.{self.pick(_FUNCTIONS)}(tile.abs({{}}) + 0.5)", "({} * 0.3)"] * 2
            forms += ["tile.log({})"]  # NaN and infinity
            forms += [f"tile.{self.pick(['floor', 'ceil', 'round'])}({{}} * 0.5)"]
        else:
            forms += ["(~{})", "({} << 2)"]
        return Term(self.pick(forms).format(x.text), INEXACT)

    def _relu(self, dims: Dims, dtype: str, depth: int) -> Term:
        x = self.term(dims, dtype, depth + 1)
        return Term(f"tile.maximum({x.text}, 0)", x.bound)

    def _comparison(self, dims: Dims, dtype: str, depth: int) -> Term:
        source = self.pick(self.dtypes)
        a, b = self.term(dims, source, depth), self.operand(dims, source, depth - 1)
        symbols = ["&", "|", "^", "& ~"] if source == "bool" else ["<", "<=", ">", ">="]
        return Term(f"({a.text} {self.pick([*symbols, '==', '!='])} {b.text})", 1)

    def _cast(self, dims: Dims, dtype: str, depth: int) -> Term:
        source = self.pick(self.dtypes)
        x = self.term(dims, source, depth)
        if source in FLOATS and dtype not in (*FLOATS[3:], "bool") and self.chance(0.3):
            mode = self.pick(["rint", "round", "floor", "ceil", "trunc"])
            return Term(f'({x.text} * 0.3).astype(tile.{dtype}, rounding="{mode}")', INEXACT)
        return self.converted(x, source, dtype)

    def _where(self, dims: Dims, dtype: str, depth: int) -> Term:
        a = self.term(dims, dtype, depth)
        if self.chance(0.25):
            b = self.term(dims, dtype, depth - 1)
            return Term(f"({a.text} if {self.condition()} else {b.text})", max(a.bound, b.bound))
        mask, b = self.operand(dims, "bool", depth), self.operand(dims, dtype, depth - 1)
        x, y = self.random.sample([a.text, b.text], 2)
        return Term(f"tile.where({mask.text}, {x}, {y})", max(a.bound, b.bound))

    def condition(self) -> str:
        if self.scope.counters and self.chance(0.5):
            test = self.pick(["% 2 == 0", "== 0", "> 0", "% 3 != 1", "< 2"])
            return f"{self.pick(self.scope.counters)} {test}"
        if self.chance(0.1):
            return f"({self.condition()} {self.pick(['and', 'or', 'and not'])} {self.condition()})"
        return f"{self.term((), self.pick(self.dtypes), self.pick([0, 0, 1])).text} > 0"

    def _with_axis(self, dims: Dims, dim: Dim) -> tuple[Dims, int]:
        known = [
            (variable.dims, axis)
            for variable in self.scope.variables
            for axis in range(len(variable.dims))
            if variable.dims[:axis] + variable.dims[axis + 1 :] == dims
        ]
        axis = self.random.randint(0, len(dims))
        fresh = (*dims[:axis], dim, *dims[axis:]), axis
        return self.pick(known) if known and self.chance(0.6) else fresh

    def _reduction(self, dims: Dims, dtype: str, depth: int) -> Term:
        keep = 1 in dims and self.chance(0.7)
        wider, axis = self._with_axis(dims, self.dim(dims))
        if keep:
            axis = dims.index(1)
            wider = (*dims[:axis], self.dim(dims), *dims[axis + 1 :])
        if len(wider) > 3:
            return self._leaf(dims, dtype)
        name = self.pick(["sum", "sum", "max", "max", "min", "mean", "argmax", "argmin"])
        axes = f"axis={axis}{', keepdims=True' * keep}"
        if not dims and name[0] != "a" and self.chance(0.5):
            wider, axes = (*wider, self.dim(wider)), "axis=None"
        x, made = self.term(wider, dtype, depth), dtype
        if name in ("sum", "mean"):
            x, made = tamed(x, dtype, 500), "wide"
        bound = {"sum": x.bound * math.prod(map(most, wider)), "mean": INEXACT}.get(name, x.bound)
        if name[0] == "a":
            bound, made = 512, "int32"
        made = "float32" if made == "wide" and dtype in FLOATS else made
        return self.converted(Term(f"tile.{name}({x.text}, {axes})", bound), made, dtype)

    def _scan(self, dims: Dims, dtype: str, depth: int) -> Term:
        x = tamed(self.term(dims, dtype, depth), dtype, 500)
        text = f"tile.cumsum({x.text}, axis={self.random.randrange(len(dims))})"
        return self.converted(Term(text, x.bound * 512), "wide", dtype)

    def product(self, dims: Dims, dtype: str, depth: int, left_bound: int = 2048) -> Term:
        narrow = [name for name in self.dtypes if name in FLOATS] + ["float16"]
        source, inner = self.pick(narrow) if dtype in FLOATS else "int8", self.dim(dims[:-2])
        known = [v.dims[-1] for v in self.scope.variables if v.dims and v.dims[:-1] == dims[:-1]]
        inner, bound = self.pick([inner, *known]), 1.0
        left: Dims = (*dims[:-1], inner)
        right: Dims = (inner, dims[-1])
        right = (dims[0], *right) if len(dims) == 3 and self.chance(0.6) else right
        sides = []
        for shape, feed in ((left, "L0A"), (right, "L0B")):
            flipped = len(shape) == 2 and self.chance(0.25)
            x = self.term(shape[::-1] if flipped else shape, source, depth - self.pick([0, 1, 2]))
            x = tamed(x, source, left_bound if feed == "L0A" else 8)
            text, bound = x.text + ".T" * flipped, bound * x.bound
            if len(dims) == 2 and self.chance(0.15):
                text = f"tile.pin({text}, tile.{self.pick(['L1', 'L1', feed])})"
            sides.append(text)
        made = "float32" if dtype in FLOATS else "int32"
        return self.converted(Term(f"({' @ '.join(sides)})", bound * most(inner)), made, dtype)

    def _pinned(self, dims: Dims, dtype: str, depth: int) -> Term:
        x = self.term(dims, dtype, depth + 1) if self.chance(0.6) else self._leaf(dims, dtype)
        where = self.pick(["UB", "UB, buffers=2", "UB, buffers=1", "UB, buffers=3", "GM"])
        pinned = dims and self.chance(0.4)
        return Term(f"tile.pin({x.text}, tile.{where})", x.bound) if pinned else x

    def _element(self, dims: Dims, dtype: str, depth: int) -> Term:
        wider, axis = self._with_axis(dims, self.pick([1, 2, 3]))
        if len(wider) > 3:
            return self._leaf(dims, dtype)
        x, dim = self.term(wider, dtype, depth), wider[axis]
        index = self.position(dim) if isinstance(dim, int) else self.pick(["0", "-1"])
        return Term(f"{x.text}[{':, ' * axis}{index}]", x.bound)

    def _part(self, dims: Dims, dtype: str, depth: int) -> Term:
        axis = self.random.randrange(len(dims))
        item, extent = self.window(dims[axis])
        item = "::-1" if item == ":" else item
        wider = (*dims[:axis], extent, *dims[axis + 1 :])
        if math.prod(map(most, wider)) > 2 * self.most_elements:
            return self._leaf(dims, dtype)
        x = self.term(wider, dtype, depth)
        return Term(f"{x.text}[{':, ' * axis}{item}]", x.bound)

    def _rearranged(self, dims: Dims, dtype: str, depth: int) -> Term:
        order = self.random.sample(range(len(dims)), len(dims))
        other = tuple(dims[axis] for axis in order)
        if order != sorted(order) and self.chance(0.7):
            x = self.term(other, dtype, depth)
            back = tuple(order.index(axis) for axis in range(len(dims)))
            return Term(x.text + (".T" if len(dims) == 2 else f".transpose{back}"), x.bound)
        fixed = [dim for dim in dims if isinstance(dim, int)]
        merged: Dims = (*(dim for dim in other if isinstance(dim, Span)), math.prod(fixed))
        x = self.term(self.pick([other, merged[-3:] if fixed else other]), dtype, depth)
        return Term(f"{x.text}.reshape({dims})", x.bound)

    def _gather(self, dims: Dims, dtype: str, depth: int) -> Term:
        axis, extent = self.random.randrange(len(dims)), self.pick([3, 8, 11])
        index = f"{self.term((dims[axis],), 'int32', depth - 1).text} % {extent}"
        if self.chance(0.4):
            x = self.term((*dims[:axis], extent, *dims[axis + 1 :]), dtype, depth)
            return Term(f"{x.text}[{':, ' * axis}{index}]", x.bound)
        axes = [(index, extent) if at == axis else self.window(d) for at, d in enumerate(dims)]
        array = self.array(dtype, [extent for _, extent in axes])
        return Term(f"{array.text}[{', '.join(item for item, _ in axes)}]", array.bound)
