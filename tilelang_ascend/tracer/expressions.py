"""Evaluates a kernel's expressions: constants in Python, and run-time values into HFusion."""

from __future__ import annotations

import ast
import operator
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import CompileError, Location, TileError, amend, internal_error, locate
from ..lang import dtypes
from . import control, scalars
from .coercion import as_condition, fail_unless
from .control import Variables
from .outside import calls, native
from .outside.guards import MISSING
from .outside.keys import ATOMS
from .python_builtins import has_traced, stand_in
from .text.source import Source
from .values import ACTIVE, Array, NeedsConstant, Tile, Traced, Unset, builder, integer

OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos",
    ast.Invert: "invert", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt",
    ast.GtE: "ge",
}  # fmt: skip
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
_MOST_ITEMS = 2**20


@dataclass
class Frame:
    """One call of a function. `outer` is the Python function, or the frame it was defined in."""

    source: Source
    variables: Variables
    outer: Any
    caller: Location | None = None
    statement: int = 0
    is_comprehension: bool = False
    own_names: Collection[str] = ()  # of an inner function: they hide those of `outer`

    def reachable(self) -> list[Any]:
        return [*self.variables.values(), self.outer if isinstance(self.outer, Frame) else None]


def negation(value: Any) -> Any:
    condition = as_condition(value)
    if isinstance(condition, bool):
        return not condition
    return Tile(builder().apply("not", condition), dtypes.bool_, weak=True)


