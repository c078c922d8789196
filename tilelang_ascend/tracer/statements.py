"""Runs a kernel's statements, and inlines the functions that it calls.

A `break`, `continue` or `return` under a run-time condition becomes flags, kept as variables
whose names no Python program can have, which guard the statements after it.
"""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from types import FunctionType, MethodType
from typing import Any

from ..errors import CompileError
from ..ir.numerics import is_float
from ..lang.markers import Memory
from . import by_hand, control, loops, python_builtins
from .coercion import as_condition
from .control import JUMPED, Variables
from .expressions import Evaluator, Frame, choice, negation
from .loops import STOPPED
from .source import source_of
from .values import ACTIVE, Array, NeedsConstant, Traced, Unset, builder, integer

RETURNED, RESULT = "<returned>", "<result>"
MOST_STATEMENTS = 100_000
_PEELED_WHILE_ITERATIONS = 64
_LIBRARIES = {"tilelang_ascend", "numpy", "ml_dtypes", "torch", *sys.stdlib_module_names}


def _own_nodes(nodes: list[Any]) -> Iterator[ast.AST]:
    """All nodes under `nodes`, without those of nested functions and comprehensions."""
    for node in nodes:
        yield node
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.comprehension):
            yield from _own_nodes(list(ast.iter_child_nodes(node)))


def _written(loop: ast.For | ast.While) -> tuple[list[str], list[str]]:
    """The names that a loop rebinds, and those that it only updates with `+=` and the like."""
    nodes = list(_own_nodes([loop]))
    targets = [node.target for node in nodes if isinstance(node, ast.AugAssign)]
    stores = [n for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)]
    assigned = dict.fromkeys(node.id for node in stores if node not in targets)
    updated = dict.fromkeys(node.id for node in stores if node.id not in assigned)
    if any(isinstance(node, ast.Return) for node in nodes):
        assigned |= dict.fromkeys([STOPPED, RETURNED, RESULT])
    elif any(isinstance(node, ast.Break) for node in nodes):
        assigned[STOPPED] = None
    return list(assigned), list(updated)


def run_function(function: Any, variables: Variables) -> Any:
    """Trace a Python function whose parameters are bound in `variables`."""
    source = source_of(function)
    caller = builder().loc if builder().loc.statement else None
    return Interpreter(Frame(source, variables, function, caller)).run(source.tree.body)


