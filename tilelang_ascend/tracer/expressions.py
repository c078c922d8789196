"""Evaluates a kernel's expressions: constants in Python, and run-time values into HFusion."""

from __future__ import annotations

import ast
import builtins
import operator
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..errors import CompileError, Location, TileError, internal_error, locate
from ..lang import dtypes
from . import control
from .coercion import as_condition
from .control import Variables
from .source import Source
from .values import ACTIVE, NeedsConstant, Tile, Traced, Unset, builder

OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and", ast.BitOr: "or",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg", ast.UAdd: "pos",
    ast.Invert: "invert", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt",
    ast.GtE: "ge",
}  # fmt: skip
_TESTS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
_MISSING = object()
_MOST_ITEMS = 2**20


@dataclass
class Frame:
    """One call of a function. `outer` is the Python function, or the frame it was defined in."""

    source: Source
    variables: Variables
    outer: Any
    caller: Location | None = None
    statement: int = 0


def negation(value: Any) -> Any:
    condition = as_condition(value)
    if isinstance(condition, bool):
        return not condition
    return Tile(builder().apply("not", condition), dtypes.bool_)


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
            scope = scope.outer
        value = scope.variables[node.id] if isinstance(scope, Frame) else _outside(scope, node.id)
        if isinstance(value, Unset):
            raise NeedsConstant(f"`{node.id}` {value.reason}, so it cannot be used here")
        return value

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        if isinstance(owner, Traced) and not hasattr(owner, node.attr):
            raise CompileError(f"a tile has no attribute `{node.attr}`")
        value = getattr(owner, node.attr)
        if type(value) in (int, float, bool, str) and not isinstance(owner, Traced):
            ACTIVE.get().captured.append((lambda: getattr(owner, node.attr, _MISSING), value))
        return value

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        return self.visit(node.value)[self.visit(node.slice)]

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self.visit(part) for part in (node.lower, node.upper, node.step)))

    def items(self, nodes: list[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            found += self.visit(node.value) if isinstance(node, ast.Starred) else [self.visit(node)]
        return found

    def visit_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self.items(node.elts))

    def visit_List(self, node: ast.List) -> list[Any]:
        return self.items(node.elts)

    def visit_Set(self, node: ast.Set) -> set[Any]:
        return set(self.items(node.elts))

    def visit_Dict(self, node: ast.Dict) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values):
            found.update({self.visit(key): self.visit(value)} if key else self.visit(value))
        return found

    def visit_JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(self.visit(part) for part in node.values)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> str:
        value = self.visit(node.value)
        if isinstance(value, Traced):
            raise CompileError("an f-string cannot hold a run-time value; pass it to tile.print")
        value = repr(value) if node.conversion == ord("r") else value
        return format(value, self.visit(node.format_spec) if node.format_spec else "")

    def operate(self, symbol: ast.AST, *operands: Any) -> Any:
        if type(symbol) in _TESTS:
            return _TESTS[type(symbol)](*operands)
        return getattr(operator, f"__{OPERATORS[type(symbol)]}__")(*operands)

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
            return choice(result, lambda: rest(right, at + 1), lambda: False)

        return rest(self.visit(node.left), 0)

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        def rest(at: int) -> Any:
            value = self.visit(node.values[at])
            if at + 1 == len(node.values):
                return value
            sides = [lambda: rest(at + 1), lambda: value]
            return choice(value, *(sides if isinstance(node.op, ast.And) else sides[::-1]))

        return rest(0)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        test = self.visit(node.test)
        return choice(test, lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        value = self.visit(node.value)
        self.assign(node.target, value)
        return value

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        return self.closure(node)

    def visit_Call(self, node: ast.Call) -> Any:
        function, args = self.visit(node.func), self.items(node.args)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            keywords.update({keyword.arg: value} if keyword.arg else value)
        return self.call(function, args, keywords)

    def _comprehend(self, clauses: list[ast.comprehension], make: Callable[[], Any]) -> list[Any]:
        if not clauses:
            return [make()]
        outer, found = self.frame, []
        for number, item in enumerate(self.visit(clauses[0].iter)):
            if number == _MOST_ITEMS:
                raise CompileError(f"a comprehension has at most {_MOST_ITEMS:,} items")
            self.frame = Frame(outer.source, {}, outer, outer.caller, outer.statement)
            try:
                self.assign(clauses[0].target, item)
                if all(self.visit(test) for test in clauses[0].ifs):
                    found += self._comprehend(clauses[1:], make)
            finally:
                self.frame = outer
        return found

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        return self._comprehend(node.generators, lambda: self.visit(node.elt))

    visit_GeneratorExp = visit_ListComp

    def visit_DictComp(self, node: ast.DictComp) -> dict[Any, Any]:
        pairs = self._comprehend(node.generators, lambda: self.items([node.key, node.value]))
        return dict(pairs)


def _outside(function: Any, name: str) -> Any:
    """A closure variable, module constant or builtin."""
    code = function.__code__
    if name in code.co_varnames + code.co_cellvars:
        raise CompileError(f"`{name}` is used before it is assigned")

    def current() -> Any:
        if name in code.co_freevars:
            return function.__closure__[code.co_freevars.index(name)].cell_contents
        return function.__globals__.get(name, vars(builtins).get(name, _MISSING))

    value = current()
    if value is _MISSING:
        raise CompileError(f"`{name}` is not defined")
    ACTIVE.get().captured.append((current, value))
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