def choice(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """`then() if condition else otherwise()`, evaluating only the side that is taken."""
    test = as_condition(condition)
    if isinstance(test, bool):
        return then() if test else otherwise()
    merged = control.branch(test, {}, lambda _: {"x": then()}, lambda _: {"x": otherwise()})["x"]
    if isinstance(merged, Unset):
        raise NeedsConstant(f"the result of this run-time choice {merged.reason}")
    return merged


class Evaluator:
    """Subclasses supply `call`, `assign` and `closure`."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def call(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        raise NotImplementedError

    def assign(self, target: ast.expr, value: Any) -> None:
        raise NotImplementedError

    def closure(self, node: ast.Lambda | ast.FunctionDef) -> Any:
        raise NotImplementedError

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Give `node`'s location to the ops that are built, and to the errors raised."""
        b, frame = builder(), self.frame
        outer, b.loc = b.loc, frame.source.location(node, frame.statement, frame.caller)
        try:
            yield
        except TileError as error:
            raise locate(error, b.loc) from None
        except RecursionError:
            raise CompileError("calls or expressions are nested too deeply", b.loc) from None
        except Exception as error:
            if _is_our_bug(error):
                raise internal_error("the tracer", error) from error
            raise CompileError(f"{type(error).__name__}: {error}", b.loc) from error
        finally:
            b.loc = outer

    def visit(self, node: ast.AST) -> Any:
        with self.at(node):
            method = getattr(self, f"visit_{type(node).__name__}", None)
            if method is None:
                raise CompileError(f"a kernel cannot contain `{type(node).__name__.lower()}`")
            return method(node)

    def visit_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def visit_Name(self, node: ast.Name) -> Any:
        scope = self.frame
        while isinstance(scope, Frame) and node.id not in scope.variables:
            if node.id in scope.own_names:
                raise CompileError(f"`{node.id}` is used before it is assigned")
            scope = scope.outer
        value = scope.variables[node.id] if isinstance(scope, Frame) else _outside(scope, node.id)
        if isinstance(value, Unset):
            raise NeedsConstant(f"`{node.id}` {value.reason}, so it cannot be used here")
        if isinstance(value, Traced) and value.trips != 1:
            fail_unless(
                integer(value.trips) > 0, f"`{node.id}` is only assigned in a loop that did not run"
            )
        return value

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        return self.attribute(self.visit(node.value), node.attr)

    def attribute(self, owner: Any, name: str, *default: Any) -> Any:
        """`getattr`, which steps into a property."""
        if isinstance(owner, Traced):
            if isinstance(owner, Array) and hasattr(owner, name):
                return getattr(owner, name)
            if isinstance(owner, Array) and name == "item":
                return lambda: scalars.as_number(owner)
            if hasattr(stand_in(owner), name):
                raise NeedsConstant(f"`.{name}` is not supported on a run-time value")
            if not default:
                what = "a tile" if isinstance(owner, Array) else "a number"
                raise CompileError(f"{what} has no attribute `{name}`")
            return default[0]
        guards, getter = ACTIVE.get().guards, getattr(type(owner), name, None)
        if type(getter) is property and not default and calls.inlines(getter.fget, False):
            guards.watch(getattr, type(owner), name)
            return self.call(guards.adopt(getter.fget), [owner], {})
        if type(owner) is super:
            return getattr(native.as_is(owner), name)
        if not guards.is_outside(owner):  # its class was guarded when it was made
            return getattr(owner, name, *default)
        return native.read(getattr, owner, name, *default)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return self.item(self.visit(node.value), self.visit(node.slice))

    @staticmethod
    def item(owner: Any, index: Any) -> Any:
        if isinstance(owner, Traced):
            return owner[native.as_is(index)]  # type: ignore[index]
        try:
            return native.read(operator.getitem, owner, index)
        except NeedsConstant as error:
            if isinstance(owner, np.ndarray | list | tuple | dict):
                amend(
                    error,
                    after=" To look it up on the device, pass the table as an array argument.",
                )
            raise

    def whole(self, node: ast.AST) -> Any:
        """The value of `node`, of which any part may be read."""
        with self.at(node):
            return native.as_is(self.visit(node))

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def items(self, nodes: list[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            found += self.whole(node.value) if isinstance(node, ast.Starred) else [self.visit(node)]
        return found

    def visit_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self.items(node.elts))

    def visit_List(self, node: ast.List) -> list[Any]:
        return self.items(node.elts)

    def visit_Set(self, node: ast.Set) -> set[Any]:
        return set(native.as_is(self.items(node.elts)))

    def visit_Dict(self, node: ast.Dict) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values):
            found.update({self.whole(key): self.visit(value)} if key else self.whole(value))
        return found

    def visit_JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(self.visit(part) for part in node.values)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.whole(node.value)
        if has_traced(value):
            raise NeedsConstant("an f-string cannot hold a run-time value; pass it to tile.print")
        value = _CONVERSIONS[node.conversion](value) if node.conversion > 0 else value
        return format(value, self.visit(node.format_spec) if node.format_spec else "")

    def operate(self, symbol: ast.AST, *operands: Any) -> Any:
        if isinstance(symbol, ast.IsNot | ast.NotIn):
            test = ast.Is() if isinstance(symbol, ast.IsNot) else ast.In()
            return negation(self.operate(test, *operands))
        if isinstance(symbol, ast.Is):
            return scalars.identical(*operands)
        if isinstance(symbol, ast.In):
            if has_traced(operands):
                return scalars.contains(operands[1], operands[0])
            return native.read(operator.contains, operands[1], operands[0])
        function = getattr(operator, f"__{OPERATORS[type(symbol)]}__")
        if all(type(x) in ATOMS or isinstance(x, Traced) for x in operands):
            return function(*operands)
        sequences = all(isinstance(x, tuple | list) for x in operands)
        if isinstance(symbol, ast.Eq | ast.NotEq) and sequences and has_traced(operands):
            same = scalars.equal(*native.as_is(operands))
            return same if isinstance(symbol, ast.Eq) else negation(same)
        return native.natively(function, *operands)

    def choose(self, test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """A `choice` whose sides may hold `:=`."""
        before = dict(self.frame.variables) if isinstance(test, Traced) else self.frame.variables
        result = choice(test, then, otherwise)
        for name, value in self.frame.variables.items():
            if name not in before or value is not before[name]:
                self.frame.variables[name] = Unset("is assigned by `:=` on one run-time path only")
        return result

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        return self.operate(node.op, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        operand = self.visit(node.operand)
        return negation(operand) if isinstance(node.op, ast.Not) else self.operate(node.op, operand)

    def visit_Compare(self, node: ast.Compare) -> Any:
        def rest(left: Any, at: int) -> Any:
            right = self.visit(node.comparators[at])
            result = self.operate(node.ops[at], left, right)
            if at + 1 == len(node.ops):
                return result
            return self.choose(result, lambda: rest(right, at + 1), lambda: result)

        return rest(self.visit(node.left), 0)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        def rest(at: int) -> Any:
            value = self.visit(node.values[at])
            if at + 1 == len(node.values):
                return value
            sides = [lambda: rest(at + 1), lambda: value]
            return self.choose(value, *(sides if isinstance(node.op, ast.And) else sides[::-1]))

        return rest(0)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test = self.visit(node.test)
        return self.choose(test, lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.visit(node.value)
        scope = self.frame
        while scope.is_comprehension:
            scope = scope.outer
        type(self)(scope).assign(node.target, value)
        return value

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        return self.closure(node)

    def visit_Call(self, node: ast.Call) -> Any:
        function, args = self.visit(node.func), self.items(node.args)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            keywords.update({keyword.arg: value} if keyword.arg else native.as_is(value))
        return self.call(function, args, keywords)

    def _comprehend(self, node: Any, parts: list[ast.expr]) -> Iterator[list[Any]]:
        """As in Python, the first iterable is evaluated now, and all else when it is asked for."""
        outer, first = self.frame, iter(self.whole(node.generators[0].iter))
        inner = type(self)(Frame(outer.source, {}, outer, outer.caller, outer.statement, True))

        def clause(at: int, items: Iterator[Any]) -> Iterator[list[Any]]:
            for number, item in enumerate(items):
                if number == _MOST_ITEMS:
                    raise CompileError(f"a comprehension has at most {_MOST_ITEMS:,} items")
                inner.assign(node.generators[at].target, item)
                if not all(inner.whole(test) for test in node.generators[at].ifs):
                    continue
                if at + 1 == len(node.generators):
                    yield inner.items(parts)
                else:
                    yield from clause(at + 1, inner.whole(node.generators[at + 1].iter))

        return clause(0, first)

    def visit_GeneratorExp(self, node: ast.GeneratorExp | ast.ListComp | ast.SetComp) -> Any:
        return (item for (item,) in self._comprehend(node, [node.elt]))

    def visit_ListComp(self, node: ast.ListComp) -> list[Any]:
        return list(self.visit_GeneratorExp(node))

    def visit_SetComp(self, node: ast.SetComp) -> set[Any]:
        return set(map(native.as_is, self.visit_GeneratorExp(node)))

    def visit_DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        pairs = self._comprehend(node, [node.key, node.value])
        return {native.as_is(key): value for key, value in pairs}


def _outside(function: Any, name: str) -> Any:
    """A closure variable, module constant or builtin."""
    code = function.__code__
    if name in code.co_varnames + code.co_cellvars:
        raise CompileError(f"`{name}` is used before it is assigned")
    value = ACTIVE.get().guards.variable(function, name)
    if value is MISSING:
        raise CompileError(f"`{name}` is not defined")
    return value


def _is_our_bug(error: Exception) -> bool:
    """The tracer runs the user's operators and calls, so most exceptions are theirs. The IR only
    gets what the tracer has accepted, and an assertion of ours states an invariant."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    package, _, rest = frame.f_globals.get("__name__", "").partition(".")
    broken = isinstance(error, AssertionError | NameError) or (
        rest.startswith("ir.") and not isinstance(error, ArithmeticError)
    )
    return package == __name__.partition(".")[0] and broken