class Interpreter(Evaluator):
    def run(self, body: list[ast.stmt]) -> Any:
        self.frame.variables |= {JUMPED: False, STOPPED: False, RETURNED: False}
        self.block(body)
        result = self.frame.variables.get(RESULT)
        if isinstance(result, Unset):
            raise NeedsConstant(f"the result of this call {result.reason}")
        return result

    def block(self, statements: list[ast.stmt]) -> None:
        trace = ACTIVE.get()
        for at, statement in enumerate(statements):
            if self.frame.variables[JUMPED] is not False:
                with self.at(statement):
                    self._unless(JUMPED, lambda: self.block(statements[at:]))  # noqa: B023
                return
            self.frame.statement = statement.lineno
            trace.statements += 1
            self.visit(statement)

    def _unless(self, flag: str, action: Callable[[], None]) -> None:
        def settle(value: bool) -> None:
            self.frame.variables[flag] = value
            if value:
                self.frame.variables[JUMPED] = True
            else:
                action()

        self._branch(self.frame.variables[flag], lambda: settle(True), lambda: settle(False))

    def _with(self, action: Callable[..., Any]) -> Callable[..., Variables]:
        """`action` as a function from variables to variables."""

        def body(variables: Variables, *args: Any) -> Variables:
            self.frame.variables = dict(variables)
            action(*args)
            return self.frame.variables

        return body

    def _branch(self, test: Any, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        condition = as_condition(test)
        if isinstance(condition, bool):
            (then if condition else otherwise)()
        else:
            sides = self._with(then), self._with(otherwise)
            self.frame.variables = control.branch(condition, self.frame.variables, *sides)

    def visit_If(self, node: ast.If) -> None:
        test = self.visit(node.test)
        self._branch(test, lambda: self.block(node.body), lambda: self.block(node.orelse))

    def _iteration(self, body: list[ast.stmt]) -> None:
        if ACTIVE.get().statements > MOST_STATEMENTS:
            raise CompileError(f"unrolling this loop takes over {MOST_STATEMENTS:,} statements")
        self.block(body)
        self.frame.variables[JUMPED] = False

    def _after_loop(self, node: ast.For | ast.While, variables: Variables) -> None:
        stopped, returned = variables[STOPPED], variables[RETURNED]
        self.frame.variables = variables | {JUMPED: returned, STOPPED: returned}
        if node.orelse:  # a jump in there is one of the loop outside
            self._branch(stopped, lambda: None, lambda: self.block(node.orelse))

    def visit_For(self, node: ast.For) -> None:
        def enter(item: Any) -> None:
            self.assign(node.target, item)
            self._iteration(node.body)

        def body(item: Any) -> None:
            self._unless(STOPPED, lambda: enter(item))
            self.frame.variables[JUMPED] = False

        loop, before = self.visit(node.iter), self.frame.variables
        if isinstance(loop, Array) and loop.ndim:
            loop = loops.Counted(loop.dims[0], lambda at, rows=loop: rows[integer(at)])  # type: ignore[misc]
        assigned, updated = _written(node)
        if RESULT in assigned and RESULT not in before:
            before = before | {RESULT: self._result_stand_in(node)}
        self._after_loop(node, loops.run(loop, before, assigned, updated, self._with(body)))

    @staticmethod
    def _result_stand_in(loop: ast.AST) -> Any:
        """What a loop carries until it returns: `False` promotes to any number or tile."""
        returns = [node for node in _own_nodes([loop]) if isinstance(node, ast.Return)]
        return False if any(node.value for node in returns) else None

    def visit_While(self, node: ast.While) -> None:
        def test(variables: Variables) -> Any:
            self.frame.variables = variables
            return choice(
                negation(variables[STOPPED]), lambda: self.visit(node.test), lambda: False
            )

        def body() -> None:
            self.frame.variables[STOPPED] = False
            self._iteration(node.body)

        assigned, updated = _written(node)
        if RESULT in assigned:
            self.frame.variables.setdefault(RESULT, self._result_stand_in(node))
        for _ in range(_PEELED_WHILE_ITERATIONS):
            going = test(self.frame.variables)
            if isinstance(going, Traced):
                break
            if not going:
                return self._after_loop(node, self.frame.variables)
            body()
        loop = control.Loop(self.frame.variables, assigned, updated)
        return self._after_loop(node, loop.repeated(test, self._with(body)))

    def visit_Break(self, node: ast.Break) -> None:
        self.frame.variables |= {JUMPED: True, STOPPED: True}

    def visit_Continue(self, node: ast.Continue) -> None:
        self.frame.variables[JUMPED] = True

    def visit_Return(self, node: ast.Return) -> None:
        result = node.value and self.visit(node.value)
        self.frame.variables |= {JUMPED: True, STOPPED: True, RETURNED: True, RESULT: result}

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Assert(self, node: ast.Assert) -> None:
        condition = as_condition(self.visit(node.test))
        if condition is True:
            return
        message = "an assertion failed" + (f": {self.visit(node.msg)}" if node.msg else "")
        if condition is False:
            raise CompileError(message)
        builder().op("cf.assert", (), {"msg": message}, condition=condition)

    def visit_Raise(self, node: ast.Raise) -> None:
        error = node.exc and self.visit(node.exc)
        if any(region.kind == "branch" for region in ACTIVE.get().regions):
            raise CompileError("a kernel cannot `raise` at run time; use `assert`")
        raise CompileError(f"the kernel raised {error!r}")

    def visit_With(self, node: ast.With) -> None:
        with ExitStack() as stack:
            for item in node.items:
                entered = stack.enter_context(self.visit(item.context_expr))
                if item.optional_vars:
                    self.assign(item.optional_vars, entered)
            self.block(node.body)

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            self.assign(target, Unset("was deleted"))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> None:
        function = self.closure(node)
        for decorator in reversed(node.decorator_list):
            function = self.visit(decorator)(function)
        self.frame.variables[node.name] = function

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        memory = self.visit(node.annotation)
        memory = self.visit(_parsed(memory, node)) if isinstance(memory, str) else memory
        if node.value:
            value = self.visit(node.value)
            self.assign(
                node.target, by_hand.pin(value, memory) if isinstance(memory, Memory) else value
            )
        elif isinstance(memory, Memory):
            raise CompileError("a pin needs a value: write `x: tile.UB = ...`")

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        target = node.target
        if isinstance(target, ast.Subscript):
            owner, index = self.visit(target.value), self.visit(target.slice)
            owner[index] = self._updated(owner[index], node)
        elif isinstance(target, ast.Name):
            self.assign(target, self._updated(self.visit(target), node))
        else:
            raise CompileError("a kernel cannot assign to an attribute")

    def _updated(self, old: Any, node: ast.AugAssign) -> Any:
        new = self.operate(node.op, old, self.visit(node.value))
        if not (isinstance(old, Array) and old.ndim):
            return new
        if is_float(new.dtype) and not is_float(old.dtype):
            raise CompileError(f"cannot update a {old.dtype} tile in place with {new.dtype}")
        old[...] = new
        return old

    def assign(self, target: ast.expr, value: Any) -> None:
        with self.at(target):
            if isinstance(target, ast.Name):
                self.frame.variables[target.id] = value
            elif isinstance(target, ast.Subscript):
                self.visit(target.value)[self.visit(target.slice)] = value
            elif isinstance(target, ast.Tuple | ast.List):
                self._unpack(target.elts, list(value))
            else:
                raise CompileError("a kernel cannot assign to an attribute")

    def _unpack(self, targets: list[ast.expr], values: list[Any]) -> None:
        for at, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(values) >= len(targets) - 1:
                end = len(values) - (len(targets) - at - 1)
                values[at:end] = [values[at:end]]
        if len(values) != len(targets):
            raise CompileError(f"cannot unpack {len(values)} values into {len(targets)} names")
        for target, value in zip(targets, values):
            self.assign(target.value if isinstance(target, ast.Starred) else target, value)

    def closure(self, node: ast.Lambda | ast.FunctionDef) -> Any:
        frame, signature = self.frame, self._signature(node.args)

        def inner(*args: Any, **keywords: Any) -> Any:
            variables = _bind(signature, args, keywords)
            inside = Interpreter(Frame(frame.source, variables, frame, builder().loc, node.lineno))
            return (
                inside.visit(node.body) if isinstance(node, ast.Lambda) else inside.run(node.body)
            )

        return inner

    def _signature(self, node: ast.arguments) -> inspect.Signature:
        kind, empty = inspect.Parameter, inspect.Parameter.empty
        named = node.posonlyargs + node.args
        defaults = [empty] * (len(named) - len(node.defaults)) + self.items(node.defaults)
        found = [
            kind(a.arg, kind.POSITIONAL_OR_KEYWORD, default=d) for a, d in zip(named, defaults)
        ]
        found += [kind(node.vararg.arg, kind.VAR_POSITIONAL)] if node.vararg else []
        for arg, default in zip(node.kwonlyargs, node.kw_defaults):
            found.append(
                kind(arg.arg, kind.KEYWORD_ONLY, default=self.visit(default) if default else empty)
            )
        found += [kind(node.kwarg.arg, kind.VAR_KEYWORD)] if node.kwarg else []
        return inspect.Signature(found)

    def call(self, function: Any, args: list[Any], keywords: dict[str, Any]) -> Any:
        function = getattr(function, "_traced_function", function)
        if isinstance(function, MethodType):
            function, args = function.__func__, [function.__self__, *args]
        if replacement := python_builtins.replacement(function, args):
            return replacement(*args, **keywords)
        module = getattr(function, "__globals__", {}).get("__name__") or ""
        module = (module or getattr(function, "__module__", None) or "").partition(".")[0]
        traced = python_builtins.has_traced([*args, *keywords.values()])
        if module in ("numpy", "torch") and traced:
            raise CompileError(
                f"{module}.{function.__name__} cannot run on the device; use the tile.* functions"
            )
        if (
            isinstance(function, FunctionType)
            and module not in _LIBRARIES
            and _inlines(function, traced)
        ):
            signature = inspect.signature(function, follow_wrapped=False)
            return run_function(function, _bind(signature, args, keywords))
        return function(*args, **keywords)


def _inlines(function: FunctionType, traced: bool) -> bool:
    """A lambda has no statements, and a function of constants may be any Python at all."""
    if function.__name__ == "<lambda>" or inspect.isgeneratorfunction(function):
        return False
    try:
        nodes = list(ast.walk(source_of(function).tree))
    except CompileError:
        return False
    foreign = ast.Try | ast.Import | ast.ImportFrom | ast.Global | ast.ClassDef | ast.Match
    return traced or not any(isinstance(node, foreign) for node in nodes)


def _bind(signature: inspect.Signature, args: Any, keywords: dict[str, Any]) -> Variables:
    bound = signature.bind(*args, **keywords)
    bound.apply_defaults()
    return dict(bound.arguments)


def _parsed(text: str, at: ast.AST) -> ast.expr:
    node = ast.parse(text, mode="eval").body
    for part in ast.walk(node):
        ast.copy_location(part, at)
    return node
